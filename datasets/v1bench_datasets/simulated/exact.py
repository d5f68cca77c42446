"""Arithmetic that gives the same bits everywhere; see the package's docstring."""

import numpy as np

from benchmark_core import InputError


def generator(seed: int, stream: int) -> np.random.RandomState:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    return np.random.RandomState([int(seed), stream])


def uniform(rng: np.random.RandomState, low: float, high: float, *shape: int) -> np.ndarray:
    # rng.uniform does this in C, where a compiler may fuse the product and the sum.
    return low + (high - low) * rng.random_sample(shape)


def wave(turns: np.ndarray) -> np.ndarray:
    """sin(2 pi turns) to within 0.06, from two parabolas."""
    t = turns - np.rint(turns)
    return t * (8 - 16 * np.abs(t))


def direction(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector at about that angle."""
    x, y = wave(turns + 0.25), wave(turns)
    length = np.sqrt(x * x + y * y)
    return x / length, y / length


def frame(side: int, centre: np.ndarray, turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's coordinates along and across n rotated axes, as two (n, side, side) arrays.

    `centre` is (2, n), in pixels from the middle of the image.
    """
    x, y = (np.arange(side) - (side - 1) / 2 - centre[..., None]).astype(np.float32)
    x, y = x[:, None, :], y[:, :, None]
    cos, sin = (part[:, None, None].astype(np.float32) for part in direction(turns))
    return x * cos + y * sin, y * cos - x * sin


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance over axis 0, of values below 1000 taken to the nearest 1/1024."""
    whole = np.rint(values * 1024.0)
    mean = whole.sum(axis=0) / len(whole)
    square = (whole * whole).sum(axis=0) / len(whole)
    return mean / 1024, (square - mean * mean) / 1024**2
