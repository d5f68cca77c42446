"""A convolutional core with a factorised readout (Klindt et al. 2017). See docs/models/cnn.md.

drive_u = sum over positions p and channels c of mask_up feature_uc core(image)_pc
rate_u = floor_u + softplus(2 drive_u + bias_u)
"""

from collections.abc import Iterator
from copy import deepcopy
from math import ceil
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark_core import EncodingModel, Input, InputError
from v1bench_models.common.arguments import MAX_SEED, whole
from v1bench_models.common.estimation import group_numbers, luminance_excess, spread
from v1bench_models.common.threads import one_thread

OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], dtype=np.float32)
SURROUND = 0.75  # the share of the local mean that is taken from each pixel
KERNELS = (5, 3, 3)
MASK_BLUR = 0.3  # an SD, where the image runs from -1 to 1
MEAN_ACTIVITY = 0.4  # roughly; without it, the feature weights would all fight the bias

RATE, MASK_RATE, WARM_UP = 0.01, 0.1, 20
KERNEL_DECAY, FEATURE_PENALTY, MASK_PENALTY = 0.5, 0.1, 0.001
ADAM_EPSILON = 1e-5  # large enough that a gradient made of rounding error moves nothing
INNER_FOLDS = 10
CHECKPOINTS = 8
EVIDENCE = 0.25  # tempers the likelihood in `stopping_weights`
CHUNK = 64


def centre_surround(images: np.ndarray) -> Tensor:
    """Luminance and any two colour opponents, less their local mean, (image, plane, y, x)."""
    pixels = np.asarray(images, dtype=np.float32) - 0.5
    planes = pixels[..., None] if pixels.ndim == 3 else np.einsum("...c,pc", pixels, OPPONENTS)
    x = torch.from_numpy(np.ascontiguousarray(planes)).permute(0, 3, 1, 2)
    return x - SURROUND * F.avg_pool2d(x, 5, 1, 2, count_include_pad=False)


