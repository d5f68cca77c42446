"""A 3 x 3 or 5 x 5 convolution with a third of the multiplications, by Winograd's method.

Along one axis, the correlation of a tile d with a kernel g is A [(G g) * (B d)]. G and A' evaluate
polynomials at a few points, and B' interpolates. The sum over input channels is then one matrix
product for each point, where a plain convolution has one for each output and tap.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional as F

POINTS = (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)  # and infinity; more would lose float32's digits


def _evaluation(points: int, degrees: int) -> np.ndarray:
    """(point, coefficient). The last point is infinity, where only the top coefficient counts."""
    return np.vstack([np.vander(POINTS[: points - 1], degrees, True), np.eye(degrees)[-1]])


def winograd_gains(x: Tensor) -> bool:
    """With AVX-512, torch's plain convolution can be twice as fast as its matrix product."""
    return x.is_cpu and x.shape[2] == x.shape[3] and get_cpu_capability() != "AVX512"


@cache
@torch.inference_mode(False)  # or they could never serve a gradient
def _transforms(points: int, taps: int) -> list[Tensor]:
    """G, B and A for a square tile of so many points a side."""
    interpolation = np.linalg.inv(_evaluation(points, points))
    along = _evaluation(points, taps), interpolation.T, _evaluation(points, points + 1 - taps).T
    return [torch.tensor(np.kron(own, own), dtype=torch.float32) for own in along]


class Winograd:
    """`conv2d(x, weight, bias, padding="same")` for square maps, with channels last in memory."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight, self.bias, self._kernels = weight, bias, dict[int, Tensor]()

    def __call__(self, x: Tensor) -> Tensor:
        images, channels, side, _ = x.shape
        taps = self.weight.shape[-1]
        steps = range(1, len(POINTS) + 3 - taps)
        step = min(steps, key=lambda step: -(-side // step) * (step + taps - 1))
        points, tiles = step + taps - 1, -(-side // step)
        G, B, A = _transforms(points, taps)
        if points not in self._kernels:  # (point, in, out)
            with torch.inference_mode(False):
                taps_first = self.weight.flatten(2).permute(2, 1, 0)
                self._kernels[points] = torch.tensordot(G, taps_first, 1)

        margins = taps // 2, tiles * step - side + taps // 2
        d = F.pad(x.permute(0, 2, 3, 1), (0, 0, *margins, *margins))
        d = d.unfold(1, points, step).unfold(2, points, step).permute(4, 5, 0, 1, 2, 3)
        products = (B @ d.reshape(len(B), -1)).view(len(B), -1, channels) @ self._kernels[points]
        y = (A @ products.flatten(1)).view(step, step, images, tiles, tiles, -1)
        y = y.permute(2, 3, 0, 4, 1, 5).reshape(images, tiles * step, tiles * step, -1)
        return (y[:, :side, :side] + self.bias).permute(0, 3, 1, 2)
