"""A chain of AlexNet's kinds of stage, run forwards for features and backwards for pictures.

Each stage maps (image, channel, y, x) upwards when called, `down` is its step in Zeiler and
Fergus's deconvnet, and `side` gives its output's side for an input's, below 1 if it has none.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_input

from benchmark_core import FeatureModel, Input, InputError, Unavailable
from v1bench_models.common.winograd import Winograd, winograd_gains

DENSE_SIDE = 6  # the side of the map that fc6 reads


class Conv:
    """[W * x + b]+"""

    def __init__(
        self, weight: Tensor, bias: Tensor, stride: int = 1, padding: int = 0, groups: int = 1
    ) -> None:
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias, self.stride, self.padding, self.groups = bias, stride, padding, groups
        same_side = (stride, groups, weight.shape[-1]) == (1, 1, 2 * padding + 1)
        self.winograd = Winograd(weight, bias) if same_side else None

    def __call__(self, x: Tensor) -> Tensor:
        if self.winograd and winograd_gains(x):
            return self.winograd(x).relu_()
        y = F.conv2d(x, self.weight, self.bias, self.stride, self.padding, groups=self.groups)
        return y.relu_()

    def down(self, signal: Tensor, x: Tensor) -> Tensor:
        return conv2d_input(
            x.shape, self.weight, signal.relu(), self.stride, self.padding, groups=self.groups
        )

    def side(self, n: int) -> int:
        return (n + 2 * self.padding - self.weight.shape[-1]) // self.stride + 1


@dataclass(frozen=True)
class Pool:
    """The maximum over 3 x 3 windows, 2 apart. With `ceil`, the last one may overhang."""

    ceil: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 3, 2, ceil_mode=self.ceil)

    def down(self, signal: Tensor, x: Tensor) -> Tensor:
        _, switches = F.max_pool2d(x, 3, 2, ceil_mode=self.ceil, return_indices=True)
        # Windows overlap, so values that return to one place add up.
        below = x.new_zeros(x.shape).flatten(2)
        return below.scatter_add_(2, switches.flatten(2), signal.flatten(2)).view(x.shape)

    def side(self, n: int) -> int:
        return (n - 3 + self.ceil) // 2 + 1 if n >= 3 else 0


class Norm:
    """Caffe's LRN: a_i / (1 + 1e-4 / 5 * sum of a_j^2 over the 5 channels around i)^0.75"""

    def __call__(self, x: Tensor) -> Tensor:
        squares = x.square()
        total = squares.clone()
        for shift in (1, 2):
            total[:, shift:] += squares[:, :-shift]
            total[:, :-shift] += squares[:, shift:]
        inverse_root = total.mul_(1e-4 / 5).add_(1).rsqrt_()
        return inverse_root.sqrt().mul_(inverse_root).mul_(x)

    def down(self, signal: Tensor, x: Tensor) -> Tensor:
        return signal

    def side(self, n: int) -> int:
        return n


@dataclass(frozen=True)
class Dense:
    """[W x + b]+, a map first being averaged to 6 x 6 as torchvision does."""

    weight: Tensor
    bias: Tensor

    def _flatten(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, DENSE_SIDE).flatten(1) if x.ndim == 4 else x

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(self._flatten(x), self.weight, self.bias).relu_()

    def down(self, signal: Tensor, x: Tensor) -> Tensor:
        return torch.autograd.functional.vjp(self._flatten, x, signal.relu() @ self.weight)[1]

    def side(self, n: int) -> int:
        return 1


Stage = Conv | Pool | Norm | Dense


def parameters(
    tensors: Mapping[str, Tensor], name: str, shape: Sequence[int], source: object, device: str
) -> tuple[Tensor, Tensor]:
    """`name`.weight and `name`.bias from the file `source`, checked against the architecture."""
    pair = []
    for key, expected in ((f"{name}.weight", tuple(shape)), (f"{name}.bias", (shape[0],))):
        tensor = tensors.get(key)
        if not isinstance(tensor, Tensor) or tensor.shape != expected:
            found = f"shape {tuple(tensor.shape)}" if isinstance(tensor, Tensor) else "none"
            raise InputError(
                f"{source} is not this network's weights: {key} should have shape {expected}, "
                f"found {found}. Name another file, or fetch the published one."
            )
        pair.append(tensor.to(device, torch.float32))
    return pair[0], pair[1]


def random_parameters(shape: Sequence[int], device: str) -> tuple[Tensor, Tensor]:
    """A weight of this shape and its bias, as torch starts a convolution or a dense layer."""
    layer = nn.Linear(math.prod(shape[1:]), shape[0]).requires_grad_(False)
    return layer.weight.view(*shape).to(device), layer.bias.data.to(device)


class ConvNet(FeatureModel):
    """`stages` maps each layer, in order, to its stage or to the reason that there is none.

    The network's input is (image - mean) / std, per RGB channel.
    """

    batch_size, thread_safe = 16, True

    def __init__(
        self,
        stages: Mapping[str, Stage | str],
        size: int,
        mean: Sequence[float],
        std: Sequence[float],
        device: str,
    ) -> None:
        self.input = Input(size=size, color=True)
        self.layers = tuple(stages)
        self.mean, self.std = (torch.tensor(v, device=device) for v in (mean, std))
        self.stages: dict[str, Stage] = {}
        unavailable = {}
        side = size
        for name, stage in stages.items():
            if isinstance(stage, str):
                unavailable[name] = stage
            elif side < 1 or (side := stage.side(side)) < 1:
                unavailable[name] = f"size={size} is too small for {name}: choose a larger size."
            else:
                self.stages[name] = stage
        self.unavailable = unavailable

    def _forward(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, Tensor]:
        """The input and every layer up to the deepest of `layers`."""
        for name in layers:
            if name in self.unavailable:
                raise Unavailable(self.unavailable[name])
            if name not in self.stages:
                raise InputError(f"Unknown layer {name!r}. Known: {', '.join(self.layers)}.")
        x = torch.tensor(np.ascontiguousarray(images), dtype=torch.float32, device=self.mean.device)
        # Whole rows at a time: an innermost loop over three colours would not vectorise.
        width = x.shape[2]
        x.flatten(2).sub_(self.mean.repeat(width)).div_(self.std.repeat(width))
        x = x.permute(0, 3, 1, 2)
        outputs = {"input": x}
        for name, stage in self.stages.items():
            if outputs.keys() >= set(layers):
                break
            x = outputs[name] = stage(x)
        return outputs

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, Tensor]:
        outputs = self._forward(images, layers)
        return {name: outputs[name] for name in layers}

    def deconvolve(self, image: np.ndarray, layer: str, index: Sequence[int]) -> np.ndarray:
        """What in `image` drives one unit: signed, (y, x, rgb), and zero if the unit is silent.

        `image` is (y, x, rgb), as `input` asks. `index` is (channel, y, x), or (unit,) for fc.
        """
        expected = (self.input.size, self.input.size, 3)
        if image.shape != expected:
            raise InputError(f"The image must have shape {expected}, not {image.shape}.")
        *inputs, top = self._forward(image[None], [layer]).values()
        shape = tuple(top.shape[1:])
        if len(index) != len(shape) or not all(
            0 <= i < n for i, n in zip(index, shape, strict=True)
        ):
            raise InputError(f"{layer} has shape {shape}, so it has no unit {tuple(index)}.")
        signal = torch.zeros_like(top)
        signal[0, *index] = top[0, *index]
        for stage, x in reversed(list(zip(self.stages.values(), inputs, strict=False))):
            signal = stage.down(signal, x)
        return signal[0].permute(1, 2, 0).cpu().numpy()
