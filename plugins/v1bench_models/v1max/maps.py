"""v1max's fixed front end: pixels, Gabor energy and AlexNet's layers, as maps of one image."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmark_core import Input, present
from v1bench_models.alexnet.torchvision_net import alexnet

SIZE, SMALL = 224, 127
# For each input size, AlexNet's layers and the side that each is averaged down to.
ALEXNET = {SMALL: {"pool1": 15, "conv2": 7, "conv3": 7}, SIZE: {"conv3": 7, "conv5": 7}}
GABOR_SIZE, GABOR_SIDE, ORIENTATIONS, WAVELENGTH, RADIUS = 128, 16, 8, 4.0, 5
PIXEL_SIDE = 32
# Each map's (y, x, channel), in the order that `FrontEnd` gives them.
SHAPES = (
    *((32, 32, 1), (16, 16, 16), (16, 16, 16), (16, 16, 32)),
    *((15, 15, 64), (7, 7, 192), (7, 7, 1152), (7, 7, 384), (7, 7, 256)),
)
SEMISATURATION = 0.02
BLUR, FOVEA, CONTOUR_SHARE = 0.07, 0.35, 0.25  # the first two are SDs, in image widths


def gabors() -> Tensor:
    """Even, then odd filters without a response to flat grey: (2 x orientation, 1, y, x)."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1] / WAVELENGTH
    theta = np.arange(ORIENTATIONS)[:, None, None] * np.pi / ORIENTATIONS
    envelope = np.exp(-(x**2 + y**2) / (2 * 0.5**2))
    envelope /= envelope.sum()
    waves = envelope * np.exp(2j * np.pi * (x * np.cos(theta) + y * np.sin(theta)))
    waves -= envelope * waves.sum(axis=(1, 2), keepdims=True)
    return torch.tensor(np.concatenate([waves.real, waves.imag])[:, None], dtype=torch.float32)


def root(x: Tensor, floor: float) -> Tensor:
    """A square root with a finite slope at 0, where a plain one would magnify rounding."""
    return (x + floor).sqrt_().sub_(floor**0.5)


def normalised(energy: Tensor) -> Tensor:
    """Divided by the mean over all channels and the 3 x 3 positions around."""
    pool = F.avg_pool2d(energy.mean(dim=1, keepdim=True), 3, 1, 1, count_include_pad=False)
    return energy / (pool + SEMISATURATION)


def _unit(rows: Tensor) -> Tensor:
    return F.normalize(rows - rows.mean(dim=1, keepdim=True), eps=1e-2)


class FrontEnd:
    """Maps RGB images of `SIZE` pixels to named maps, each (image, channel, y, x)."""

    def __init__(self, weights: str | Path | None = None) -> None:
        self.networks = {size: alexnet(size, weights) for size in ALEXNET}
        self.filters = gabors()

    def __call__(self, images: np.ndarray) -> dict[str, Tensor]:
        grey = present(images, Input(GABOR_SIZE))
        fine, coarse = self._energies(grey, (0, 1)), self._energies(grey, (2, 3))
        maps = {
            "pixels": torch.from_numpy(present(grey, Input(PIXEL_SIDE)))[:, None],
            "fine": fine,
            "coarse": coarse,
            "normalised": torch.cat([normalised(fine.square()), normalised(coarse.square())], 1),
        }
        shown = {SIZE: images, SMALL: present(images, self.networks[SMALL].input)}
        for size, sides in ALEXNET.items():
            for layer, values in self._learned(shown[size], sides).items():
                maps[f"{layer}@{size}"] = values
        # AlexNet learned upright scenes. Turned views, turned back, add the tunings it lacks.
        name, conv3 = f"conv3@{SMALL}", {"conv3": ALEXNET[SMALL]["conv3"]}
        transposed = self._learned(shown[SMALL].swapaxes(1, 2), conv3)["conv3"].transpose(2, 3)
        inverted = self._learned(shown[SMALL][:, ::-1, ::-1], conv3)["conv3"].flip(2, 3)
        maps[name] = torch.cat([maps[name], transposed, inverted], dim=1)
        return maps

    def fixed(self, images: np.ndarray) -> Tensor:
        """(image, feature), whose correlations are a weighted mean of those of two parts.

        They are AlexNet's pool2, and a map of where the fine contours are, stressed at the centre.
        """
        network = self.networks[SMALL]
        pool2 = network.features(present(images, network.input), ["pool2"])["pool2"]
        energy = self._energies(present(images, Input(GABOR_SIZE)), (0, 1)).square().mean(dim=1)
        typical = energy.square().mean(dim=(1, 2), keepdim=True).sqrt()
        contours = energy / (energy + 0.3 * typical + 1e-4)
        place = (torch.arange(GABOR_SIDE) + 0.5) / GABOR_SIDE - 0.5
        blur = torch.softmax(-((place[:, None] - place) ** 2) / (2 * BLUR**2), dim=1)
        blur *= torch.exp(-(place[:, None] ** 2) / (2 * FOVEA**2))
        parts = [(pool2, 1 - CONTOUR_SHARE), (blur @ contours @ blur.T, CONTOUR_SHARE)]
        return torch.cat([share**0.5 * _unit(part.flatten(1)) for part, share in parts], dim=1)

    def _learned(self, images: np.ndarray, sides: dict[str, int]) -> dict[str, Tensor]:
        layers = self.networks[images.shape[1]].features(images, list(sides))
        return {k: F.adaptive_avg_pool2d(root(v, 1e-2), sides[k]) for k, v in layers.items()}

    def _energies(self, grey: np.ndarray, octaves: tuple[int, ...]) -> Tensor:
        scaled = (present(grey, Input(GABOR_SIZE >> octave)) for octave in octaves)
        return torch.cat([self._energy(images) for images in scaled], dim=1)

    def _energy(self, grey: np.ndarray) -> Tensor:
        """The root of each quadrature pair's amplitude."""
        padded = F.pad(torch.from_numpy(grey)[:, None] - 0.5, [RADIUS] * 4, mode="replicate")
        stride = 2 if grey.shape[1] > 2 * GABOR_SIDE else 1
        even, odd = F.conv2d(padded, self.filters, stride=stride).square_().chunk(2, dim=1)
        return F.adaptive_avg_pool2d(root((even + odd).sqrt_(), 1e-3), GABOR_SIDE)
