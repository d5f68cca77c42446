"""The retinotopic readout: ridge whose prior is a Gaussian window that each unit learns.

A unit's weights on a map are independent across channels. Across space they are a sum of fields
of several smoothnesses, whose variance falls off with the distance from where the unit looks.
The windows maximise the marginal likelihood of the training responses, and are drawn towards one
another as far as the data warrant: theta_unit ~ N(mean, covariance), both estimated.

Each window costs a factorisation, so where there are many units, those with similar windows share.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from benchmark_core.errors import InputError
from benchmark_core.parallel import side_by_side
from benchmark_core.scoring.cholesky import symmetric_times
from benchmark_core.scoring.retinotopic_likelihood import (
    CHUNK_BYTES,
    Noise,
    packed_grams,
)
from benchmark_core.scoring.retinotopic_parts import Cell, Level, cell_features, gram_bytes, pyramid
from benchmark_core.scoring.retinotopic_windows import (
    WINDOW_STIMULI,
    affordable,
    learn_windows,
    similar,
    step_starts,
)
from benchmark_core.scoring.ridge_path import CHUNK_ROWS, chunks

MAX_WINDOWS = 96  # in the final fit
KERNEL_BYTES, PASSES = 1 << 30, 3  # for the windows' kernels, in each pass over the maps
CELLS_AT_ONCE = 8
FIELD_BYTES = 1 << 30  # larger weights are kept in float16


@dataclass(frozen=True)
class RetinotopicFit:
    """`intercept` is the mean prediction over the training stimuli.

    `left_out` are the training stimuli's predictions without their own group, (n, unit), and
    `error` is their squared error over the variance. The windows are not refitted for them.
    """

    means: Sequence[np.ndarray]
    fields: Sequence[np.ndarray]  # for each map, (unit, y, x, channel), at most 1
    peaks: Sequence[np.ndarray]  # which these multiply, (unit,)
    intercept: np.ndarray
    left_out: np.ndarray
    error: np.ndarray

    def predict(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """(image, unit), from maps like those that were fitted."""
        out = np.tile(self.intercept, (len(maps[0]), 1))
        for own, mean, fields, peaks in zip(maps, self.means, self.fields, self.peaks, strict=True):
            centred = _channels_last(own, mean).reshape(len(own), -1)

            def of(units: slice, x: np.ndarray = centred, w: np.ndarray = fields) -> np.ndarray:
                return x @ w[units].reshape(-1, x.shape[1]).astype(np.float32, copy=False).T

            parts = chunks(len(peaks), max(1, CHUNK_BYTES // (4 * mean.size)))
            out += np.hstack(list(side_by_side(of, parts))) * peaks
        return out

    def field(self, unit: int, source: int = 0) -> np.ndarray:
        """A unit's weights on map number `source`: (channel, y, x)."""
        field = self.fields[source][unit].astype(np.float64)
        return field.transpose(2, 0, 1) * self.peaks[source][unit]

    def windows(self, source: int = 0) -> np.ndarray:
        """The centre and SD of each unit's squared `field`: (unit, 3), as y, x and width.

        They run from 0 to 1 across the map, and are NaN for a unit that doesn't use it.
        """
        out = np.full((len(self.intercept), 3), np.nan)
        places = (np.indices(self.means[source].shape[1:]).T + 0.5) / self.means[source].shape[1:]
        for unit, row in enumerate(out):
            if (energy := np.square(self.field(unit, source)).sum(axis=0).T).any():
                row[:2] = np.tensordot(energy, places) / energy.sum()
                row[2] = np.average(np.square(places - row[:2]).mean(axis=2), weights=energy) ** 0.5
        return out


