"""Feature maps as a pyramid of smoothings, cut into cells that each have a Gram matrix.

Positions run from 0 to 1 across a map, whatever its number of samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.special import ndtr

from benchmark_core.scoring.ridge_path import chunks

MAX_CELLS = 7  # along each side of a level
GRAM_BYTES = 1 << 30  # cells are made fewer, down to MIN_CELLS, to keep their Gram matrices in this
MIN_CELLS = 3
CHUNK_VALUES = 1 << 21


@dataclass(frozen=True)
class Level:
    """Map number `source`, resampled by `down` (y, Y) and `across` (x, X)."""

    source: int
    octave: int
    down: np.ndarray
    across: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.down), len(self.across)

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """From (Y, X, image, channel) to (y, x, image, channel)."""
        return _resampled(maps, self.down, self.across)

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """Weights on this level as weights on the map."""
        return _resampled(values, self.down.T, self.across.T)


def _resampled(maps: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    if (len(down), len(across)) == maps.shape[:2]:
        return maps
    rows = (down @ maps.reshape(len(maps), -1)).reshape(len(down), maps.shape[1], -1)
    return (across @ rows).reshape(len(down), len(across), *maps.shape[2:])


def resampler(length: int, side: int) -> np.ndarray:
    """(side, length): Gaussian averages, half their spacing wide; the identity if none is due."""
    if side >= length:
        return np.eye(length, dtype=np.float32)
    distance = (_centres(side)[:, None] - _centres(length)) * side
    weights = np.exp(-2 * distance**2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def pyramid(source: int, height: int, width: int) -> list[Level]:
    """The map itself, then halved again and again down to 2 x 2."""
    levels, y, x = [], height, width
    while True:
        octave = round(np.log2(max(y, x)))
        levels.append(Level(source, octave, resampler(height, y), resampler(width, x)))
        if max(y, x) <= 2:
            return levels
        y, x = -(-y // 2), -(-x // 2)


@dataclass(frozen=True)
class Cell:
    """A rectangle of level number `level`. `spread` is the square of half its side."""

    level: int
    rows: slice
    columns: slice
    centre: tuple[float, float]
    spread: float
    area: float

    def of(self, level: np.ndarray) -> np.ndarray:
        """Its part of (y, x, image, channel), with the images first."""
        return level[self.rows, self.columns].transpose(2, 0, 1, 3)


def cut(
    levels: Sequence[Level], n: int, most: int, focus: Sequence[float] = (0.5, 0.5, 1.0)
) -> list[Cell]:
    """At most `most` x `most` cells a level, smallest about the `focus`: (y, x, width)."""
    while most > MIN_CELLS and _count(levels, most) * 2 * n * (n + 1) > GRAM_BYTES:
        most -= 1
    cells = []
    for number, level in enumerate(levels):
        height, width = level.shape
        spans = (_spans(level.shape[axis], most, focus[axis], focus[2]) for axis in (0, 1))
        for (top, bottom), (left, right) in product(*spans):
            centre = (top + bottom) / 2 / height, (left + right) / 2 / width
            area = (bottom - top) / height * (right - left) / width
            cells.append(
                Cell(number, slice(top, bottom), slice(left, right), centre, area / 4, area)
            )
    return cells


def gram_bytes(levels: Sequence[Level], n: int) -> int:
    """The most that the cells of these levels, or of some of them, take for `n` stimuli."""
    fewest, most = (_count(levels, cells) * 2 * n * (n + 1) for cells in (MIN_CELLS, MAX_CELLS))
    return max(fewest, min(most, GRAM_BYTES))


def cell_features(
    maps: Sequence[np.ndarray],
    means: Sequence[np.ndarray],
    levels: Sequence[Level],
    cells: Sequence[Cell],
) -> Iterator[np.ndarray]:
    """Each cell's features less their mean, (image, feature), from maps (image, channel, y, x)."""
    for source, (own, mean) in enumerate(zip(maps, means, strict=True)):
        own, mean = own.transpose(2, 3, 0, 1), mean[None].transpose(2, 3, 0, 1)
        mine = {k: level for k, level in enumerate(levels) if level.source == source}
        coarse = {
            k: np.empty((*level.shape, *own.shape[2:]), np.float32)
            for k, level in mine.items()
            if level.shape != own.shape[:2]
        }
        # The map itself is never copied whole, as it may be most of the memory.
        for images in chunks(own.shape[2] if coarse else 0, max(1, CHUNK_VALUES // mean.size)):
            centred = np.subtract(own[:, :, images], mean, dtype=np.float32, order="C")
            for k, values in coarse.items():
                values[:, :, images] = mine[k](centred)
        for cell in (cell for cell in cells if cell.level in mine):
            if cell.level in coarse:
                features = cell.of(coarse[cell.level])
            else:
                features = np.subtract(cell.of(own), cell.of(mean), dtype=np.float32, order="C")
            yield features.reshape(len(features), -1)


def _count(levels: Sequence[Level], most: int) -> int:
    return sum(min(level.shape[0], most) * min(level.shape[1], most) for level in levels)


def _spans(length: int, most: int, centre: float, width: float) -> list[tuple[int, int]]:
    """Runs of samples with about equal shares of a Gaussian on a uniform floor."""
    most = min(most, length)
    gaussian = np.diff(ndtr((np.arange(length + 1) / length - centre) / width))
    mass = 0.75 * gaussian / max(gaussian.sum(), 1e-9) + 0.25 / length
    edges = list(range(length + 1))
    while len(edges) > most + 1:
        shares = np.add.reduceat(mass, edges[:-1])
        del edges[1 + int(np.argmin((shares[:-1] + shares[1:]).round(9)))]
    return list(pairwise(edges))


def _centres(side: int) -> np.ndarray:
    return (np.arange(side) + 0.5) / side
