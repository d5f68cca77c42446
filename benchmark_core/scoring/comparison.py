"""Is one model better than another? Paired t tests on bootstrap draws that all models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmark_core.scoring.variance import variances

LEVEL = 0.05
ROUNDING = 1e-6  # scores are computed from float32 arrays: a smaller difference is none
REACHED, WITHIN_ERROR, NOT_REACHED = "yes", "within error", "no"


@dataclass(frozen=True)
class Comparison:
    """M models' scores, (M,), and the standard errors and degrees of freedom of their differences.

    `errors` and `freedom` are (M + 1, M + 1): the last row and column are for a score of exactly 0,
    so they hold each model's own uncertainty.
    """

    scores: np.ndarray
    errors: np.ndarray
    freedom: np.ndarray

    @cached_property
    def differences(self) -> np.ndarray:
        """Row model minus column model, (M, M)."""
        differences = self.scores[:, None] - self.scores
        return np.where(np.abs(differences) > ROUNDING, differences, 0)

    def margins(self, other: int = -1) -> np.ndarray:
        """Half the 95% interval of each model's difference from `other`; by default, from 0."""
        from scipy.special import stdtrit

        return stdtrit(self.freedom[:-1, other], 1 - LEVEL / 2) * self.errors[:-1, other]

    @cached_property
    def p(self) -> np.ndarray:
        """Two-sided, of t = difference / error, (M, M). Models with the same score have p = 1."""
        from scipy.special import stdtr

        t = np.abs(self.differences) / np.maximum(self.errors[:-1, :-1], 1e-300)
        return 2 * stdtr(self.freedom[:-1, :-1], -t)

    @cached_property
    def adjusted(self) -> np.ndarray:
        """`p`, corrected for the M (M - 1) / 2 pairs by Benjamini and Hochberg's method."""
        adjusted = np.ones_like(self.p)
        pairs = np.triu_indices(len(self.scores), 1)
        adjusted[pairs] = adjusted.T[pairs] = benjamini_hochberg(self.p[pairs])
        return adjusted

    @cached_property
    def better(self) -> np.ndarray:
        """Where the row model is declared better than the column model, (M, M)."""
        return (self.adjusted <= LEVEL) & (self.differences > 0)

    @cached_property
    def ranks(self) -> np.ndarray:
        """From 1; equal scores share a rank."""
        return 1 + (self.differences > 0).sum(axis=0)

    @cached_property
    def tiers(self) -> np.ndarray:
        """Tier 1 is the best model and all that it doesn't beat; tier 2 the same among the rest."""
        tiers = np.zeros(len(self.scores), int)
        for leader in np.argsort(-self.scores, kind="stable"):
            if not tiers[leader]:
                tiers[(tiers == 0) & ~self.better[leader]] = tiers.max() + 1
        return tiers

    def among(self, models: Sequence[int]) -> "Comparison":
        """These models alone, so that only their pairs are corrected for."""
        kept = np.ix_([*models, -1], [*models, -1])
        return Comparison(self.scores[list(models)], self.errors[kept], self.freedom[kept])


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Adjusted p values. SciPy has this too, but importing it takes a third of a cached run."""
    order = np.argsort(p)[::-1]
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return adjusted


def compare(
    scores: np.ndarray,
    draws: np.ndarray,
    n_groups: int,
    inflation: float = 1.0,
    pairwise: bool = False,
) -> Comparison:
    """From scores, (M,), and the same scores in each draw over G groups, (M, draw).

    The errors are those of `variances`, with G - 1 degrees of freedom.
    """
    errors = np.sqrt(variances(draws, n_groups, inflation, pairwise))
    return Comparison(scores, errors, np.full(errors.shape, n_groups - 1.0))


def overall(datasets: Sequence[Sequence[Comparison]], related: Sequence[int]) -> Comparison:
    """The mean over datasets of the mean over each one's areas, for the same models throughout.

    Datasets with one number in `related` share stimuli or responses, as a dataset's areas do. Their
    errors add, which is an upper bound. Other datasets are independent, so their variances add,
    with Welch and Satterthwaite's degrees of freedom.
    """
    scores = np.mean([np.mean([c.scores for c in areas], axis=0) for areas in datasets], axis=0)
    errors = np.array([np.mean([c.errors for c in areas], axis=0) for areas in datasets])
    freedom = np.array([np.min([c.freedom for c in areas], axis=0) for areas in datasets])
    families = [np.equal(related, number) for number in set(related)]
    errors = np.array([errors[family].sum(axis=0) for family in families])
    freedom = np.array([freedom[family].min(axis=0) for family in families])
    squares = np.maximum(errors / len(datasets), 1e-30) ** 2
    total = squares.sum(axis=0)
    return Comparison(scores, np.sqrt(total), total**2 / (squares**2 / freedom).sum(axis=0))


def reaches_band(
    scores: np.ndarray,
    draws: np.ndarray,
    low: float,
    low_draws: np.ndarray,
    n_groups: int,
    inflation: float = 1.0,
    pairwise: bool = False,
) -> list[str]:
    """Each model against the band's lower edge: at or above it, short of it within error, or below.

    The tests are paired and uncorrected, as a correction would make the band easier to reach. A
    lower edge that can't be told from 0 gives no verdict, since noise would reach it.
    """
    both = compare(
        np.append(scores, low), np.vstack([draws, low_draws]), n_groups, inflation, pairwise
    )
    if low <= both.margins()[-1]:
        return [""] * len(scores)
    gaps, margins = both.differences[:-1, -1], both.margins(len(scores))[:-1]
    return np.select([gaps >= 0, gaps >= -margins], [REACHED, WITHIN_ERROR], NOT_REACHED).tolist()
