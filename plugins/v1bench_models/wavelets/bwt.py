"""The Berkeley wavelet transform (Willmore et al. 2008): orthonormal, on images of side 3^n."""

from collections.abc import Sequence

import numpy as np

from benchmark_core import FeatureModel, Input
from v1bench_models.common.arguments import one_of
from v1bench_models.common.estimation import contrast, without_rounding
from v1bench_models.wavelets.early_stopping import EarlyStopped, with_readout

SIZES = (3, 9, 27, 81, 243)

# Orientations 0 (vertical bars), 45, 90 and 135 degrees.
ODD = [
    [[-1, 0, 1], [-1, 0, 1], [-1, 0, 1]],
    [[-1, 1, 0], [1, 0, -1], [0, -1, 1]],
    [[-1, -1, -1], [0, 0, 0], [1, 1, 1]],
    [[0, -1, 1], [1, 0, -1], [-1, 1, 0]],
]
EVEN = [
    [[-1, 2, -1], [-1, 2, -1], [-1, 2, -1]],
    [[-1, -1, 2], [-1, 2, -1], [2, -1, -1]],
    [[-1, -1, -1], [2, 2, 2], [-1, -1, -1]],
    [[2, -1, -1], [-1, 2, -1], [-1, -1, 2]],
]
MOTHERS = np.stack([np.array(ODD) / np.sqrt(6), np.array(EVEN) / np.sqrt(18)])


def berkeley_transform(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (image, phase, orientation, place) and the constant term (image,).

    The phases are odd and even. Places run over the finest level's blocks first, row by row.
    """
    levels = []
    while (side := images.shape[1] // 3) > 0:
        blocks = images.reshape(-1, side, 3, side, 3).swapaxes(2, 3).reshape(-1, side**2, 9)
        levels.append(MOTHERS.reshape(8, 9) @ blocks.swapaxes(1, 2))
        images = blocks.sum(2).reshape(-1, side, side) / 3
    return np.concatenate(levels, axis=2).reshape(len(images), 2, 4, -1), images[:, 0, 0]


class BerkeleyWavelets(FeatureModel):
    """Simple cells are [c]+ and [-c]+ of each coefficient; complex cells are odd^2 + even^2."""

    thread_safe = True
    standardize = True

    def __init__(self, size: int = 27, cells: str = "simple") -> None:
        one_of("bwt's size, a power of 3,", size, SIZES)
        one_of("cells", cells, ("simple", "complex", "both"))
        self.input = Input(size=size)
        self.cells = cells

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        coefficients, _ = berkeley_transform(contrast(images))
        simple = without_rounding(np.concatenate([coefficients, -coefficients], axis=1))
        energy = np.square(simple).sum(1, keepdims=True)
        parts = {"simple": [simple], "complex": [energy], "both": [simple, energy]}[self.cells]
        return {"features": np.concatenate(parts, axis=1).reshape(len(images), -1)}


def bwt(
    size: int = 27, cells: str = "simple", fit: str = "ridge", bootstraps: int = 100, seed: int = 0
) -> FeatureModel | EarlyStopped:
    """The Berkeley wavelet transform of grey images, (image, size, size), as (image, feature).

    `size` is a power of 3. `cells` is "simple" (rectified coefficients), "complex" (their energy)
    or "both".

    `fit` is "ridge", the usual readout, or "early-stopping": Kay et al.'s gradient descent,
    averaged over `bootstraps` resamples drawn from `seed`.
    """
    return with_readout(BerkeleyWavelets(size, cells), fit, bootstraps, seed)
