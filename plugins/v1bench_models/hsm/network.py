"""The HSM's equations and their gradient, for many restarts at once.

    K_i = a_i g(v_i) - b_i g(v_i + w_i),    g(v) = exp(-|pixel - centre_i|^2 / 2v) / (2 pi v)
    M = softplus(W2 softplus(W1 K x - t1) - t2),    loss = sum of M - y ln(M + 1e-19)

Images are the last axis of every activity, so the LGN units of all restarts are one product.
"""

from dataclasses import dataclass
from math import pi, prod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

RATE_EPSILON = 1e-19
MIN_EXPONENT = -30.0  # keeps the Gaussians' tails out of the slow denormal range


class Parameters(NamedTuple):
    """Views of flat parameter vectors."""

    dog: Tensor  # (restart, lgn, 6): row, column, v, w, a, b
    w1: Tensor  # (restart, hidden, lgn)
    t1: Tensor  # (restart, hidden, 1)
    w2: Tensor  # (restart, unit, hidden)
    t2: Tensor  # (restart, unit, 1)


class Activity(NamedTuple):
    """Each is (restart, cell, image)."""

    lgn: Tensor
    hidden_drive: Tensor
    hidden: Tensor
    drive: Tensor
    rate: Tensor

    @classmethod
    def of(cls, p: Parameters, gaussians: "Gaussians", x: Tensor) -> "Activity":
        lgn = (gaussians.fields().flatten(1) @ x.T).view(len(p.dog), -1, len(x))
        hidden_drive = torch.bmm(p.w1, lgn).sub_(p.t1)
        hidden = softplus(hidden_drive)
        drive = torch.bmm(p.w2, hidden).sub_(p.t2)
        return cls(lgn, hidden_drive, hidden, drive, softplus(drive))


class Gaussians(NamedTuple):
    """Centres and surrounds, each the outer product of two profiles."""

    variance: Tensor  # (field, 2): centre, surround
    density: Tensor  # (field, 2): 1 / (2 pi variance), negative for the surround
    height: Tensor  # (field, 2): density times a or b
    distance: Tensor  # (axis, field, 1, pixel)
    profile: Tensor  # (axis, field, 2, pixel)

    @classmethod
    def of(cls, dog: Tensor, size: int) -> "Gaussians":
        dog = dog.reshape(-1, 6)
        variance = dog[:, 2:4].cumsum(1)
        density = dog.new_tensor([0.5 / pi, -0.5 / pi]) / variance
        pixels = torch.arange(size, dtype=dog.dtype, device=dog.device)
        distance = pixels - dog[:, :2].T.contiguous()[..., None, None]
        exponent = distance.square() * (-0.5 / variance)[..., None]
        profile = exponent.clamp_(min=MIN_EXPONENT).exp_()
        return cls(variance, density, density * dog[:, 4:], distance, profile)

    def fields(self) -> Tensor:
        """The differences of Gaussians K, (field, y, x)."""
        return torch.bmm((self.profile[0] * self.height[..., None]).mT, self.profile[1])

    def gradient(self, d_fields: Tensor) -> Tensor:
        """The gradient in the six parameters, (field, 6), from that in K, (field, y, x).

        Each derivative of a Gaussian is the Gaussian times a polynomial in the distance, so
        all follow from the moments m[i, j] = sum of d_fields g dy^i dx^j.
        """
        first = self.profile * self.distance
        along_y, along_x = torch.cat([self.profile, first, first * self.distance], 2)
        moments = torch.bmm(torch.bmm(along_y, d_fields), along_x.mT)
        m = moments.view(-1, 3, 2, 3, 2).diagonal(dim1=2, dim2=4).permute(1, 2, 0, 3)
        slope = self.height / self.variance
        d_variance = slope * ((m[2, 0] + m[0, 2]) / (2 * self.variance) - m[0, 0])
        summed = torch.stack([slope * m[1, 0], slope * m[0, 1], d_variance], 1).sum(2)
        return torch.cat([summed, d_variance[:, 1:], self.density * m[0, 0]], 1)


@dataclass(frozen=True)
class Network:
    """An architecture. `theta` is (restart, parameter), x (image, pixel) and y (unit, image)."""

    size: int
    lgn: int
    hidden: int
    units: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        lgn, hidden, units = self.lgn, self.hidden, self.units
        return [(lgn, 6), (hidden, lgn), (hidden, 1), (units, hidden), (units, 1)]

    @property
    def n_parameters(self) -> int:
        return sum(map(prod, self.shapes))

    def unpack(self, theta: Tensor) -> Parameters:
        parts = theta.split_with_sizes([prod(shape) for shape in self.shapes], 1)
        return Parameters(*(p.view(-1, *s) for p, s in zip(parts, self.shapes, strict=True)))

    def activity(self, theta: Tensor, x: Tensor) -> Activity:
        p = self.unpack(theta)
        return Activity.of(p, Gaussians.of(p.dog, self.size), x)

    def gradient(self, theta: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The loss's gradient, shaped like `theta`, and the rates."""
        p = self.unpack(theta)
        gaussians = Gaussians.of(p.dog, self.size)
        lgn, hidden_drive, hidden, drive, rate = Activity.of(p, gaussians, x)
        slope = drive.sigmoid_()
        d_drive = slope.addcmul_(slope / (rate + RATE_EPSILON), y, value=-1)
        d_hidden = torch.bmm(p.w2.mT, d_drive).mul_(hidden_drive.sigmoid_())
        d_fields = torch.bmm(p.w1.mT, d_hidden).flatten(0, 1) @ x
        parts = Parameters(
            dog=gaussians.gradient(d_fields.view(-1, self.size, self.size)),
            w1=torch.bmm(d_hidden, lgn.mT),
            t1=d_hidden.sum(2).neg_(),
            w2=torch.bmm(d_drive, hidden.mT),
            t2=d_drive.sum(2).neg_(),
        )
        return torch.cat([part.view(len(theta), -1) for part in parts], 1), rate


def poisson_loss(rate: Tensor, y: Tensor) -> Tensor:
    """The negative log-likelihood up to a constant, (restart,), summed in float64."""
    return (rate - y * (rate + RATE_EPSILON).log_()).sum((1, 2), dtype=torch.float64)
