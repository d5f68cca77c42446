"""What a metric plugin implements, and what it is given.

A metric scores one area and subset at a time, on held-out stimuli. `weights`, (draw, stimulus),
says how often each stimulus counts: row 0 is all ones and gives the score, and each other row is a
bootstrap draw. From those the core makes intervals, paired tests, reports and the gate.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from benchmark_core.data.histograms import Histogram
from benchmark_core.scoring.rdm import correlation_rdm
from benchmark_core.scoring.reliability import Noise, Trials, measure_noise


@dataclass(frozen=True)
class Predicted:
    """A model's predictions for the held-out stimuli, pooled over folds.

    centred
        (stimulus, unit), less the model's own mean over each fold's training stimuli.
    means
        (fold, unit), those means. `fold`, (stimulus,), is the fold that held each stimulus out.
    """

    centred: np.ndarray
    means: np.ndarray
    fold: np.ndarray

    @property
    def responses(self) -> np.ndarray:
        """On the responses' scale, with one mean for all folds: safe to correlate or subtract."""
        return self.centred + self.means.mean(axis=0)

    def select(self, rows: np.ndarray, units: np.ndarray) -> "Predicted":
        return Predicted(self.centred[np.ix_(rows, units)], self.means[:, units], self.fold[rows])


@dataclass(frozen=True)
class Recorded:
    """The units of one area that saw the same held-out stimuli.

    responses
        (stimulus, unit), averaged over repeats. `trials` has the repeats, if there are any.
    session
        (unit,), each unit's session.
    other_subjects
        Gives the predictions that other subjects' units make, and which units have any, (unit,).
    """

    responses: np.ndarray
    trials: Trials | None
    session: np.ndarray
    other_subjects: Callable[[], tuple[Predicted, np.ndarray]]

    @cached_property
    def noise(self) -> Noise | None:
        return None if self.trials is None else measure_noise(self.trials)


@dataclass(frozen=True)
class Population:
    """One subject's units in one area. A dataset that has only RDMs gives just `rdm`.

    rdm
        (pair,), 1 - Pearson r, or the dataset's own; in the order of SciPy's `squareform`.
    responses
        (stimulus, unit), averaged over repeats. `trials` has the repeats, in one or more parts.
    baseline
        (unit,), any huge constant that was taken off each unit's responses; nearly always 0.
    """

    rdm: np.ndarray
    responses: np.ndarray | None = None
    trials: tuple[Trials, ...] = ()
    baseline: np.ndarray | float = 0.0

    def half(self, which: int) -> "Population | None":
        """From half, 0 or 1, of each stimulus's trials; None if some session has no repeats.

        Where a unit has no trial left, its mean response stands in.
        """
        parts = tuple(trials.half(which) for trials in self.trials)
        responses = np.hstack([part.mean() for part in parts] or [np.empty(0)])
        if self.responses is None or responses.shape != self.responses.shape:
            return None
        responses = np.where(np.isnan(responses), self.responses.mean(axis=0), responses)
        rdm = correlation_rdm(responses + self.baseline)
        return Population(rdm, responses, parts, self.baseline)

    @property
    def trial_counts(self) -> np.ndarray:
        """(stimulus, unit)."""
        return np.hstack([trials.counts() for trials in self.trials])


@dataclass(frozen=True)
class Pairs:
    """The pairs of stimuli that are scored: never two of one group.

    `keep` are their places in a whole condensed RDM, and `first` and `second` their two stimuli,
    all (pair,). `groups` is (stimulus,), and -1 for one outside the subset, whose weights are 0.
    """

    keep: np.ndarray
    first: np.ndarray
    second: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class RecordedRDMs:
    """The subjects who saw the same held-out stimuli: their `rdms`, (subject, pair), on `pairs`."""

    rdms: np.ndarray
    pairs: Pairs
    populations: list[Population]


@dataclass(frozen=True)
class Ceiling:
    """The band of scores for each unit or subject, NaN where one has none. Any part may be absent.

    low
        Shaped like a score's values: what another subject achieves.
    high
        (unit or subject,), or a number: what no model can expect to beat.
    agreement
        Shaped like `low`. Scores are divided by `high` only if this can be told from 0.
    """

    low: np.ndarray | None = None
    high: np.ndarray | float | None = None
    low_kind: str = "inter-subject"
    high_kind: str = "repeats"
    agreement: np.ndarray | None = None


