"""The retinotopic readout: ridge whose prior is a Gaussian window that each unit learns.

A unit's weights on a map are independent across channels. Across space they are a sum of fields
of several smoothnesses, whose variance falls off with the distance from where the unit looks.
The windows maximise the marginal likelihood of the training responses, and are drawn towards one
another as far as the data warrant: theta_unit ~ N(mean, covariance), both estimated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from benchmark_core.errors import InputError
from benchmark_core.scoring.retinotopic_likelihood import CHUNK_BYTES, WIDTH, Likelihood, X, Y
from benchmark_core.scoring.retinotopic_parts import (
    MAX_CELLS,
    Cell,
    Level,
    cut,
    gram_bytes,
    pyramid,
)

SURVEY_STIMULI, SURVEY_CELLS, SURVEY_STEPS = 480, 5, 5
UNIT_STEPS = 3
MIN_SHARE = 0.02  # of the strongest level's variance; the survey drops the levels below it
PRIOR_UNITS = 8  # the prior on the units' covariance weighs as much as this many units
UNIT_SHARE = 0.1  # and is this share of the prior covariance of their mean


@dataclass(frozen=True)
class RetinotopicFit:
    """`intercept` is the mean prediction over the training stimuli.

    `left_out` are the training stimuli's predictions without their own group, (n, unit), and
    `error` is their squared error over the variance. The windows are not refitted for them.
    """

    means: Sequence[np.ndarray]
    levels: Sequence[Level]
    cells: Sequence[Cell]
    weights: Sequence[np.ndarray]  # per cell, (feature, unit)
    intercept: np.ndarray
    left_out: np.ndarray
    error: np.ndarray

    def predict(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        out = np.tile(self.intercept, (len(maps[0]), 1))
        features = _features(maps, self.means, self.levels, self.cells)
        for own, weights in zip(features, self.weights, strict=True):
            out += own @ weights
        return out

    def field(self, unit: int, source: int = 0) -> np.ndarray:
        """A unit's weights on map number `source`: (channel, y, x)."""
        out = np.zeros(self.means[source].shape)
        for cell, weights in zip(self.cells, self.weights, strict=True):
            if (level := self.levels[cell.level]).source == source:
                down, across = level.down[cell.rows], level.across[cell.columns]
                own = weights[:, unit].reshape(len(down), len(across), -1)
                out += down.T @ own.transpose(2, 0, 1) @ across
        return out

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
    standard = ((responses - mean) / np.where(varies, scale, np.inf)).T

    levels = [level for k, m in enumerate(maps) for level in pyramid(k, *m.shape[2:])]
    prior = _Prior.of(levels)

    def likelihood(rows: slice, cells: Sequence[Cell]) -> tuple[Likelihood, np.ndarray]:
        features = list(_features([m[rows] for m in maps], means, levels, cells))
        gains = _equalise(cells, features)
        return Likelihood(cells, features, standard[:, rows], groups[rows]), gains

    # One window for all units, from a few stimuli, says where the cells should be small.
    few, theta = slice(None, None, -(-n // SURVEY_STIMULI)), prior.mean
    survey = likelihood(few, cut(levels, len(groups[few]), SURVEY_CELLS))[0]
    for _ in range(SURVEY_STEPS):
        theta = _step_together(theta, *survey.derivatives(theta[None]), varies, prior)
    del survey
    amounts = np.exp(theta[: len(levels)])
    kept = amounts >= MIN_SHARE * amounts.max()
    levels = [level for level, keep in zip(levels, kept, strict=True) if keep]
    kept = np.r_[kept, np.full(len(theta) - len(kept), True)]
    theta, prior = theta[kept], _Prior(prior.mean[kept], prior.covariance[np.ix_(kept, kept)])
    cells = cut(levels, n, MAX_CELLS, (theta[Y], theta[X], 1.5 * np.exp(theta[WIDTH]) + 0.05))
    whole, gains = likelihood(slice(None), cells)
    thetas = theta[None]
    for _ in range(UNIT_STEPS):
        thetas = _step_apart(thetas, *whole.derivatives(thetas), varies, prior)

    solution = whole.solve(thetas)
    alpha = (solution.alpha.T * scale).astype(np.float32)
    weights = [
        features.T @ alpha * (gain * own)
        for features, gain, own in zip(whole.features, gains, solution.weights.T, strict=True)
    ]
    return RetinotopicFit(
        means,
        levels,
        cells,
        weights,
        intercept=mean + alpha.sum(axis=0, dtype=np.float64),
        left_out=responses - solution.residuals.T * scale,
        error=np.square(solution.residuals, dtype=np.float64).mean(axis=1),
    )


def working_bytes(shape: tuple[int, int, int], n: int, units: int) -> int:
    """The most that a fit to one map, (channel, y, x), allocates."""
    levels = pyramid(0, *shape[1:])
    features = 4 * shape[0] * sum(y * x for y, x in (level.shape for level in levels))
    return gram_bytes(levels, n) + features * (3 * n + 2 * units) + 2 * CHUNK_BYTES + 20 * n**2


@dataclass(frozen=True)
class _Prior:
    """Of the population's mean parameters."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, levels: Sequence[Level]) -> "_Prior":
        """Half of the variance is signal, spread evenly. Levels of one map or size go together."""
        source, octave = np.array([(level.source, level.octave) for level in levels]).T
        alike = 2.0 * (source[:, None] == source) + 2.0 * (octave[:, None] == octave)
        amounts = 4 + alike + 0.5 * np.eye(len(levels))
        mean = np.r_[np.full(len(levels), np.log(0.5 / len(levels))), 0.5, 0.5, -1, -0.7, -3]
        return cls(mean, block_diag(amounts, np.diag([0.3, 0.3, 1, 2, 2]) ** 2))

    def advance(self, thetas: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Go no further than a quadratic can be trusted."""
        reach = 0.6 * np.sqrt(np.diag(self.covariance))
        return thetas + steps / np.maximum(1, np.abs(steps / reach).max(axis=-1, keepdims=True))


def _step_together(
    theta: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, used: np.ndarray, prior: _Prior
) -> np.ndarray:
    """A Newton step of the parameters that all units share."""
    precision = np.linalg.inv(prior.covariance)
    slope = slopes[used].sum(axis=0) - precision @ (theta - prior.mean)
    return prior.advance(theta, np.linalg.solve(curvatures[used].sum(axis=0) + precision, slope))


def _step_apart(
    thetas: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, used: np.ndarray, prior: _Prior
) -> np.ndarray:
    """A Newton step of each unit, with the population's mean and covariance found by EM."""
    pulls = (slopes * used[:, None])[..., None] + curvatures @ thetas[..., None]
    precision, expected = np.linalg.inv(prior.covariance), UNIT_SHARE * prior.covariance
    covariance, count = expected, used.sum()
    for _ in range(10):
        within = np.linalg.inv(covariance)
        doubts = np.linalg.inv(curvatures + within)
        passed = within @ doubts[used]  # the mean is solved with the units integrated out
        mean = np.linalg.solve(
            precision + (passed @ curvatures[used]).sum(axis=0),
            precision @ prior.mean + (passed @ pulls[used]).sum(axis=0)[:, 0],
        )
        targets = (doubts @ (pulls + (within @ mean)[:, None]))[..., 0]
        apart = targets[used] - mean
        scatter = apart.T @ apart + doubts[used].sum(axis=0)
        covariance = (scatter + PRIOR_UNITS * expected) / (count + PRIOR_UNITS)
    return prior.advance(thetas, targets - thetas)


def _features(
    maps: Sequence[np.ndarray],
    means: Sequence[np.ndarray],
    levels: Sequence[Level],
    cells: Sequence[Cell],
) -> Iterator[np.ndarray]:
    """Each cell's centred features, (image, feature)."""
    for source, (own, mean) in enumerate(zip(maps, means, strict=True)):
        own, mean = own.transpose(2, 3, 0, 1), mean[None].transpose(2, 3, 0, 1)
        centred = np.subtract(own, mean, dtype=np.float32, order="C")
        for number, level in enumerate(levels):
            if level.source == source:
                values = level(centred)
                yield from (cell.features(values).copy() for cell in cells if cell.level == number)


def _equalise(cells: Sequence[Cell], features: Sequence[np.ndarray]) -> np.ndarray:
    """Scale `features` in place, so that a level's mean square is 1 if spread over its area."""
    level = np.array([cell.level for cell in cells])
    powers = [np.einsum("ij,ij->i", own, own, dtype=np.float64).mean() for own in features]
    total = np.bincount(level, powers)[level] * [cell.area for cell in cells]
    gains = (1 / np.sqrt(np.where(total > 0, total, np.inf))).astype(np.float32)
    for own, gain in zip(features, gains, strict=True):
        own *= gain
    return gains
