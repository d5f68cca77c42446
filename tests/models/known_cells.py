"""Simulated neurons with known parameters. They share no code with the models."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from skimage import color, data, transform


@cache
def photographs():
    images = [data.camera(), data.astronaut(), data.coffee(), data.chelsea(), data.gravel()]
    grey = [color.rgb2gray(image) if image.ndim == 3 else image / 255 for image in images]
    return [transform.downscale_local_mean(image[:296], 2).astype(np.float32) for image in grey]


def patches(n, size, rng):
    """Natural images in [0, 1], (n, size, size)."""
    out = []
    for which in rng.integers(len(photographs()), size=n):
        photo = photographs()[which]
        y, x = (rng.integers(side - size) for side in photo.shape)
        out.append(np.rot90(photo[y : y + size, x : x + size], rng.integers(4)))
    return np.stack(out)


def gabor(size, theta, phase, wavelength=6.0, sd=2.5, centre=None):
    y, x = np.mgrid[:size, :size] - np.reshape(centre or [(size - 1) / 2] * 2, (2, 1, 1))
    carrier = np.cos(2 * np.pi * (x * np.cos(theta) + y * np.sin(theta)) / wavelength + phase)
    field = np.exp(-(x**2 + y**2) / (2 * sd**2)) * carrier
    return field / np.linalg.norm(field)


def difference_of_gaussians(size, row, column, v, w, a, b):
    y, x = np.mgrid[:size, :size]

    def g(variance):
        return np.exp(-((y - row) ** 2 + (x - column) ** 2) / (2 * variance)) / 2 / np.pi / variance

    return a * g(v) - b * g(v + w)


def mean_r(predicted, observed):
    return np.mean([np.corrcoef(p, o)[0, 1] for p, o in zip(predicted.T, observed.T, strict=True)])


def known_hsm(seed=0, n=1800, units=103, n_test=500):
    """Poisson counts from an HSM: single trials to train on, means of 10 repeats to test on."""
    rng = np.random.default_rng(seed)
    images = patches(n + n_test, 31, rng)
    low, high = [9, 9, 1.5, 3, 1, 0.85], [22, 22, 5, 12, 1, 1]
    fields = np.stack([difference_of_gaussians(31, *p) for p in rng.uniform(low, high, (9, 6))])

    def layer(inputs, cells, gain, threshold):
        weights = rng.normal(size=(inputs.shape[1], cells))
        drive = (inputs - inputs.mean(0)) @ weights
        return np.logaddexp(0, gain * drive / drive.std(0) - threshold)

    hidden = layer(np.einsum("nyx,lyx->nl", images, fields), units // 5, 3, 1)
    rates = layer(hidden, units, 1, 1)
    test = rng.poisson(rates[n:], (10, n_test, units)).mean(0)
    return SimpleNamespace(
        images=images[:n],
        responses=rng.poisson(rates[:n]).astype(float),
        test_images=images[n:],
        test_responses=test,
        true_r=mean_r(rates[n:], test),
    )
