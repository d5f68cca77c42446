"""Sine gratings in a disc on mid-grey, and the values at which they are shown.

Lengths are in pixels, frequencies in cycles per pixel and angles in degrees. An orientation is that
of the bars, anticlockwise from horizontal, with the image's first row at the top.
"""

import numpy as np

GREY = 0.5
ORIENTATIONS = np.arange(12) * 15.0
PHASES = np.arange(8) * 45.0
MAX_FREQUENCY = 0.42  # nearer to 0.5, a grating beats against the pixels
MIN_DIAMETER = 3.0
FREQUENCY_STEP = 2 ** (1 / 2)  # with whole octaves, a unit between two would seem suppressed
DIAMETER_STEP = 2 ** (2 / 3)  # under 2, as half the neurons' surrounds are under twice their field


def frequencies(shape: tuple[int, int]) -> np.ndarray:
    """Rising from one cycle across an image of this (y, x) shape."""
    steps = int(np.log(MAX_FREQUENCY * max(shape)) / np.log(FREQUENCY_STEP))
    return FREQUENCY_STEP ** np.arange(max(steps, 0) + 1) / max(shape)


def diameters(shape: tuple[int, int]) -> np.ndarray:
    """Rising to the diagonal of an image of this (y, x) shape, which stands for the whole image."""
    diagonal = np.hypot(*shape)
    steps = int(np.log(diagonal / MIN_DIAMETER) / np.log(DIAMETER_STEP))
    return diagonal / DIAMETER_STEP ** np.arange(max(steps, 0), -1, -1)


def grating(
    shape: tuple[int, int],
    orientation: float,
    frequency: float,
    phase: float = 0.0,
    diameter: float = np.inf,
    centre: tuple[float, float] | None = None,
) -> np.ndarray:
    """One grating at full contrast: float32 in [0, 1], of `shape`, (y, x).

    `centre` is the disc's (row, column), by default the image's middle. At `phase` 0 a bright bar
    runs through it. A `diameter` of the image's diagonal, or more, fills the image.
    """
    row, column = (np.array(shape) - 1) / 2 if centre is None else centre
    y, x, angle = np.arange(shape[0]) - row, np.arange(shape[1]) - column, np.radians(orientation)
    down = np.exp(1j * (2 * np.pi * frequency * np.cos(angle) * y + np.radians(phase)))
    across = np.exp(2j * np.pi * frequency * np.sin(angle) * x)
    wave = np.outer(down.astype(np.complex64), across.astype(np.complex64)).real
    if diameter < np.hypot(*shape):
        radius = np.sqrt(np.add.outer(y**2, x**2, dtype=np.float32))
        wave = wave * np.clip(np.float32(diameter / 2 + 0.5) - radius, 0, 1)  # a one-pixel edge
    return np.clip(GREY + GREY * wave, 0, 1)
