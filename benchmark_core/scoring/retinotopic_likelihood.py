"""The marginal likelihood of a unit's window: its slope and curvature, and the fit that it gives.

With the Gram matrix G_m of each cell m, a unit's standardised responses y have the covariance

    K = sum_m w_m G_m + noise I + shared [same group] + 1
    w_m = a_level(m) g_m / sum of g over the level
    g_m = area_m exp(-|centre_m - (y, x)|^2 / (2 (width^2 + spread_m)))

Its parameters are theta = (log a of each level, y, x, log width, log noise, log shared). With
alpha = K^-1 y and K_i = dK / dtheta_i, the slope is (alpha' K_i alpha - tr(K^-1 K_i)) / 2, and the
curvature is taken as the average information, alpha' K_i K^-1 K_j alpha / 2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from benchmark_core.scoring.retinotopic_parts import Cell, pack

Y, X, WIDTH, NOISE, SHARED = range(-5, 0)
NOISE_FLOOR = 1e-3  # of the signal's variance: keeps K invertible in float32
CHUNK_BYTES = 1 << 28  # for the units that are solved together


@dataclass(frozen=True)
class Solution:
    """`weights` are (unit, cell); `alpha` and the left-out-group `residuals` are (unit, n)."""

    weights: np.ndarray
    alpha: np.ndarray
    residuals: np.ndarray


class Likelihood:
    """`features` are each cell's, (n, feature), and `responses` are standardised, (unit, n)."""

    def __init__(
        self,
        cells: Sequence[Cell],
        features: Sequence[np.ndarray],
        responses: np.ndarray,
        groups: np.ndarray,
    ) -> None:
        self.features, self.responses = features, responses.astype(np.float32)
        self.n = n = len(groups)
        self.level = np.array([cell.level for cell in cells])
        self.centre = np.array([cell.centre for cell in cells])
        self.spread, self.area = np.array([(cell.spread, cell.area) for cell in cells]).T
        self.member = np.eye(self.level.max() + 1)[self.level]  # (cell, level)
        self.grams = np.empty((len(cells), n * (n + 1) // 2), np.float32)
        square = np.zeros((n, n), np.float32, order="F")
        for gram, own in zip(self.grams, features, strict=True):
            gram[:] = pack(blas.ssyrk(1.0, own.T, c=square, trans=1, lower=1, overwrite_c=1).T)
        _, self.group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self.grouped = (sizes[self.group] > 1).astype(np.float32)
        self.same = pack((self.group[:, None] == self.group) * self.grouped)
        self.diagonal = np.flatnonzero(pack(np.eye(n, dtype=np.float32)))
        self.several = [np.flatnonzero(self.group == g) for g in np.flatnonzero(sizes > 1)]

    def window(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """w, (cell,), and its derivatives by the levels, position and width, (parameter, cell)."""
        offset, square = self.centre - theta[[Y, X]], np.exp(2 * theta[WIDTH])
        variance = square + self.spread
        distance = (offset**2).sum(axis=1) / variance
        g = self.area * (np.exp(-distance / 2) + 1e-9)  # the floor keeps denormals out of K
        g /= (g @ self.member)[self.level]
        slopes = np.vstack([offset.T, distance * square]) / variance
        slopes -= ((slopes * g) @ self.member)[:, self.level]
        weights = g * np.exp(theta[self.level])
        return weights, np.vstack([self.member.T, slopes]) * weights

    def derivatives(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes (unit, parameter) and curvatures (unit, parameter, parameter).

        `thetas` has a row for each unit, or one for all.
        """
        slopes, curvatures = [], []
        for own, responses in self._chunks(thetas):
            inverses = self._inverses(own)
            which = np.arange(len(responses)) % len(own)
            alpha = np.array(
                [self._times(inverses[k], y) for k, y in zip(which, responses, strict=True)]
            )
            diagonals = inverses[:, self.diagonal]
            traces = 2 * (inverses @ self.grams.T) - diagonals @ self.grams[:, self.diagonal].T
            shared = 2 * (inverses @ self.same) - diagonals @ self.grouped
            products = np.empty((len(self.features), *alpha.shape), np.float32)  # G_m alpha
            for out, features in zip(products, self.features, strict=True):
                np.matmul(alpha @ features, features.T, out=out)
            for k, theta in enumerate(own):
                jacobian = self.window(theta)[1]
                variances = np.exp(theta[[NOISE, SHARED]])
                trace = np.r_[jacobian @ traces[k], variances * (diagonals[k].sum(), shared[k])]
                inverse = self._square(inverses[k])
                for u in np.flatnonzero(which == k):
                    sums = np.bincount(self.group, alpha[u])[self.group] * self.grouped
                    moved = np.vstack(  # K_i alpha
                        [
                            jacobian.astype(np.float32) @ products[:, u],
                            variances[:, None] * (alpha[u], sums),
                        ],
                        dtype=np.float32,
                    )
                    slopes.append((moved @ alpha[u] - trace) / 2)
                    curvatures.append(moved @ blas.ssymm(0.5, inverse, moved.T, lower=1))
        return np.array(slopes), np.array(curvatures, np.float64)

    def solve(self, thetas: np.ndarray) -> Solution:
        """A left-out group g has the residuals ((K^-1)_gg)^-1 alpha_g. `thetas` is per unit."""
        alphas, residuals = [], []
        for own, responses in self._chunks(thetas):
            for packed, y in zip(self._inverses(own), responses, strict=True):
                alpha, inverse = self._times(packed, y), self._square(packed)
                residual = alpha / packed[self.diagonal]
                for rows in self.several:
                    lower = inverse[np.ix_(rows, rows)].astype(np.float64)
                    residual[rows] = np.linalg.solve(lower + np.tril(lower, -1).T, alpha[rows])
                alphas.append(alpha)
                residuals.append(residual)
        weights = np.array([self.window(theta)[0] for theta in thetas], np.float32)
        return Solution(weights, np.array(alphas), np.array(residuals))

    def _chunks(self, thetas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        step = max(1, CHUNK_BYTES // (self.grams[0].nbytes + 4 * self.n * len(self.grams)))
        for start in range(0, len(self.responses), step):
            units = slice(start, start + step)
            yield thetas[units] if len(thetas) > 1 else thetas, self.responses[units]

    def _inverses(self, thetas: np.ndarray) -> np.ndarray:
        """Each K^-1, packed."""
        weights = np.array([self.window(theta)[0] for theta in thetas], np.float32)
        out = weights @ self.grams
        for packed, theta in zip(out, thetas, strict=True):
            noise, shared = np.exp(theta[[NOISE, SHARED]]).tolist()
            packed[self.diagonal] += noise + NOISE_FLOOR * (1 + packed[self.diagonal].mean())
            packed += shared * self.same + 1
            factor, failed = lapack.spotrf(self._square(packed), lower=1, overwrite_a=1, clean=0)
            if failed:
                raise np.linalg.LinAlgError("The retinotopic covariance is not positive definite.")
            packed[:] = pack(lapack.spotri(factor, lower=1, overwrite_c=1)[0].T)
        return np.asarray(out)

    def _square(self, packed: np.ndarray) -> np.ndarray:
        """The lower triangle, in Fortran order."""
        return np.asarray(lapack.stpttr(self.n, packed, uplo="L")[0])

    def _times(self, packed: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return np.asarray(blas.sspmv(self.n, 1.0, packed, vector, lower=1))
