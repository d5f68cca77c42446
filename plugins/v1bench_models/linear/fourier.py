"""The phase-separated Fourier model (David et al. 2004): [Re F]+, [Im F]+, [-Re F]+, [-Im F]+."""

from collections.abc import Sequence

import numpy as np

from benchmark_core import FeatureModel, Input
from v1bench_models.common.arguments import flag, whole
from v1bench_models.common.estimation import contrast, rows, without_rounding


class Fourier(FeatureModel):
    """The Fourier transform F of the Hann-windowed image, split into four rectified phases.

    Grey images, (image, size, size), give (image, 2 size^2). With `power`, each frequency gives its
    squared amplitude instead, for about size^2 / 2 features.

    `center` takes every frequency but 0 about the image's own mean. Otherwise all are taken about
    mid-grey, and the window spreads the difference over the spectrum.
    """

    thread_safe = True
    standardize = True

    def __init__(self, size: int = 32, power: bool = False, center: bool = True) -> None:
        self.input = Input(size=whole("size", size, 4, 256))
        self.power = flag("power", power)
        self.center = flag("center", center)
        self.window = np.outer(np.hanning(size), np.hanning(size))
        leak = np.fft.fft2(self.window)
        self.leak = leak / leak[0, 0]
        self.leak[0, 0] = 0
        index = np.arange(size**2).reshape(size, size)
        mirrored = index[np.ix_(-np.arange(size), -np.arange(size))]
        # F(-k) is F(k)'s conjugate: keep one of each pair. Where k = -k, F is real.
        self.half_plane, self.complex = index[index <= mirrored], index[index < mirrored]

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        spectrum = np.fft.fft2(contrast(images) * self.window, norm="ortho")
        if self.center:
            spectrum -= spectrum[:, :1, :1] * self.leak
        real, imaginary = rows(spectrum.real), rows(spectrum.imag)
        if self.power:
            return {
                "features": without_rounding(np.hypot(real, imaginary)[:, self.half_plane]) ** 2
            }
        parts = np.hstack([real[:, self.half_plane], imaginary[:, self.complex]])
        return {"features": without_rounding(np.hstack([parts, -parts]))}
