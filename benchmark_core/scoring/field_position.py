"""Where units' receptive fields lie, found by changing part of an image of noise."""

from collections.abc import Sequence

import numpy as np

from benchmark_core.scoring.bootstrap import generator
from benchmark_core.scoring.tuning_probe import Respond, outputs_for

SAMPLES = 24  # images of noise
STRIPS = 16
BALANCE = 0.25  # a Gaussian field passes if its centre is within about one SD of the midline


def field_centres(respond: Respond, shape: tuple[int, int]) -> np.ndarray:
    """The (row, column) of each unit's field, to half a pixel: (unit, 2).

    `respond` maps grey images, (image, *shape), to (image, unit). Each centre is the centroid of
    the strips that matter at least half as much as any. A unit that nothing moves gets the middle.
    """
    centres = []
    for axis, position in enumerate(np.indices(shape)):
        strips = np.array_split(np.arange(shape[axis]), min(STRIPS, shape[axis]))
        effects = _effects(respond, [np.isin(position, strip) for strip in strips], SAMPLES // 2)
        weights = np.where(effects >= 0.5 * effects.max(axis=0), effects**2, 0)
        weights[:, ~weights.any(axis=0)] = [[len(strip)] for strip in strips]
        centres.append([strip.mean() for strip in strips] @ weights / weights.sum(axis=0))
    return np.round(2 * np.transpose(centres)) / 2


def covers_middle(respond: Respond, shape: tuple[int, int]) -> np.ndarray:
    """Whether each unit's field lies over the middle of the image, (unit,).

    It does if the top and the bottom half both matter to it, and the left and the right. That
    holds for a field of any size, and takes few images. The halves share the middle pixels.
    """
    y, x = (
        position - (side - 1) / 2 for position, side in zip(np.indices(shape), shape, strict=True)
    )
    effects = _effects(respond, [y < 1, y > -1, x < 1, x > -1], SAMPLES).reshape(2, 2, -1)
    return (effects.min(axis=1) > BALANCE * effects.max(axis=1)).all(axis=0)


def _effects(respond: Respond, parts: Sequence[np.ndarray], samples: int) -> np.ndarray:
    """The RMS change in each unit when a part, a (y, x) mask, gets other noise: (part, unit)."""
    noise = _noise(parts[0].shape, 2 * samples)
    total = np.zeros(1)
    for base, other in zip(noise[:samples], noise[samples:], strict=True):
        images = [base, *(np.where(part, other, base) for part in parts)]
        before, *after = outputs_for(respond, images)
        total = total + np.square(np.subtract(after, before))
    return np.sqrt(total / samples)


def _noise(shape: tuple[int, ...], count: int) -> np.ndarray:
    """Black and white blotches of every size, which drive fine and coarse fields alike."""
    white = generator("fields").standard_normal((count, *shape))
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequency[0, 0] = np.inf
    return (np.fft.irfft2(np.fft.rfft2(white) / frequency, shape) > 0).astype(np.float32)
