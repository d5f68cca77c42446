"""Uncertainty: a bootstrap over groups of stimuli, with Student's t."""

import hashlib
from functools import lru_cache

import numpy as np

N_DRAWS = 1000
MIN_GROUPS = 3


def generator(name: str) -> np.random.RandomState:
    """A stream that depends on its name alone. NumPy keeps RandomState's the same for ever."""
    return np.random.RandomState(np.frombuffer(hashlib.sha256(name.encode()).digest(), "<u4"))


@lru_cache(maxsize=8)
def draw_counts(n_groups: int, n_draws: int = N_DRAWS, name: str = "bootstrap") -> np.ndarray:
    """How often each group is drawn, (1 + draw, group). Row 0 is the data itself.

    Samples that are independent of one another, and are averaged, each need their own `name`.
    """
    random = generator(name)
    counts = np.ones((1 + n_draws, n_groups), np.uint8)
    for row in counts[1:]:
        row[:] = np.bincount(random.randint(n_groups, size=n_groups), minlength=n_groups)
    counts.flags.writeable = False
    return counts


def halves(n_groups: int, n_splits: int, name: str) -> np.ndarray:
    """Random halves, (2 x split, group): 1 for a member. Rows 2k and 2k + 1 make up the whole."""
    random = generator(f"halves of {name}")
    first = [random.permutation(n_groups) % 2 for _ in range(n_splits)]
    return np.array([half for own in first for half in (own, 1 - own)])


def standard_error(draws: np.ndarray, n_groups: int) -> np.ndarray:
    """SD along the last axis times sqrt(G / (G - 1)). Draws that gave no score are left out."""
    return np.nanstd(draws, axis=-1, ddof=1) * np.sqrt(n_groups / (n_groups - 1))


def half_width(draws: np.ndarray, n_groups: int, level: float = 0.95) -> np.ndarray:
    """Half the width of the interval about a score, with G - 1 degrees of freedom."""
    from scipy.special import stdtrit

    return stdtrit(n_groups - 1, (1 + level) / 2) * standard_error(draws, n_groups)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of (stimulus, unit) in each draw: (draw, unit). A draw without stimuli gives NaN."""
    total = weights.sum(axis=1, keepdims=True)
    return weights.astype(np.float64) @ values / np.where(total > 0, total, np.nan)


def weighted_variance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return weighted_mean(centred**2, weights) - weighted_mean(centred, weights) ** 2


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """above / below in row 0, and to first order about that in the draws: (1 + draw, unit).

    The exact ratio would explode in the few draws that bring a denominator near 0.
    """
    divisor = np.where(below[0] > 0, below[0], np.nan)
    return above[0] / divisor + (above - above[0] / divisor * below) / divisor


def average(values: np.ndarray) -> np.ndarray:
    """Over the last axis, leaving out what a draw has no stimuli for."""
    counts = np.isfinite(values).sum(axis=-1)
    return values.sum(axis=-1, where=np.isfinite(values)) / np.where(counts > 0, counts, np.nan)
