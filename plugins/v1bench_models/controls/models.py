"""What any model of cortex should beat."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from benchmark_core import FeatureModel, Input
from v1bench_models.common.arguments import MAX_SEED, whole


class Pixels(FeatureModel):
    """The stimuli as they are, at their own size unless `size` is given.

    Images, (image, y, x[, rgb]), give (image, 1 or 3, y, x).
    """

    thread_safe = True

    def __init__(self, size: int | None = None) -> None:
        self.input = Input(size=size, color=None)

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        channels_first = images[:, None] if images.ndim == 3 else np.moveaxis(images, -1, 1)
        return {"features": channels_first}


class Noise(FeatureModel):
    """Standard normal features, (image, units), seeded by `seed` and a hash of each image.

    A random projection would keep the images' geometry. A hash keeps nothing but their identity.
    `size` resizes the images first.
    """

    def __init__(self, units: int = 1000, seed: int = 0, size: int | None = None) -> None:
        self.units = whole("units", units, 2, 1_000_000)
        self.seed = whole("seed", seed, 0, MAX_SEED)
        self.input = Input(size=size, color=None)

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        return {"features": np.stack([self._draw(image) for image in images])}

    def _draw(self, image: np.ndarray) -> np.ndarray:
        digest = int.from_bytes(sha256(image.tobytes()).digest())
        return np.random.default_rng([self.seed, digest]).standard_normal(self.units, np.float32)
