"""Simulated cells whose tuning is known, as functions from (image, y, x) to (image, unit)."""

import numpy as np

SIDE = 64
SHAPE = (SIDE, SIDE)
MIDDLE = ((SIDE - 1) / 2,) * 2


def gabor(orientation, wavelength, sd, centre=MIDDLE):
    """A quadrature pair as one complex filter, (y, x). `orientation` is that of its bars."""
    row, column = np.indices(SHAPE)
    up, right, angle = centre[0] - row, column - centre[1], np.radians(orientation)
    across_bars = up * np.cos(angle) - right * np.sin(angle)
    envelope = np.exp(-(up**2 + right**2) / (2 * sd**2))
    return envelope / envelope.sum() * np.exp(2j * np.pi * across_bars / wavelength)


def filtered(images, filters):
    weights = np.reshape(filters, (len(filters), -1)).T.astype(np.complex64)
    contrast = 2 * images.reshape(len(images), -1) - 1
    return contrast @ weights.real + 1j * (contrast @ weights.imag)


def simple_cells(filters):
    return lambda images: np.maximum(filtered(images, filters).real, 0)


def complex_cells(filters):
    return lambda images: np.abs(filtered(images, filters))


def normalised_cell(orientation, wavelength, sd, surround_sd, strength):
    """An energy cell, divided by 1 + strength x the contrast energy under a wider Gaussian."""
    cell = complex_cells([gabor(orientation, wavelength, sd)])
    pool = np.abs(gabor(0, 1, surround_sd)).reshape(-1, 1)

    def respond(images):
        energy = 2 * np.square(2 * images - 1).reshape(len(images), -1) @ pool
        return cell(images) ** 2 / (1 + strength * energy)

    return respond
