"""Learn each unit's window: a few Newton steps up its marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from benchmark_core.scoring.retinotopic_likelihood import WIDTH, Likelihood, X, Y
from benchmark_core.scoring.retinotopic_parts import (
    MAX_CELLS,
    Cell,
    Level,
    cell_features,
    cut,
    pyramid,
)
from benchmark_core.scoring.splits import spread

SURVEY_STIMULI, SURVEY_UNITS, SURVEY_CELLS, SURVEY_STEPS = 480, 256, 5, 5
WINDOW_STIMULI = 1280  # a window has few parameters, so it is learned from at most these
RUN = 32  # they are taken in runs this long, which keep small groups whole
UNIT_STEPS = 3
MIN_SHARE = 0.02  # of the strongest level's variance; the survey drops the levels below it
PRIOR_UNITS = 8  # the prior on the units' covariance weighs as much as this many units
UNIT_SHARE = 0.1  # and is this share of the prior covariance of their mean

Rows = np.ndarray | slice


def learn_windows(
    maps: Sequence[np.ndarray],
    means: Sequence[np.ndarray],
    responses: np.ndarray,
    groups: np.ndarray,
) -> tuple[list[Level], list[Cell], Likelihood, np.ndarray, np.ndarray]:
    """The levels and cells in use, their likelihood, each unit's parameters, and the curvature.

    `responses` are standardised, (unit, n), and 0 for a unit that never varies.
    """
    levels = [level for k, m in enumerate(maps) for level in pyramid(k, *m.shape[2:])]
    prior, n, varies = _Prior.of(levels), len(groups), np.ptp(responses, axis=1) > 0

    def likelihood(rows: Rows, cells: Sequence[Cell], units: Rows = slice(None)) -> Likelihood:
        features = cell_features([m[rows] for m in maps], means, levels, cells)
        return Likelihood(cells, features, responses[units][:, rows], groups[rows])

    # One window for all units, from a few stimuli, says where the cells should be small.
    few, theta = slice(None, None, -(-n // SURVEY_STIMULI)), prior.mean
    some = spread(np.flatnonzero(varies if varies.any() else ~varies), SURVEY_UNITS)
    survey = likelihood(few, cut(levels, len(groups[few]), SURVEY_CELLS), some)
    for _ in range(SURVEY_STEPS):
        derivatives = survey.derivatives(theta[None], np.zeros_like(some))
        theta = _step_together(theta, *derivatives, varies[some], prior)
    del survey
    amounts = np.exp(theta[: len(levels)])
    kept = amounts >= MIN_SHARE * amounts.max()
    levels = [level for level, keep in zip(levels, kept, strict=True) if keep]
    kept = np.r_[kept, np.full(len(theta) - len(kept), True)]
    theta, prior = theta[kept], _Prior(prior.mean[kept], prior.covariance[np.ix_(kept, kept)])

    rows: Rows = slice(None)
    if n > WINDOW_STIMULI:
        runs = spread(np.arange(n // RUN), WINDOW_STIMULI // RUN)
        rows = np.argsort(groups, kind="stable")[(RUN * runs[:, None] + np.arange(RUN)).ravel()]
    focus = theta[Y], theta[X], 1.5 * np.exp(theta[WIDTH]) + 0.05
    cells = cut(levels, len(groups[rows]), MAX_CELLS, focus)
    whole = likelihood(rows, cells)
    thetas, curvature = np.tile(theta, (len(varies), 1)), np.eye(len(theta))
    for _ in range(UNIT_STEPS):
        starts, which = similar(thetas, curvature, step_starts(len(thetas), n))
        slopes, curvatures = whole.derivatives(starts, which)
        thetas = _step_apart(thetas, starts[which], slopes, curvatures, varies, prior)
        curvature = curvatures.mean(axis=0)
    return levels, cells, whole, thetas, curvature


def affordable(n: int) -> int:
    """How many units on `n` stimuli cost so little that none need share a window.

    That is worth having, since rounding can move a unit from one shared window to another.
    """
    return min(20_000_000_000 // n**3, 100_000_000 // n**2)


def step_starts(units: int, n: int) -> int:
    """At how many points a step's derivatives are taken. Similar units share one."""
    return units if units <= affordable(n) else min(max(units // 4, 8), 32)


def similar(thetas: np.ndarray, curvature: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` windows that stand for the rows of `thetas`, and which one each unit gets.

    This is k-means, with the loss of log-likelihood under this `curvature` as the distance.
    """
    windows, which = np.unique(thetas, axis=0, return_inverse=True)
    if len(windows) > most:
        windows = thetas[spread(np.arange(len(thetas)), most)]
        for _ in range(20):
            pulls = windows @ curvature
            nearest = ((pulls * windows).sum(axis=1) - 2 * thetas @ pulls.T).argmin(axis=1)
            which = np.unique(nearest, return_inverse=True)[1]
            windows = np.array([thetas[which == k].mean(axis=0) for k in range(which.max() + 1)])
    return windows, which.ravel()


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
    thetas: np.ndarray,
    at: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    used: np.ndarray,
    prior: _Prior,
) -> np.ndarray:
    """A Newton step of each unit, with the population's mean and covariance found by EM.

    The derivatives were taken `at` points near `thetas`.
    """
    pulls = (slopes * used[:, None])[..., None] + curvatures @ at[..., None]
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
