"""The marginal likelihood of a unit's window: its slope and curvature.

With the Gram matrix G_m of each cell m, a unit's standardised responses y have the covariance

    K = sum_m w_m G_m + noise I + shared [same group] + 1
    w_m = a_level(m) g_m / sum of g over the level
    g_m = area_m exp(-|centre_m - (y, x)|^2 / (2 (width^2 + spread_m)))

Its parameters are theta = (log a of each level, y, x, log width, log noise, log shared). With
alpha = K^-1 y and K_i = dK / dtheta_i, the slope is (alpha' K_i alpha - tr(K^-1 K_i)) / 2, and the
curvature is taken as the average information, alpha' K_i K^-1 K_j alpha / 2.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from benchmark_core.parallel import side_by_side
from benchmark_core.scoring.cholesky import inverse, pack, symmetric_times, unpack
from benchmark_core.scoring.retinotopic_parts import Cell
from benchmark_core.scoring.ridge_path import chunks, groups_by_size

Y, X, WIDTH, NOISE, SHARED = range(-5, 0)
NOISE_FLOOR = 1e-3  # of the signal's variance: keeps K invertible in float32
CHUNK_BYTES = 1 << 27  # for the units whose slopes are found together


def packed_grams(features: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The upper triangle of each cell's Gram matrix, from its features, (n, feature)."""
    return side_by_side(lambda own: pack(own @ own.T), features)