class Metric:
    """Compares predictions with responses. Higher must be better.

    title
        Heads its column on the page.
    requires
        What `applies` asks of the data, as in "repeats", for the rows that get no score.
    shares_ceiling
        A name for several metrics that have the same ceiling, so that it is computed once.

    >>> class NegativeError(Metric):
    ...     def score(self, model, data, weights):
    ...         errors = (model.responses - data.responses) ** 2
    ...         return -(weights @ errors) / weights.sum(axis=1, keepdims=True)
    """

    needs: Literal["predictions", "rdms", "predicted rdms", "tuning"] = "predictions"
    title = requires = shares_ceiling = ""

    def score(self, model: Any, data: Any, weights: np.ndarray) -> np.ndarray:
        """From `Predicted` and `Recorded`: (draw, unit), or (draw,) for all units together."""
        raise NotImplementedError

    def score_all(self, models: Iterable[Any], data: Any, weights: np.ndarray) -> Iterable[Any]:
        """`score` for each of a model's layers. Override it to share work among them."""
        return (self.score(model, data, weights) for model in models)

    def applies(self, data: Recorded) -> np.ndarray | bool:
        """Which units count, (unit,). It can't depend on the model, or rows wouldn't compare."""
        return True

    def ceiling(self, data: Any, weights: np.ndarray) -> Ceiling:
        """By default only the lower edge: other subjects' units, scored as if they were a model."""
        predicted, covered = data.other_subjects()
        if not covered.any():
            return Ceiling()
        values = np.asarray(self.score(predicted, data, weights)).reshape(len(weights), -1)
        return Ceiling(np.where(covered, values, np.nan))


class RDMMetric(Metric):
    """Compares a model's RDM with each subject's.

    `score` gets the model's RDM on `data.pairs`, (pair,) or (subject, pair), and `RecordedRDMs`.
    It returns (draw, subject), or their mean, (draw,). A pair counts as often as the product of
    its two stimuli's weights.

    needs
        "rdms": the model's RDM is of a layer's features, with nothing fitted. "predicted rdms": it
        is of the model's predictions for the other subjects' units.
    distance
        Of the model's RDM: "correlation" is 1 - Pearson r, and "euclidean" the squared distance.
    """

    needs: Literal["rdms", "predicted rdms"] = "rdms"
    distance: Literal["correlation", "euclidean"] = "correlation"

    def neural_rdm(self, population: Population) -> np.ndarray | None:
        """A subject's whole condensed RDM, or None if the subject lacks what it `requires`."""
        return population.rdm

    @property
    def has_own_neural_rdm(self) -> bool:
        return type(self).neural_rdm is not RDMMetric.neural_rdm

    def standardise(self, rdm: np.ndarray, pairs: Pairs) -> np.ndarray:
        """An RDM, (pair,), on a scale on which it can be averaged with others or compared by
        cosine. Layers are chosen by that cosine."""
        centred = rdm - rdm.mean(dtype=np.float64)
        return centred / max(centred.std(), 1e-300)

    def ceiling(self, data: Any, weights: np.ndarray) -> Ceiling:
        return Ceiling()


class TuningMetric(Metric):
    """Compares the distribution of a tuning property in a model's units with that in neurons.

    It is called for each property. `weights`, (draw, group), says how often each row of
    `data.groups`, an animal or a neuron, counts; so `weights @ data.groups` is each draw's counts.
    """

    needs: Literal["tuning"] = "tuning"
    requires = "a dataset of tuning histograms"

    def score(self, model: np.ndarray, data: Histogram, weights: np.ndarray) -> np.ndarray:
        """(draw,), from the values of those units that have the property, which may be none."""
        raise NotImplementedError

    def ceiling(self, data: Histogram, weights: np.ndarray) -> Ceiling:
        """`low` is (draw,), and `high` a number."""
        return Ceiling()