class Layer(nn.Module):
    """A convolution and batch normalisation. torch's own Conv2d draws on the global generator."""

    def __init__(self, shape: tuple[int, ...], stride: int, rng: np.random.Generator) -> None:
        super().__init__()
        kernel = torch.tensor(rng.normal(0, 0.05, shape), dtype=torch.float32)
        self.kernel = nn.Parameter(kernel.contiguous(memory_format=torch.channels_last))
        self.norm, self.stride = nn.BatchNorm2d(shape[0], momentum=0.2), stride

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(F.conv2d(x, self.kernel, None, self.stride, self.kernel.shape[-1] // 2))


class Network(nn.Module):
    """Maps x, (image, plane, y, x), to z-scored responses that lie above `floor`, (unit,)."""

    floor: Tensor
    blur: Tensor
    lean: Tensor

    def __init__(self, x: Tensor, floor: Tensor, channels: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Layer((channels, channels if i else x.shape[1], k, k), 1 if i else 2, rng)
            for i, k in enumerate(KERNELS)
        )
        axis = torch.linspace(-1, 1, ceil(x.shape[-1] / 4))
        blur = torch.exp(-0.5 * ((axis[:, None] - axis) / MASK_BLUR) ** 2)
        self.register_buffer("blur", F.normalize(blur))
        self.register_buffer("floor", floor)
        self.register_buffer("lean", (torch.arange(channels) % 2.0)[:, None, None])
        self.where = nn.Parameter(torch.zeros(len(floor), len(axis), len(axis)))
        self.what = nn.Parameter(torch.zeros(len(floor), channels * len(KERNELS)))
        self.bias = nn.Parameter((-floor).expm1().log())  # starts each rate at its mean, 0

    def masks(self) -> Tensor:
        """(unit, y, x): smooth, positive and summing to 1."""
        return (self.blur.T @ self.where @ self.blur).flatten(1).softmax(1).view_as(self.where)

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.layers
        z = first(x)
        # A smooth |z| in even channels (complex cells), a smooth 2 max(z, 0) in odd (simple cells).
        maps = [F.avg_pool2d(z * (z.tanh() + self.lean), 2, ceil_mode=True)]
        for layer in others:
            maps.append(F.silu(layer(maps[-1])))
        core = torch.cat(maps, 1).permute(0, 2, 3, 1).flatten(1, 2) - MEAN_ACTIVITY
        pooled = torch.bmm(self.masks().flatten(1).expand(len(x), -1, -1), core)
        return self.floor + F.softplus(2 * (pooled * self.what).sum(2) + self.bias)

    @torch.no_grad()
    def respond(self, x: Tensor) -> np.ndarray:
        """`forward` in bounded memory, (image, unit)."""
        return torch.cat([self(chunk) for chunk in x.split(CHUNK)]).double().cpu().numpy()


def train(
    net: Network, x: Tensor, y: Tensor, epochs: int, rng: np.random.Generator
) -> Iterator[Network]:
    """Minimise the penalised squared error, yielding a frozen copy at evenly spaced steps."""
    batches = max(1, len(x) // int(np.clip(len(x) // 24, 12, 32)))
    steps = epochs * batches
    stops = {ceil(steps * (i + 1) / CHECKPOINTS) for i in range(CHECKPOINTS)}
    kernels = [p for p in net.parameters() if p.ndim == 4]
    scalars = [p for p in net.parameters() if p.ndim == 1]
    optimiser = torch.optim.AdamW(
        [
            {"params": kernels, "peak": RATE, "weight_decay": KERNEL_DECAY},
            {"params": [net.what, *scalars], "peak": RATE},
            {"params": [net.where], "peak": MASK_RATE},
        ],
        betas=(0.9, 0.99),
        eps=ADAM_EPSILON,
        weight_decay=0,
        fused=True,
    )
    order = (b for _ in range(epochs) for b in np.array_split(rng.permutation(len(x)), batches))
    for step, rows in enumerate(order, 1):
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min(1, step / WARM_UP) * (1 - (step - 1) / steps)
        error = (net(x[rows]) - y[rows]).square().mean(0).sum()
        penalty = FEATURE_PENALTY * net.what.square().sum()
        (error + penalty + MASK_PENALTY * net.where.square().sum()).backward()
        optimiser.step()
        optimiser.zero_grad()
        if step in stops:
            yield deepcopy(net).eval()


def stopping_weights(errors: np.ndarray, n_images: int) -> np.ndarray:
    """Each checkpoint's share of a unit's prediction, from held-out errors, (checkpoint, unit).

    A tempered Gaussian likelihood, half the unit's own and half the population's. Unlike the
    choice of one best epoch, it is continuous in the errors, so rounding can't flip it.
    """
    log_error = np.log(errors + 1e-12)
    evidence = -EVIDENCE * n_images * (log_error + log_error.mean(1, keepdims=True)) / 2
    weights = np.exp(evidence - evidence.max(0))
    return weights / weights.sum(0)


class CNN(EncodingModel):
    """A three-layer network that is trained from scratch on one session's responses.

    It averages `members` networks of `channels` channels a layer. Each trains for `epochs` passes
    and is stopped early on its own held-out groups. `seed` sets the starts, splits and batches.

    `fit` takes images, (image, size, size[, rgb]), and responses, (image, unit). `predict` gives
    (image, unit).
    """

    thread_safe = True

    def __init__(
        self,
        epochs: int = 15,
        members: int = 2,
        channels: int = 24,
        size: int = 32,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.epochs = whole("epochs", epochs, 1, 10_000)
        self.members = whole("members", members, 1, 100)
        self.channels = whole("channels", channels, 2, 256)
        self.size = whole("size", size, 8, 256)
        self.seed = whole("seed", seed, 0, MAX_SEED)
        self.device = device
        self.input = Input(size=self.size, color=None)

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        self._check(images, [(self.size, self.size), (self.size, self.size, 3)])
        if not (np.isfinite(images).all() and np.isfinite(responses).all()):
            raise InputError("The CNN's training data hold NaN or inf. Leave those images out.")
        self.image_shape_ = images.shape[1:]
        self.response_mean_, sd = responses.mean(0), spread(responses)
        self.response_scale_ = sd * (np.ptp(responses, axis=0) > 0)
        scores = (responses - self.response_mean_) / sd
        rng = np.random.default_rng(self.seed)
        numbers = group_numbers(groups, len(images))
        n_folds = min(INNER_FOLDS, numbers.max() + 1)
        fold = rng.permutation(numbers.max() + 1)[numbers] % n_folds
        self.held_out_ = [fold == member % n_folds for member in range(self.members)]

        with one_thread(), torch.inference_mode(False):
            x = centre_surround(images)
            self.excess_ = luminance_excess(x[:, 0].numpy())
            x = self._balanced(x)
            # Off centre, the convolutions' zero padding would draw a frame around every image.
            self.pixel_mean_ = x.double().mean((0, 2, 3), keepdim=True).float()
            self.pixel_scale_ = float(spread(x[:, 0].double().numpy(), None))
            x = self._scaled(x)
            y = torch.tensor(scores, dtype=torch.float32, device=self.device)
            floor = y.amin(0).clamp(-10, -0.1).cpu()
            self.networks_: list[Network] = []
            weights = []
            for out in self.held_out_:
                net = Network(x, floor, self.channels, rng).to(self.device)
                path = list(train(net, x[~out], y[~out], self.epochs, rng))
                errors = [((n.respond(x[out]) - scores[out]) ** 2).mean(0) for n in path]
                weights.append(stopping_weights(np.stack(errors), out.sum()))
                self.networks_ += path
        self.weights_ = np.concatenate(weights) / self.members
        return self

    def predict(self, images: np.ndarray) -> np.ndarray:
        self._check(images, [self.image_shape_])
        with one_thread():
            x = self._scaled(self._balanced(centre_surround(images)))
            pairs = zip(self.weights_, self.networks_, strict=True)
            scores = sum(weight * net.respond(x) for weight, net in pairs)
        return scores * self.response_scale_ + self.response_mean_

    def masks(self) -> np.ndarray:
        """Where each unit looks, (unit, y, x), on a grid of a quarter of the image's side."""
        with one_thread():
            masks = np.stack([net.masks().cpu().numpy() for net in self.networks_])
        return np.einsum("nu,nuyx->uyx", self.weights_, masks)

    def _balanced(self, x: Tensor) -> Tensor:
        x[:, 0] -= self.excess_ * x[:, 0].mean((1, 2), keepdim=True)
        return x

    def _scaled(self, x: Tensor) -> Tensor:
        return ((x - self.pixel_mean_) / self.pixel_scale_).to(self.device)

    @staticmethod
    def _check(images: np.ndarray, shapes: list[tuple[int, ...]]) -> None:
        if images.shape[1:] not in shapes:
            raise InputError(
                f"This CNN takes images each shaped {' or '.join(map(str, shapes))}, not "
                f"{images.shape[1:]}. Use benchmark_core.present(images, model.input)."
            )
