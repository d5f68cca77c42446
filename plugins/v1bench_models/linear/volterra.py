"""The second-order Volterra model, y = k0 + k1.x + x'K2 x.

Ridge on all pixels and all their products is kernel ridge with (1 + x.x' / d)^2, for d pixels.
"""

import math
from typing import Self

import numpy as np

from benchmark_core import EncodingModel, Input, kernel_ridge
from v1bench_models.common.arguments import flag, whole
from v1bench_models.common.estimation import luminance_excess, rows, spread


class Volterra(EncodingModel):
    """Ridge regression of each unit on the pixels and on every product of two pixels.

    `balance` scales the images' mean luminance down where it would swamp their pattern.

    `fit` takes grey images, (image, size, size), and responses, (image, unit). `predict` gives
    (image, unit).
    """

    thread_safe = True

    def __init__(self, size: int = 31, balance: bool = True) -> None:
        self.input = Input(size=whole("size", size, 2, 256))
        self.balance = flag("balance", balance)

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        self.excess_ = luminance_excess(images) if self.balance else 0.0
        pixels = self._pixels(images)
        self.mean_ = pixels.mean(0)
        self.sd_ = spread(pixels - self.mean_, None)
        self.training_ = (pixels - self.mean_) / self.sd_
        self.ridge_ = kernel_ridge(self._kernel(images), responses, groups)
        return self

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        return 32 * stimuli * (stimuli + math.prod(shape) + units)

    def predict(self, images: np.ndarray) -> np.ndarray:
        return self.ridge_.predict(self._kernel(images))

    def _pixels(self, images: np.ndarray) -> np.ndarray:
        pixels = rows(images)
        return pixels - self.excess_ * pixels.mean(1, keepdims=True)

    def _kernel(self, images: np.ndarray) -> np.ndarray:
        x = (self._pixels(images) - self.mean_) / self.sd_
        return (1 + x @ self.training_.T / x.shape[1]) ** 2
