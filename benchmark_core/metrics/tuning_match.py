"""Tuning match: 1 - the Kolmogorov-Smirnov distance between a model's units and the neurons."""

import numpy as np

from benchmark_core import Ceiling, Histogram, TuningMetric
from benchmark_core.scoring.bootstrap import average, halves

SPLITS = 200
ENOUGH_UNITS = 10


class TuningMatch(TuningMetric):
    title = "Tuning match"

    def score(self, model: np.ndarray, data: Histogram, weights: np.ndarray) -> np.ndarray:
        if not len(model):  # leaving the property out would reward a model for lacking it
            return np.zeros(len(weights))
        # Even one unit could score 0.5, so a stray one would otherwise move the mean by 0.07.
        share = min(len(model) / ENOUGH_UNITS, 1)
        return share * match(data.count(model), weights @ data.groups)

    def ceiling(self, data: Histogram, weights: np.ndarray) -> Ceiling:
        """The match between random halves of the animals, or of the neurons, and from it the
        match that their true distribution can expect with all of them."""
        groups, weights = data.groups.astype(float), weights.astype(float)
        whole, matches = weights @ groups, []
        for members in halves(len(groups), SPLITS, data.sample)[::2]:
            half = weights @ (groups * members[:, None])
            matches.append(match(half, whole - half))
        low = average(np.transpose(matches))
        kind = f"halves of the {'animals' if data.by_animal else 'neurons'}"
        # Two halves differ twice as much as the whole sample does from the truth.
        return Ceiling(low, 1 - (1 - low[0]) / 2, kind, kind)


def match(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 - the largest gap between two cumulative distributions, from counts: (..., bin)."""
    a, b = a.cumsum(axis=-1), b.cumsum(axis=-1)
    with np.errstate(invalid="ignore"):  # a draw may hold no neuron
        return 1 - np.abs(a / a[..., -1:] - b / b[..., -1:]).max(axis=-1)
