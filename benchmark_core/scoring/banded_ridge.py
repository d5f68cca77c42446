"""Ridge regression on two sets of features, each with a penalty of its own.

    minimise |y - A a - B b|^2 + alpha_A |a|^2 + alpha_B |b|^2

is kernel ridge on w_A A A' + w_B B B' with the penalty alpha, where alpha_A = alpha / w_A and
alpha_B = alpha / w_B. So each mix of the two kernels takes one `kernel_ridge`, which tries every
alpha. The mix is chosen as alpha is: by the error on training groups that are left out in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark_core.scoring.ridge import RidgeFit, kernel_ridge

# The first set's share of the joint kernel's variance: either set alone, and 1:256 to 256:1.
MIXES = np.array([0, *(1 / (1 + 4.0 ** np.arange(4, -5, -1))), 1])


@dataclass(frozen=True)
class BandedFit:
    """`weights`, (2,), multiply the two kernels, and `ridge` is the fit to their sum."""

    weights: np.ndarray
    ridge: RidgeFit

    def centred(self, new: Sequence[np.ndarray]) -> np.ndarray:
        """Predictions less their training mean, (m, unit).

        `new` has each set's products of m new stimuli with the training stimuli, (m, n).
        """
        return self.ridge.centred(_mixed(self.weights, new))


def banded_ridge(
    grams: Sequence[np.ndarray], responses: np.ndarray, groups: np.ndarray
) -> BandedFit:
    """Fit all the units with one pair of penalties. Neither set's scale matters.

    grams
        The training stimuli's inner products in each of the two sets of features, (n, n).
    responses
        (n, unit).
    groups
        (n,) integers.
    """
    variances = np.array([np.diag(g).mean(dtype=float) - g.mean(dtype=float) for g in grams])
    scales = 1 / np.where(variances > 0, variances, np.inf)
    fits = (
        BandedFit(weights, kernel_ridge(_mixed(weights, grams), responses, groups))
        for weights in np.column_stack([MIXES, 1 - MIXES]) * scales
    )
    return min(fits, key=lambda fit: fit.ridge.error.sum())


def _mixed(weights: np.ndarray, kernels: Sequence[np.ndarray]) -> np.ndarray:
    return weights[0] * kernels[0].astype(float) + weights[1] * kernels[1].astype(float)
