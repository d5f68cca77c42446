"""A local population of Poisson neurons of four kinds. No model plugin shares this code.

A subunit is a pair of oriented waves in an elliptical window, with outputs (e, o). The drives are

    simple       e cos(phase) + o sin(phase)
    complex      sqrt(e^2 + o^2)
    normalised   [simple]+ / (c + mean(c) / 4), where c is the contrast in a window twice as wide
    conjunction  sqrt(complex_1 * complex_2), of two subunits that differ in place and orientation

and rate = gain * (baseline + [z - threshold]+), where z is the z-scored drive.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from v1bench_datasets.simulated.exact import direction, frame, moments, uniform, wave


@dataclass(frozen=True)
class Population:
    """`counts` gives the neurons of each kind. Lengths are in pixels, and pairs are ranges.

    `scatter` bounds a receptive field's distance from the image's middle, on each axis.
    `signal` is the stimulus-driven share of a neuron's single-trial variance.
    """

    counts: Mapping[str, int]
    wavelength: tuple[float, float]
    scatter: float
    signal: tuple[float, float]

    @property
    def units(self) -> list[str]:
        return [f"{kind}-{i}" for kind, count in self.counts.items() for i in range(count)]


def _window(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """[1 - u^2 - v^2]+^2, as (n, pixel)."""
    inside = np.maximum(1 - u * u - v * v, 0).reshape(len(u), -1)
    return inside * inside


def _filter(pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(stimulus, n): integer pixels against (n, pixel) weights, scaled to sum(|w|) = 1."""
    whole = np.rint(weights * 255).astype(np.float64)
    return pixels @ whole.T / np.abs(whole).sum(axis=1)


def _subunits(
    rng: np.random.RandomState, pixels: np.ndarray, side: int, centre: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The even and odd outputs, each (stimulus, n), of subunits with wavelengths `size`."""
    n = len(size)
    u, v = frame(side, centre, uniform(rng, 0, 1, n))
    wavelength, width, length = np.stack(
        [size, size * uniform(rng, 0.6, 1.1, n), size * uniform(rng, 0.7, 1.4, n)]
    ).astype(np.float32)[..., None, None]
    window = _window(u / width, v / length)
    turns = (u / wavelength).reshape(n, -1)
    return _filter(pixels, window * wave(turns + 0.25)), _filter(pixels, window * wave(turns))


def _drives(
    rng: np.random.RandomState, pixels: np.ndarray, side: int, kind: str, population: Population
) -> np.ndarray:
    """(stimulus, neuron) for the neurons of one kind."""
    n = population.counts[kind]
    centre = uniform(rng, -population.scatter, population.scatter, 2, n)
    size = uniform(rng, *population.wavelength, n)

    def energy(place: np.ndarray) -> np.ndarray:
        even, odd = _subunits(rng, pixels, side, place, size)
        return np.sqrt(even * even + odd * odd)

    if kind == "complex":
        return energy(centre)
    if kind == "conjunction":
        offset = 0.4 * size * np.stack(direction(uniform(rng, 0, 1, n)))
        return np.sqrt(energy(centre + offset) * energy(centre - offset))
    even, odd = _subunits(rng, pixels, side, centre, size)
    cos, sin = direction(uniform(rng, 0, 1, n))
    linear = even * cos + odd * sin
    if kind == "simple":
        return linear
    radius = 2 * size.astype(np.float32)[:, None, None]
    u, v = frame(side, centre, np.zeros(n))
    contrast = _filter(np.abs(pixels), _window(u / radius, v / radius))
    return np.maximum(linear, 0) / (contrast + moments(contrast)[0] / 4)


def true_rates(
    rng: np.random.RandomState, images: np.ndarray, population: Population
) -> np.ndarray:
    """(stimulus, neuron) expected spike counts, for square uint8 `images`."""
    pixels = images.reshape(len(images), -1).astype(np.float64)
    pixels -= np.rint(pixels.sum(axis=1, keepdims=True) / pixels.shape[1])  # Light adaptation.
    drive = np.hstack(
        [_drives(rng, pixels, images.shape[1], kind, population) for kind in population.counts]
    )
    n = drive.shape[1]
    mean, variance = moments(drive)
    z = (drive - mean) / np.sqrt(variance)
    tuning = uniform(rng, 0.1, 0.5, n) + np.maximum(z - uniform(rng, -0.7, 0.3, n), 0)

    # Poisson noise has variance gain * mean and the signal gain^2 * variance: solve for the gain.
    # The smaller of two draws makes unreliable neurons the commoner, as in recordings.
    signal = uniform(rng, *population.signal, 2, n).min(axis=0)
    mean, variance = moments(tuning)
    gain = signal / (1 - signal) * mean / variance
    return np.ceil(gain * tuning * 1024) / 1024


def spikes(rng: np.random.RandomState, rates: np.ndarray, repeats: int) -> np.ndarray:
    """(repeat, stimulus, neuron) counts."""
    return rng.poisson(rates, (repeats, *rates.shape)).astype(np.float32)