def fit_retinotopic(
    maps: Sequence[np.ndarray], responses: np.ndarray, groups: np.ndarray | None = None
) -> RetinotopicFit:
    """Fit `responses`, (n, unit), of one population from `maps`, each (n, channel, y, x).

    The maps may differ in size, and must all cover the same image.
    """
    n = len(responses)
    groups = np.arange(n) if groups is None else np.asarray(groups)
    if not len(maps) or any(m.ndim != 4 or len(m) != n for m in maps) or responses.ndim != 2:
        raise InputError("Give a list of (image, channel, y, x) maps, and (image, unit) responses.")
    if len(np.unique(groups)) < 2:
        raise InputError("The retinotopic readout takes at least 2 groups of training stimuli.")
    means = [m.mean(axis=0, dtype=np.float64).astype(np.float32) for m in maps]
    if not all(np.isfinite(values).all() for values in (responses, *means)):
        raise InputError("The maps or responses have NaN or infinite values; leave those out.")
    mean, varies = responses.mean(axis=0, dtype=np.float64), np.ptp(responses, axis=0) > 0
    scale = np.where(varies, responses.std(axis=0, dtype=np.float64), 0)
    standard = ((responses - mean) / np.where(varies, scale, np.inf)).T.astype(
        np.float32, order="C"
    )

    levels, cells, likelihood, thetas, curvature = learn_windows(maps, means, standard, groups)
    at_once = max(1, KERNEL_BYTES // (2 * n * n))
    most = min(max(MAX_WINDOWS, affordable(n)), PASSES * at_once)
    thetas, which = similar(thetas, curvature, most)
    weights, noise = likelihood.weights(thetas), Noise(groups)
    grams = likelihood.grams if n <= WINDOW_STIMULI else None
    del likelihood

    alpha, residuals = np.empty((2, *standard.shape), np.float32)

    def solve(window: tuple[int, np.ndarray]) -> None:
        k, signal = window
        inverse, units = noise.inverse(signal, thetas[k]), which == k
        alpha[units] = symmetric_times(inverse, standard[units])
        residuals[units] = noise.left_out(inverse, alpha[units])

    for some in chunks(len(thetas), at_once):
        if grams is None:
            signals = _mixed(weights[some], cell_features(maps, means, levels, cells))
        else:
            signals = weights[some] @ grams
        list(side_by_side(solve, enumerate(signals, some.start)))
        del signals
    del grams

    dtype = np.float32 if 4 * len(which) * sum(m.size for m in means) <= FIELD_BYTES else np.float16
    fields = [np.zeros((len(which), *m.shape[1:], len(m)), dtype) for m in means]
    peaks = [
        scale * _fill(out, maps[k], means[k], alpha, _priors(k, levels, cells, weights[which]))
        for k, out in enumerate(fields)
    ]
    return RetinotopicFit(
        means,
        fields,
        peaks,
        intercept=mean + scale * alpha.sum(axis=1, dtype=np.float64),
        left_out=responses - residuals.T * scale,
        error=np.einsum("un,un->u", residuals, residuals, dtype=np.float64) / n,
    )


def retinotopic_bytes(shapes: Sequence[tuple[int, ...]], n: int, units: int) -> int:
    """The most that a fit to maps of these shapes, each (channel, y, x), allocates."""
    levels = [level for k, shape in enumerate(shapes) for level in pyramid(k, *shape[1:])]
    sizes, few = [math.prod(shape) for shape in shapes], min(n, WINDOW_STIMULI)
    windows, grams = min(units, max(MAX_WINDOWS, affordable(n))), gram_bytes(levels, few)
    learning = grams + few * (4 * sum(sizes) * (few < n) + 2 * max(sizes))
    learning += 6 * few**2 * min(units, step_starts(units, n))
    kernels = min(2 * n * n * windows, max(KERNEL_BYTES, 2 * n * n)) + 8 * n * n
    solving = kernels + (
        grams if few == n else 2 * n * max(sizes) + 2 * (2 * CELLS_AT_ONCE + 4) * n * n
    )
    fields = 4 * units * sum(sizes)
    fields = fields // (1 + (fields > FIELD_BYTES)) + 4 * min(n, CHUNK_ROWS) * max(sizes)
    return max(learning, solving, fields) + 2 * CHUNK_BYTES + 28 * n * units


def _mixed(weights: np.ndarray, features: Iterable[np.ndarray]) -> np.ndarray:
    """`weights`, (window, cell), times the cells' packed Gram matrices, a few of them at a time."""
    grams, some, out = packed_grams(features), list[np.ndarray](), None
    for cells in chunks(weights.shape[1], CELLS_AT_ONCE):
        some[:] = []  # before the next are made
        some += islice(grams, CELLS_AT_ONCE)
        out = np.zeros((len(weights), len(some[0])), np.float32) if out is None else out
        for part in chunks(out.shape[1], 1 << 14):
            out[:, part] += weights[:, cells] @ np.array([gram[part] for gram in some])
    return np.asarray(out)


def _priors(
    source: int, levels: Sequence[Level], cells: Sequence[Cell], weights: np.ndarray
) -> list[tuple[Level, np.ndarray]]:
    """A map's levels, each with every unit's prior variance on it, (y, x, unit)."""
    mine = (k for k, level in enumerate(levels) if level.source == source)
    variances = {k: np.empty((*levels[k].shape, len(weights)), np.float32) for k in mine}
    for cell, own in zip(cells, weights.T, strict=True):
        if cell.level in variances:
            variances[cell.level][cell.rows, cell.columns] = own
    return [(levels[k], own) for k, own in variances.items()]


def _fill(
    fields: np.ndarray,
    maps: np.ndarray,
    mean: np.ndarray,
    alpha: np.ndarray,
    priors: Sequence[tuple[Level, np.ndarray]],
) -> np.ndarray:
    """Write each unit's weights on one map, over their peak, and return the peaks.

    They are the sum of the maps weighted by alpha, (unit, n), filtered by the unit's prior.
    """
    peaks = np.zeros(len(alpha))

    def fill(units: slice) -> None:
        total = np.zeros((len(alpha[units]), mean.size), np.float32)
        for images in chunks(len(maps), max(1, CHUNK_BYTES // (4 * mean.size))):
            total += alpha[units, images] @ _channels_last(maps[images], mean).reshape(
                -1, mean.size
            )
        total = np.ascontiguousarray(total.reshape(fields[units].shape).transpose(1, 2, 0, 3))
        field = np.zeros_like(total)
        for level, variances in priors:
            field += level.transposed(level(total) * variances[:, :, units, None])
        peaks[units] = peak = np.abs(field).max(axis=(0, 1, 3))
        field /= np.where(peak > 0, peak, 1)[:, None]
        fields[units] = field.transpose(2, 0, 1, 3)

    if priors:
        list(side_by_side(fill, chunks(len(alpha), max(1, CHUNK_BYTES // (4 * mean.size)))))
    return peaks


def _channels_last(maps: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Less their mean: (image, y, x, channel)."""
    own = maps.transpose(0, 2, 3, 1)
    return np.subtract(own, mean.transpose(1, 2, 0), dtype=np.float32, order="C")