class Noise:
    """The part of K that needs no features, for stimuli in these `groups`."""

    def __init__(self, groups: np.ndarray) -> None:
        _, self.group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self.grouped = (sizes[self.group] > 1).astype(np.float32)
        self.blocks = [index for index in groups_by_size(groups) if index.shape[1] > 1]

    def inverse(self, signal: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The upper triangle of K^-1, (n, n), from the packed sum of w_m G_m."""
        noise, shared = np.exp(theta[[NOISE, SHARED]]).tolist()
        floor = NOISE_FLOOR * (1 + signal[packed_diagonal(len(self.group))].mean())
        covariance = unpack(signal + 1)
        covariance.flat[:: len(covariance) + 1] += noise + floor
        for index in self.blocks:
            covariance[_upper(index)] += shared
        return inverse(covariance)

    def traces(self, inverse: np.ndarray) -> tuple[float, float]:
        """Those of K^-1 times I, and times [same group]."""
        within = sum(inverse[_upper(index)].sum() for index in self.blocks)
        return np.trace(inverse), 2 * within - inverse.diagonal() @ self.grouped

    def group_sums(self, alpha: np.ndarray) -> np.ndarray:
        """[same group] alpha, for one unit's (n,)."""
        return np.bincount(self.group, alpha)[self.group] * self.grouped

    def left_out(self, inverse: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """A left-out group g has the residuals ((K^-1)_gg)^-1 alpha_g: (unit, n), like alpha."""
        residuals = alpha / inverse.diagonal()
        for index in self.blocks:
            down, across = index[:, :, None], index[:, None]
            block = inverse[np.minimum(down, across), np.maximum(down, across)].astype(np.float64)
            residuals.T[index] = np.linalg.solve(block, alpha.T[index])
        return residuals


class Likelihood:
    """`features` are each cell's, (n, feature), and `responses` are standardised, (unit, n).

    `gains` scale each cell's Gram matrix, so that a level's mean square is 1 if it is spread over
    its area.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        features: Iterable[np.ndarray],
        responses: np.ndarray,
        groups: np.ndarray,
    ) -> None:
        self.responses, self.noise, n = responses.astype(np.float32), Noise(groups), len(groups)
        self.level = np.array([cell.level for cell in cells])
        self.centre = np.array([cell.centre for cell in cells])
        self.spread, self.area = np.array([(cell.spread, cell.area) for cell in cells]).T
        self.member = np.eye(self.level.max() + 1)[self.level]  # (cell, level)
        self.grams = np.empty((len(cells), n * (n + 1) // 2), np.float32)
        for gram, own in zip(self.grams, packed_grams(features), strict=True):
            gram[:] = own
        self.diagonals = self.grams[:, packed_diagonal(n)]
        powers = self.diagonals.mean(axis=1, dtype=np.float64)
        total = np.bincount(self.level, powers)[self.level] * self.area
        self.gains = 1 / np.where(total > 0, total, np.inf)

    def window(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """w, (cell,), and its derivatives by the levels, position and width, (parameter, cell).

        Both include the gains.
        """
        offset, square = self.centre - theta[[Y, X]], np.exp(2 * theta[WIDTH])
        variance = square + self.spread
        distance = (offset**2).sum(axis=1) / variance
        g = self.area * (np.exp(-distance / 2) + 1e-9)  # the floor keeps denormals out of K
        g /= (g @ self.member)[self.level]
        slopes = np.vstack([offset.T, distance * square]) / variance
        slopes -= ((slopes * g) @ self.member)[:, self.level]
        weights = g * np.exp(theta[self.level]) * self.gains
        return weights, np.vstack([self.member.T, slopes]) * weights

    def weights(self, thetas: np.ndarray) -> np.ndarray:
        """w for each row of `thetas`, (window, cell)."""
        return np.array([self.window(theta)[0] for theta in thetas], np.float32)

    def derivatives(self, thetas: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes (unit, parameter) and curvatures (unit, parameter, parameter).

        Each unit's are taken at `thetas[which[unit]]`.
        """
        signals = self.weights(thetas) @ self.grams
        inverses = list(
            side_by_side(lambda k: self.noise.inverse(signals[k], thetas[k]), range(len(thetas)))
        )
        for packed, own in zip(signals, inverses, strict=True):
            packed[:] = pack(own)
        diagonals = np.array([own.diagonal() for own in inverses])
        by_cell = 2 * (signals @ self.grams.T) - diagonals @ self.diagonals.T  # tr(K^-1 G_m)
        alpha = np.empty_like(self.responses)
        for k, own in enumerate(inverses):
            alpha[which == k] = symmetric_times(own, self.responses[which == k])
        jacobians = [self.window(theta)[1] for theta in thetas]
        variances = np.exp(thetas[:, [NOISE, SHARED]])
        traces = [
            np.r_[jacobians[k] @ by_cell[k], variances[k] * self.noise.traces(own)]
            for k, own in enumerate(inverses)
        ]

        def of_units(units: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            products = np.empty((len(self.grams), *alpha[units].shape), np.float32)  # G_m alpha
            each = side_by_side(
                lambda gram: symmetric_times(unpack(gram), alpha[units]), self.grams
            )
            for out, own in zip(products, each, strict=True):
                out[:] = own
            for k, own, by_gram in zip(
                which[units], alpha[units], products.swapaxes(0, 1), strict=True
            ):
                by_noise = variances[k, :, None] * (own, self.noise.group_sums(own))
                # K_i alpha
                moved = np.vstack(
                    [jacobians[k].astype(np.float32) @ by_gram, by_noise], dtype=np.float32
                )
                yield (
                    (moved @ own - traces[k]) / 2,
                    moved @ symmetric_times(inverses[k], moved).T / 2,
                )

        step = max(1, CHUNK_BYTES // (alpha[0].nbytes * len(self.grams)))
        found = side_by_side(lambda units: list(of_units(units)), chunks(len(alpha), step))
        slopes, curvatures = zip(*(pair for own in found for pair in own), strict=True)
        return np.array(slopes), np.array(curvatures, np.float64)


def packed_diagonal(n: int) -> np.ndarray:
    """Where the diagonal lies in a packed triangle."""
    rows = np.arange(n)
    return rows * n - rows * (rows - 1) // 2


def _upper(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs within each group, (group, size), that lie in the upper triangle."""
    first, second = np.triu_indices(index.shape[1])
    return index[:, first], index[:, second]
