"""The Gabor wavelet pyramid of Kay et al. (2008): sqrt(p_0^2 + p_90^2) of each quadrature pair."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from benchmark_core import FeatureModel, Input
from v1bench_models.common.arguments import whole
from v1bench_models.common.estimation import contrast, rows, without_rounding
from v1bench_models.wavelets.early_stopping import EarlyStopped, with_readout

ORIENTATIONS = 8
ENVELOPE_SD = 3 * np.sqrt(2 * np.log(2)) / (2 * np.pi)  # wavelengths, for a one-octave bandwidth
ENVELOPE_CUT = 0.01
MAX_FREQUENCY = 32  # cycles per image
MIN_WAVELENGTH = 4  # pixels


def gabor_level(size: int, frequency: int) -> tuple[np.ndarray, np.ndarray]:
    """The wavelets of one frequency, each stored on just the window that it covers.

    Returns flat pixel indices (centre, window) and wavelets (centre, phase x orientation, window).
    """
    wavelength = size / frequency
    radius = ENVELOPE_SD * wavelength * np.sqrt(-2 * np.log(ENVELOPE_CUT))
    width = min(size, int(2 * radius) + 1)
    centres = (np.arange(frequency) + 0.5) * wavelength - 0.5
    starts = np.clip(np.ceil(centres - radius), 0, size - width).astype(int)
    window = starts[:, None] + np.arange(width)  # (centre, offset), along either axis
    offset = (window - centres[:, None]) / wavelength

    def on_grid(values: np.ndarray) -> list[np.ndarray]:
        pair = np.broadcast_arrays(values[:, None, :, None], values[None, :, None, :])
        return [axis.reshape(frequency**2, 1, width**2) for axis in pair]

    (row, column), (dy, dx) = on_grid(window), on_grid(offset)
    envelope = np.exp(-(dy**2 + dx**2) / (2 * ENVELOPE_SD**2))
    support = envelope >= ENVELOPE_CUT
    theta = np.arange(ORIENTATIONS)[:, None] * np.pi / ORIENTATIONS
    phase = 2 * np.pi * (dx * np.cos(theta) + dy * np.sin(theta))
    wavelets = np.concatenate([np.cos(phase), np.sin(phase)], axis=1) * (envelope * support)
    wavelets -= support * (wavelets.sum(2, keepdims=True) / support.sum(2, keepdims=True))
    wavelets /= np.linalg.norm(wavelets, axis=2, keepdims=True)
    return (row * size + column)[:, 0], wavelets


class GaborPyramid(FeatureModel):
    """Features in the order frequency, row, column, orientation; then the luminance feature."""

    thread_safe = True
    standardize = True

    def __init__(self, size: int = 64) -> None:
        self.size = whole("size", size, MIN_WAVELENGTH, 256)
        self.input = Input(size=self.size)

    @cached_property
    def levels(self) -> list[tuple[np.ndarray, np.ndarray]]:
        octaves = min(MAX_FREQUENCY, self.size // MIN_WAVELENGTH).bit_length()
        return [gabor_level(self.size, 2**octave) for octave in range(octaves)]

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        pixels = np.ascontiguousarray(rows(contrast(images)).T)
        energies = []
        for window, wavelets in self.levels:
            even, odd = np.split(wavelets @ pixels[window], 2, axis=1)
            energies.append(np.sqrt(even**2 + odd**2).reshape(-1, len(images)))
        luminance = np.sqrt(2) * np.abs(pixels.sum(0)) / self.size
        return {"features": without_rounding(np.vstack([*energies, luminance]).T)}


def kay_wavelet(
    size: int = 64, fit: str = "ridge", bootstraps: int = 100, seed: int = 0
) -> FeatureModel | EarlyStopped:
    """Contrast energy at each scale, position and orientation of a pyramid of Gabor filters.

    Grey images, (image, size, size), give (image, feature): 2,729 features at the default size.

    `fit` is "ridge", the usual readout, or "early-stopping": Kay et al.'s gradient descent,
    averaged over `bootstraps` resamples drawn from `seed`.
    """
    return with_readout(GaborPyramid(size), fit, bootstraps, seed)
