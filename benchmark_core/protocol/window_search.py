"""Find the window of the images that some units respond to.

A window is judged by how well a simple model, ridge on its local brightness and contrast, predicts
responses that it was not fitted to. The search goes down a ladder of ever smaller windows, and
keeps the whole image unless one of them is clearly better.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from threading import Lock

import numpy as np

from benchmark_core.data.stimuli import Stimuli, present
from benchmark_core.data.view import WHOLE, View, enclosing
from benchmark_core.plugin_api.models import Input
from benchmark_core.scoring.splits import parts, spread
from benchmark_core.scoring.window_fit import (
    CELLS,
    PIXELS,
    by_part,
    contrast_cells,
    held_out_r,
    ridge_basis,
)

# A window is CELLS x CELLS cells of a grid over the image. These are the grids' sides.
LADDER = (10, 16, 24, 36, 54)
SMALL = 24  # from this grid on, a view is at most a third of the side
MARGIN = 1  # cells shown around a window, since the best fit leaves out the fields' fringes
MIN_PIXELS = 16  # a smaller view is not tried
MIN_STIMULI, MAX_UNITS = 20, 256

# In SDs of r by chance: what a window must score, as the best of hundreds; and what it must gain.
ABOVE_CHANCE, GAIN = 5, 2
# Times the r to beat. Each further view costs a pass through every model, so they are demanding.
OVER_WHOLE, OVER_CENTRAL, OVER_USUAL = 1.1, 1.1, 1.5

Window = tuple[int, int, int]  # the grid's side, and the window's top and left cell
EVERYTHING: Window = (CELLS, 0, 0)
Score = Callable[[Window], float]


def window_grids(stimuli: Stimuli) -> list[int]:
    """The rungs of the ladder that these images are large enough for."""
    shown = max(stimuli.shape) * (CELLS + 2 * MARGIN)
    return [grid for grid in LADDER if shown >= MIN_PIXELS * grid]


class Ladder:
    """The windows on some stimuli, each computed when first asked for. It sees no response."""

    def __init__(self, stimuli: Stimuli, rows: np.ndarray) -> None:
        self.stimuli, self.rows, self.grids = stimuli, rows, window_grids(stimuli)
        self.cells, self.basis = cache(self._cells), cache(self._basis)
        self._making_cells = Lock()  # searches run side by side, and all begin with the same grid

    @cached_property
    def _grey(self) -> list[np.ndarray]:
        """The images, in batches, no larger than the finest grid needs."""
        small = Input(min(max(self.stimuli.shape), self.grids[-1] * PIXELS))
        step = max(1, 2**20 // max(self.stimuli.shape) ** 2)
        batches = np.split(self.rows, range(step, len(self.rows), step))
        return [self.stimuli.batch(rows, small).astype(np.float16) for rows in batches]

    def _cells(self, grid: int) -> np.ndarray:
        size = Input(grid * PIXELS)
        return np.concatenate([contrast_cells(present(own, size)) for own in self._grey])

    def _basis(self, window: Window) -> np.ndarray:
        grid, top, left = window
        with self._making_cells:
            cells = self.cells(grid)
        return ridge_basis(cells[:, top : top + CELLS, left : left + CELLS])

    def view(self, window: Window) -> View:
        """The window with its margin, moved as far into the image as it will go."""
        if window == EVERYTHING:
            return WHOLE
        grid, corner = window[0], np.array(window[1:])
        size, sides = (CELLS + 2 * MARGIN) / grid, np.array(self.stimuli.shape)
        sides = sides / sides.max()
        room = np.maximum(sides - size, 0) / 2
        y, x = (np.clip((corner + CELLS / 2) / grid - 0.5, -room, room) / sides + 0.5).tolist()
        return View(round(x, 4), round(y, 4), round(size, 4))


@dataclass(frozen=True)
class Search:
    """`groups` and `responses` have a row for each of the ladder's stimuli. The rows of the groups
    that are `hidden` are never read."""

    ladder: Ladder
    groups: np.ndarray
    responses: np.ndarray
    hidden: Sequence[int] | np.ndarray = ()

    def of(self, units: np.ndarray) -> "Search":
        return replace(self, responses=self.responses[:, spread(units, MAX_UNITS)])

    def without(self, groups: np.ndarray) -> "Search":
        return replace(self, hidden=groups)

    def best(self, usual: Window | None = None) -> Window:
        """The best window; or the `usual` one, which other units chose, unless it is far worse."""
        if not (fit := self._fit(strict=usual is not None)):
            return usual or EVERYTHING
        usual, score = usual or EVERYTHING, fit.score
        if usual[0] >= SMALL and score(usual) > max(fit.floor, OVER_WHOLE * score(EVERYTHING)):
            return usual  # it suits these units too, and no other could gain much
        found = _descend(self.ladder.grids, score, fit.floor)
        if not (fit.is_sure(found) and fit.beats(found, EVERYTHING, OVER_WHOLE)):
            found = EVERYTHING
        times = 1 if found == EVERYTHING else OVER_USUAL
        return found if usual == EVERYTHING or fit.beats(found, usual, times) else usual

    def view(self, window: Window) -> View:
        """The window's view, widened if the units that it fails to predict respond elsewhere.

        A window is judged by the mean over units, so a minority could otherwise be cut off.
        """
        views, fit = [self.ladder.view(window)], self._fit(strict=True)
        if fit and window != EVERYTHING:
            missed = np.flatnonzero(fit.r(window) < GAIN * fit.chance_of_one)
            outside = [own for own in _everywhere(min(window[0], SMALL)) if _apart(own, window)]
            if len(missed) and outside and (rest := self.of(missed)._fit(strict=True)):
                other = max(outside, key=rest.score)
                views += [self.ladder.view(other)] * rest.is_sure(other)
        return enclosing(views, self.ladder.stimuli.shape)

    def _fit(self, strict: bool) -> "_Fit | None":
        rows = np.flatnonzero(~np.isin(self.groups, self.hidden))
        enough = len(rows) >= MIN_STIMULI and len(np.unique(self.groups[rows])) > 1
        return _Fit(self, rows, strict) if enough else None


class _Fit:
    """How well each window predicts the responses in these rows, and what chance would give.

    A `strict` one is for exceptions, which many populations can try for in every fold. It allows
    for responses that are alike within groups.
    """

    def __init__(self, search: Search, rows: np.ndarray, strict: bool) -> None:
        groups, y = search.groups[rows], search.responses[rows]
        y = y - y.mean(axis=0)
        y = (y / np.maximum(np.linalg.norm(y, axis=0), 1e-300)).astype(np.float32)
        place = by_part(parts(groups))
        rows, real = rows[place], (place >= 0)[..., None].astype(np.float32)
        split = y[place] * real
        self.r = cache(lambda window: held_out_r(search.ladder.basis(window)[rows], split, real))
        # A cross-validated r has a variance of 2 / n by chance, and alike units average less away.
        self.chance_of_one = (2 / len(y)) ** 0.5
        self.chance = self.chance_of_one * float(np.linalg.norm(y.T @ y)) / y.shape[1]
        self.floor = ABOVE_CHANCE * self.chance
        if strict:  # times the root of the design effect
            order = groups.argsort()
            sums = np.add.reduceat(y[order], np.unique(groups[order], return_index=True)[1])
            self.chance *= max(1, float(np.square(sums).sum()) / y.shape[1]) ** 0.5

    def score(self, window: Window) -> float:
        return float(self.r(window).mean())

    def is_sure(self, window: Window) -> bool:
        return self.score(window) > ABOVE_CHANCE * self.chance

    def beats(self, window: Window, other: Window, times: float) -> bool:
        return self.score(window) > times * max(self.score(other), 0) + GAIN * self.chance


def _descend(grids: Sequence[int], score: Score, floor: float) -> Window:
    """Down the ladder until a smaller window loses. One that scores under `floor` is no guide."""
    best = EVERYTHING
    for grid in grids:
        guided = score(best) > floor
        if guided and best != EVERYTHING and grid >= SMALL:  # near the centre of the best so far
            centre = (np.array(best[1:]) + CELLS / 2) / best[0] * grid - CELLS / 2
            top, left = np.clip(centre.round(), 0, grid - CELLS).astype(int).tolist()
            window = grid, top, left
        else:
            window = max(_everywhere(grid), key=score)
        if score(window) > floor:
            window = _climb(window, score)
        if score(window) > max(score(best), 0):
            best = window
        elif guided:
            break
    central = best[0], (best[0] - CELLS) // 2, (best[0] - CELLS) // 2
    return best if score(best) > OVER_CENTRAL * score(central) else central


def _apart(other: Window, window: Window) -> bool:
    """Whether the other's centre lies beyond this window's own edge."""
    a, b = ((np.array(own[1:]) + CELLS / 2) / own[0] for own in (other, window))
    return bool(np.abs(a - b).max() > CELLS / 2 / window[0] + 1e-9)


def _everywhere(grid: int) -> list[Window]:
    """Windows that cover the image, in steps of at most 4 cells."""
    last = grid - CELLS
    places = np.linspace(0, last, 1 + 2 * -(-last // 8)).round().astype(int).tolist()
    return [(grid, top, left) for top, left in product(places, places)]


def _climb(window: Window, score: Score) -> Window:
    """Move it cell by cell, for as long as that gains."""
    grid, top, left = window
    steps = ((top + y, left + x) for y, x in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)))
    best = max(((grid, *at) for at in steps if 0 <= min(at) <= max(at) <= grid - CELLS), key=score)
    return window if best == window else _climb(best, score)
