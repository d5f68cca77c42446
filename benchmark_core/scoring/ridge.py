"""The readout: ridge regression with an intercept, its penalty chosen by leave-one-group-out.

Small or narrow problems try every penalty (ridge_path.py). Large kernels search among the same
penalties, from the best one for a quarter of the stimuli (ridge_search.py).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmark_core.errors import InputError
from benchmark_core.parallel import side_by_side
from benchmark_core.scoring import ridge_search
from benchmark_core.scoring.ridge_path import Basis, DualBasis, PrimalBasis, chunks, left_out_errors

# In units of the mean squared norm of the centred features, so their scale doesn't matter.
PENALTIES = np.geomspace(1e-4, 1e4, 20)
EVERY_PENALTY = 512  # training stimuli, up to which a kernel tries them all


@dataclass(frozen=True)
class RidgeFit:
    """`penalty` and `error` are per unit; `error` is the left-out squared error over variance.

    `coefficients` are on each feature or, if `dual`, on each training stimulus: (column, unit).
    `mean` is the training stimuli's mean of those columns.
    """

    mean: np.ndarray
    dual: bool
    coefficients: np.ndarray
    intercept: np.ndarray
    penalty: np.ndarray
    error: np.ndarray

    def centred(self, new: Any) -> np.ndarray:
        """Predictions less their training mean, which is `intercept`.

        `new` is other stimuli's features, (m, p), or products with the training stimuli, (m, n).
        """

        def of(part: slice) -> np.ndarray:
            rows = _centred(new[part], self.mean, self.dual)
            return rows.astype(self.coefficients.dtype, copy=False) @ self.coefficients

        return np.concatenate(list(side_by_side(of, chunks(len(new)))))

    def predict(self, new: Any) -> np.ndarray:
        return self.centred(new) + self.intercept


def kernel_ridge(
    gram: np.ndarray,
    responses: np.ndarray,
    groups: np.ndarray | None = None,
    shares: np.ndarray | None = None,
) -> RidgeFit:
    """The default readout, for use inside your own model.

    gram
        (n, n), the training stimuli's inner products, or any other kernel.
    responses
        (n, unit).
    groups
        (n,) integers. The penalty is chosen with each group left out in turn.
    shares
        (unit,) labels. Units with one label (by default, all) share a penalty: the one with the
        least summed error, each unit's over its variance.

    The fit's `predict` takes new stimuli's products with the training stimuli, (m, n).

    >>> kernel_ridge(x @ x.T, responses).predict(new @ x.T)
    """
    n = len(gram)
    targets = _Targets(responses, np.arange(n) if groups is None else np.asarray(groups), shares)
    mean, magnitude = gram.mean(axis=0, dtype=np.float64), gram.diagonal().mean(dtype=np.float64)
    power = magnitude - mean.mean()
    few = np.argsort(targets.groups, kind="stable")[::4]
    if n <= EVERY_PENALTY or power <= 1e-7 * magnitude or len(set(targets.groups[few])) < 2:
        return _fit_path(DualBasis(_centred(gram, mean, True), magnitude), mean, targets)

    guess = kernel_ridge(gram[np.ix_(few, few)], responses[few], targets.groups[few], shares)
    kernel = np.empty((n, n), np.result_type(gram.dtype, np.float32))
    for part in chunks(n):
        kernel[part] = _centred(gram[part], mean, True) / power

    def solve_at(k: int) -> ridge_search.Solution:
        return ridge_search.solve(kernel, targets.standard, targets.groups, PENALTIES[k])

    starts = np.searchsorted(np.sqrt(PENALTIES[1:] * PENALTIES[:-1]), guess.penalty / power)
    best, errors, own = ridge_search.search(solve_at, len(PENALTIES), starts, targets.share)
    coefficients = own * (targets.norm / power).astype(own.dtype)
    return RidgeFit(mean, True, coefficients, targets.mean, PENALTIES[best] * power, errors)


def feature_ridge(
    features: Any, responses: np.ndarray, groups: np.ndarray, shares: np.ndarray | None = None
) -> RidgeFit:
    """`kernel_ridge` from the features themselves, (n, p), for when stimuli far outnumber them."""
    targets = _Targets(responses, groups, shares)
    sums = (np.asarray(features[part]).sum(0, dtype=np.float64) for part in chunks(len(features)))
    mean = np.asarray(sum(sums)) / len(features)
    return _fit_path(PrimalBasis(features, mean), mean, targets)


class _Targets:
    """`standard` are the responses, (n, unit), less their `mean` and over their `norm`.

    A unit that never varies has zeros. `share` numbers the units' labels from 0.
    """

    def __init__(self, responses: np.ndarray, groups: np.ndarray, shares: np.ndarray | None):
        if len(np.unique(groups)) < 2:
            raise InputError(
                "Choosing a ridge penalty takes at least 2 groups of training stimuli."
            )
        self.groups, self.mean = groups, responses.mean(axis=0, dtype=np.float64)
        self.standard = responses - self.mean
        self.norm = np.sqrt(np.einsum("nu,nu->u", self.standard, self.standard))
        self.standard /= np.where(np.ptp(responses, axis=0) > 0, self.norm, np.inf)
        labels = np.zeros(responses.shape[1]) if shares is None else shares
        self.share = np.unique(labels, return_inverse=True)[1]


def _fit_path(basis: Basis, mean: np.ndarray, targets: _Targets) -> RidgeFit:
    projected = basis.project(targets.standard)
    penalties = PENALTIES * basis.values.sum() / len(targets.standard)
    shrinkage = basis.values / (basis.values + penalties[:, None])  # (penalty, rank)
    errors = left_out_errors(basis, targets.standard, projected, shrinkage, targets.groups)
    best = np.argmin([np.bincount(targets.share, error) for error in errors], axis=0)[targets.share]
    coefficients = basis.coefficients(shrinkage[best].T * projected) * targets.norm
    error, dual = errors[best, np.arange(len(best))], isinstance(basis, DualBasis)
    return RidgeFit(mean, dual, coefficients, targets.mean, penalties[best], error)


def _centred(rows: Any, mean: np.ndarray, dual: bool) -> np.ndarray:
    """As if the features had lost their training mean; in float64."""
    rows = np.asarray(rows) - mean
    if dual:
        rows -= rows.mean(axis=1, keepdims=True)
    return rows
