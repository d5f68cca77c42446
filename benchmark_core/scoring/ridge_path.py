"""Ridge regression at every penalty at once, from one eigendecomposition.

With the centred training features X = U diag(sqrt(lam)) V', the fit at penalty alpha is

    H Y = mean(Y) + U diag(lam / (lam + alpha)) U' Y

and the residuals of a group g that is left out are (I - H_gg)^-1 (Y - H Y)_g. U and lam come from
X X' (dual) or X' X (primal), whichever is smaller.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmark_core.parallel import side_by_side

CHUNK_ROWS = 2048


def _eigen(matrix: np.ndarray, magnitude: float) -> tuple[np.ndarray, np.ndarray]:
    """Eigenpairs, less those that are the rounding of float32 products of this magnitude."""
    values, vectors = np.linalg.eigh(matrix)
    first = np.searchsorted(values, 1e-7 * magnitude, side="right")
    return values[first:], vectors[:, first:]


class DualBasis:
    """U and lam from the centred Gram matrix, (n, n). Its products were of this `magnitude`."""

    def __init__(self, centred: np.ndarray, magnitude: float) -> None:
        self.values, self.vectors = _eigen(centred, magnitude)

    def rows(self, index: np.ndarray) -> np.ndarray:
        return self.vectors[index]

    def project(self, responses: np.ndarray) -> np.ndarray:
        return self.vectors.T @ responses

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """On each training stimulus, (n, unit)."""
        return self.vectors @ (weights / self.values[:, None])


class PrimalBasis:
    """U and lam from the features, (n, p), which are read a few thousand rows at a time."""

    def __init__(self, features: Any, mean: np.ndarray) -> None:
        self.features, self.mean, self.parts = features, mean, chunks(len(features))
        scatter = np.zeros((len(mean), len(mean)))
        for own in side_by_side(self._scatter, self.parts):
            scatter += own
        self.values, vectors = _eigen(scatter, np.trace(scatter) / len(features))
        self.whiten = vectors / np.sqrt(self.values)

    def rows(self, index: Any) -> np.ndarray:
        return self._centred(index) @ self.whiten

    def project(self, responses: np.ndarray) -> np.ndarray:
        products = side_by_side(lambda part: self._centred(part).T @ responses[part], self.parts)
        return self.whiten.T @ sum(products)

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        """On each feature, (p, unit)."""
        return self.whiten @ weights

    def _scatter(self, part: slice) -> np.ndarray:
        centred = self._centred(part)
        return centred.T @ centred

    def _centred(self, index: Any) -> np.ndarray:
        return np.asarray(self.features[index]) - self.mean


Basis = DualBasis | PrimalBasis


def left_out_errors(
    basis: Basis,
    centred: np.ndarray,
    projected: np.ndarray,
    shrinkage: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """Summed squared leave-one-group-out residuals, (penalty, unit).

    `centred` is Y, (n, unit); `projected` is U' Y; `shrinkage` is lam / (lam + alpha) for each
    penalty, (penalty, rank).
    """
    n = len(centred)

    def of_groups(index: np.ndarray) -> np.ndarray:  # (group, size)
        rows, errors = basis.rows(index.ravel()), np.empty((len(shrinkage), centred.shape[1]))
        # A residual is what no penalty would fit, plus what this one gives up. In that form it is
        # no small difference of large numbers, and float32 will do for the 20 large products.
        unfitted = (centred[index.ravel()] - rows @ projected).astype(np.float32)
        rows32, projected32 = rows.astype(np.float32), projected.astype(np.float32)
        if singles := index.shape[1] == 1:
            gains = (1 - 1 / n - shrinkage @ np.square(rows).T) ** -2
        for k, shrink in enumerate(shrinkage):
            residuals = (rows32 * (1 - shrink).astype(np.float32)) @ projected32
            residuals += unfitted
            if singles:
                errors[k] = gains[k].astype(np.float32) @ np.square(residuals, out=residuals)
            else:
                factor = np.column_stack([rows * np.sqrt(shrink), np.full(len(rows), n**-0.5)])
                left_out = _undo_fit(
                    factor.reshape(*index.shape, -1), residuals.reshape(*index.shape, -1)
                )
                errors[k] = np.einsum("gsu,gsu->u", left_out, left_out)
        return errors

    return np.asarray(sum(side_by_side(of_groups, groups_by_size(groups))))


def _undo_fit(factor: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(I - W W')^-1 residuals for each group's W, (size, rank), by the smaller system."""
    size, rank = factor.shape[1:]
    transposed = factor.swapaxes(1, 2)
    if size <= rank:
        return np.linalg.inv(np.eye(size) - factor @ transposed) @ residuals
    inner = np.eye(rank) - transposed @ factor
    return residuals + factor @ np.linalg.solve(inner, transposed @ residuals)


def groups_by_size(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Rows of equally large groups, (group, size), a few thousand rows at a time."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(np.asarray(groups)[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        index = order[starts[sizes == size][:, None] + np.arange(size)]
        yield from (index[part] for part in chunks(len(index), max(1, CHUNK_ROWS // size)))


def chunks(length: int, step: int | None = None) -> list[slice]:
    step = step or CHUNK_ROWS
    return [slice(start, start + step) for start in range(0, length, step)]
