"""The regularised linear-nonlinear model, rLN (Smyth et al. 2003).

k = (X'X + mu L'L)^-1 X'y, with L the Laplacian of the pixel grid; the prediction is f(Xk).
"""

from typing import Self

import numpy as np
from scipy.fft import dst

from benchmark_core import EncodingModel, Input
from v1bench_models.common.arguments import flag, whole
from v1bench_models.common.estimation import STORED_WHITE, group_numbers, principal_axes, rows

PENALTIES = 1e-10 * 2.0 ** np.arange(1, 41) / STORED_WHITE**2
RELATIVE_PENALTIES = 4.0 ** np.arange(-11, 5)
HELD_OUT = 0.1
BINS = 20
SCORED_IMAGES = 400  # enough to choose a penalty; more would only cost time


def inverse_laplacian(images: np.ndarray) -> np.ndarray:
    """L^-1 applied to each of (image, y, x). The type-I sine transform diagonalises L."""
    size = images.shape[-1]
    eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(1, size + 1) / (size + 1))
    sines = dst(np.eye(size), type=1, norm="ortho")  # at these sizes, products beat the FFT
    return sines @ (sines @ images @ sines / np.add.outer(eigenvalues, eigenvalues)) @ sines


def published_filters(
    images: np.ndarray, responses: np.ndarray, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's filter (unit, y, x) and penalty: those that correlate best on `held_out`.

    With Z = X L^-1 this is ridge on Z, so one decomposition serves every penalty and unit.
    """
    z = rows(inverse_laplacian(images))
    values, axes = principal_axes(z[~held_out])
    drive = axes.T @ (z[~held_out].T @ responses[~held_out])  # (axis, unit)
    z_test = (z[held_out] - z[held_out].mean(0)) @ axes
    y_test = responses[held_out] - responses[held_out].mean(0)

    fits = np.zeros((len(PENALTIES), responses.shape[1]))  # r, up to a factor for each unit
    for fit, penalty in zip(fits, PENALTIES, strict=True):
        predicted = z_test / (values + penalty) @ drive
        norm = np.linalg.norm(predicted, axis=0)
        np.divide((predicted * y_test).sum(0), norm, out=fit, where=norm > 0)
    # Where the held-out part can't tell penalties apart, take the smoothest filter.
    tied = fits >= fits.max(0) - 1e-9 * np.abs(fits).max(0)
    penalties = PENALTIES[::-1][tied[::-1].argmax(0)]
    weights = axes @ (drive / (values[:, None] + penalties))
    return inverse_laplacian(weights.T.reshape(-1, *images.shape[1:])), penalties


def centred_filters(
    images: np.ndarray, responses: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Filters and penalties as above, but with an intercept and from every image.

    Each unit's penalty is the one with the least error on groups that are left out in turn.
    """
    z = rows(inverse_laplacian(images))
    z, y = z - z.mean(0), responses - responses.mean(0)
    values, axes = principal_axes(z)
    drive = axes.T @ (z.T @ y)  # (axis, unit)
    # Relative to the images' variance, so that neither contrast nor size runs off the grid.
    grid = (values.sum() or 1.0) / len(z) * RELATIVE_PENALTIES
    scored = groups % -(-len(z) // SCORED_IMAGES) == 0
    scores, y, groups = z[scored] @ axes, y[scored], groups[scored]
    sizes, order = np.bincount(groups)[groups], np.argsort(groups, kind="stable")
    blocks = [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]

    gains = 1 / (values + grid[:, None])  # (penalty, axis)
    errors = np.zeros((len(grid), y.shape[1]))
    for block in blocks:  # (group, image)
        part = scores[block.ravel()]
        leverages = gains @ np.square(part).T + 1 / len(z)
        for error, gain, leverage in zip(errors, gains, leverages, strict=True):
            residuals = y[block.ravel()] - part @ (gain[:, None] * drive)
            if block.shape[1] == 1:
                error += (1 - leverage) ** -2 @ np.square(residuals)
            else:
                roots = (part * np.sqrt(gain)).reshape(*block.shape, len(values))
                residuals = left_out(roots, residuals.reshape(*block.shape, -1), len(z))
                error += np.square(residuals).sum((0, 1))
    tied = errors <= errors.min(0) * (1 + 1e-9)
    penalties = grid[::-1][tied[::-1].argmax(0)]
    weights = axes @ (drive / (values[:, None] + penalties))
    return inverse_laplacian(weights.T.reshape(-1, *images.shape[1:])), penalties


def left_out(roots: np.ndarray, residuals: np.ndarray, n_images: int) -> np.ndarray:
    """What each group's residuals, (group, image, unit), would be had the fit not seen it.

    They are (I - H)^-1 residuals, where the group's hat matrix H is roots roots' + 1 / n_images.
    """
    size, rank = roots.shape[1:]
    if size <= rank:
        return np.linalg.solve(
            np.eye(size) - roots @ roots.swapaxes(1, 2) - 1 / n_images, residuals
        )
    w = np.pad(roots, ((0, 0), (0, 0), (0, 1)), constant_values=n_images**-0.5)
    inner = np.eye(rank + 1) - w.swapaxes(1, 2) @ w
    return residuals + w @ np.linalg.solve(inner, w.swapaxes(1, 2) @ residuals)


def point_nonlinearity(drive: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knots (bin edges, heights) of one unit's response as a function of its linear drive."""
    edges = np.linspace(drive.min(), drive.max(), BINS + 1)
    bins = np.digitize(drive, edges[1:-1])
    counts, sums = np.bincount(bins, minlength=BINS), np.bincount(bins, response, BINS)
    filled = np.flatnonzero(counts)
    means = np.interp(np.arange(BINS), filled, sums[filled] / counts[filled])
    padded = np.pad(means, 1, mode="edge")
    return edges, (padded[:-1] + padded[1:]) / 2


class STA(EncodingModel):
    """A smooth linear receptive field for each unit, followed by a fitted non-linearity.

    `center=False` is Antolík's published fit: it has no intercept, and keeps a tenth of the
    training images out of the filter, to choose its smoothness.

    `fit` takes grey images, (image, size, size), and responses, (image, unit). `predict` gives
    (image, unit).
    """

    thread_safe = True

    def __init__(self, size: int = 31, center: bool = True) -> None:
        self.input = Input(size=whole("size", size, 2, 256))
        self.center = flag("center", center)

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        numbers = group_numbers(groups, len(images))
        x = images.astype(np.float64)
        if self.center:
            self.filters_, self.penalties_ = centred_filters(x, responses, numbers)
        else:
            held_out = numbers >= int((1 - HELD_OUT) * (numbers.max() + 1))
            self.filters_, self.penalties_ = published_filters(x, responses, held_out)
        pairs = zip(self._drive(images), responses.T, strict=True)
        self.knots_ = [point_nonlinearity(drive, response) for drive, response in pairs]
        return self

    def predict(self, images: np.ndarray) -> np.ndarray:
        pairs = zip(self._drive(images), self.knots_, strict=True)
        return np.stack([np.interp(drive, *knots) for drive, knots in pairs], axis=1)

    def receptive_fields(self) -> np.ndarray:
        """The linear filters, (unit, y, x)."""
        return self.filters_

    def _drive(self, images: np.ndarray) -> np.ndarray:
        return rows(self.filters_) @ rows(images).T  # (unit, image)
