"""Two ways to minimise the HSM's loss. Each returns fitted restarts, (restart, parameter)."""

from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from v1bench_models.hsm.network import Network, Parameters, poisson_loss


class Round(NamedTuple):
    share: float  # of all restarts: those with the least training loss go on
    at_least: int
    steps: int
    batch: int
    first_rate: float
    last_rate: float


# Chosen on training loss. Higher rates make the fit chaotic: rounding errors then change it.
ROUNDS = (
    Round(1.0, 1, 250, 32, 0.03, 0.015),
    Round(0.25, 4, 400, 64, 0.03, 0.01),
    Round(0.08, 4, 2000, 128, 0.03, 0.0),
)
BETAS = (0.9, 0.99)
ADAM_EPSILON = 1e-8  # under the root
CHUNK = 450_000  # numbers in a chunk's largest array, so that a step stays in the cache
LOSS_BATCH = 128


def filled(net: Network, **values: float | tuple[float, ...]) -> Tensor:
    """One parameter vector, (1, parameter), with a value for each field of `Parameters`."""
    theta = torch.empty(1, net.n_parameters, dtype=torch.float64)
    for name, part in zip(Parameters._fields, net.unpack(theta), strict=True):
        part.copy_(theta.new_tensor(values[name]))
    return theta


def bounds(net: Network, least_threshold: float) -> tuple[Tensor, Tensor]:
    s, inf, t = net.size, np.inf, least_threshold
    return (
        filled(net, dog=(0, 0, 0.1, 0, 0, 0), w1=-inf, t1=t, w2=-inf, t2=t),
        filled(net, dog=(s, s, s, s, 10, 10), w1=inf, t1=inf, w2=inf, t2=inf),
    )


def paper_starts(net: Network, restarts: int, rng: np.random.Generator) -> Tensor:
    """Uniform on the middle half of each parameter's nominal range."""
    low, high = bounds(net, 0)
    low = low.nan_to_num(neginf=-10)
    high = high.nan_to_num(posinf=10)
    return low + (high - low) * torch.from_numpy(rng.uniform(0.25, 0.75, (restarts, low.numel())))


def chunk_size(net: Network, batch: int) -> int:
    return max(1, CHUNK // max(net.units * batch, net.lgn * net.size**2))


def training_loss(net: Network, theta: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The loss over all images, (restart,); y is (image, unit)."""
    blocks = list(zip(x.split(LOSS_BATCH), y.split(LOSS_BATCH), strict=True))
    losses = [
        sum(poisson_loss(net.activity(chunk, xb).rate, yb.T.contiguous()) for xb, yb in blocks)
        for chunk in theta.split(chunk_size(net, LOSS_BATCH))
    ]
    return torch.cat([torch.as_tensor(loss) for loss in losses]).nan_to_num(nan=np.inf)


def adam_starts(net: Network, y: Tensor, restarts: int, rng: np.random.Generator) -> Tensor:
    """Small weights, thresholds that give each unit's mean rate, and balanced LGN fields.

    Unbalanced fields all follow the mean luminance, which makes the problem ill-conditioned.
    """
    theta = torch.from_numpy(rng.normal(0, 0.1, (restarts, net.n_parameters)))
    p = net.unpack(theta)
    p.dog.copy_(net.unpack(paper_starts(net, restarts, rng)).dog)
    p.dog[..., 2] *= 0.3
    p.dog[..., 5] = p.dog[..., 4]
    rate = y.double().mean(0).clamp(min=0.01)[:, None]
    p.t2.copy_(-rate - (-torch.expm1(-rate)).log())  # softplus(-t2) = rate
    return theta


def minibatches(n: int, plan: Round, rng: np.random.Generator) -> Tensor:
    """Image numbers, (step, batch), from one shuffle of the images after another."""
    batch = min(n, plan.batch)
    shuffles = [rng.permutation(n) for _ in range(ceil(plan.steps * batch / n))]
    return torch.from_numpy(np.concatenate(shuffles)[: plan.steps * batch]).view(-1, batch)


def adam_round(
    net: Network, state: Tensor, x: Tensor, y: Tensor, plan: Round, done: int, batches: Tensor
) -> None:
    """Advance `state`, the parameters over Adam's two moments (3, restart, parameter), in place."""
    theta, mean, square = state
    low, high = (bound.to(x) for bound in bounds(net, -np.inf))
    # Steps are in each parameter's natural unit: the image's side, or a Gaussian's own variance.
    units = filled(net, dog=(net.size / 4,) * 2 + (0.7,) * 4, w1=1, t1=1, w2=1, t2=1).to(x)
    move = torch.empty_like(theta)
    widths, width_moves = net.unpack(theta).dog[..., 2:4], net.unpack(move).dog[..., 2:4]
    rates = np.linspace(plan.first_rate, plan.last_rate, plan.steps, endpoint=False)
    for step, (rate, rows) in enumerate(zip(rates, batches, strict=True), done + 1):
        batch = x.index_select(0, rows), y.index_select(0, rows).T.contiguous()
        gradient, _ = net.gradient(theta, *batch)
        mean.lerp_(gradient, 1 - BETAS[0])
        square.lerp_(gradient.square_(), 1 - BETAS[1])
        torch.add(square, ADAM_EPSILON, out=move).rsqrt_().mul_(mean)
        width_moves *= widths.cumsum(2)
        unbiased = rate * (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
        theta.addcmul_(move, units, value=-unbiased).clamp_(low, high)


def adam(
    net: Network, x: Tensor, y: Tensor, restarts: int, rng: np.random.Generator, steps: int
) -> Tensor:
    """Projected Adam on minibatches, in rounds that drop the restarts that fit worst so far.

    The last round has `steps` steps, and the others keep their proportion to it.
    """
    state = x.new_zeros(3, restarts, net.n_parameters)
    state[0] = adam_starts(net, y, restarts, rng)
    done = 0
    for plan in (r._replace(steps=ceil(r.steps * steps / ROUNDS[-1].steps)) for r in ROUNDS):
        keep = max(plan.at_least, ceil(plan.share * restarts))
        if keep < state.shape[1]:
            state = state[:, training_loss(net, state[0], x, y).argsort(stable=True)[:keep]]
        batches = minibatches(len(x), plan, rng).to(x.device)
        chunks = ceil(state.shape[1] / chunk_size(net, plan.batch)) if x.is_cpu else 1
        for chunk in state.tensor_split(chunks, dim=1):
            adam_round(net, chunk, x, y, plan, done, batches)
        done += plan.steps
    return state[0]


def truncated_newton(
    net: Network, x: Tensor, y: Tensor, start: Tensor, evaluations: int
) -> tuple[Tensor, int]:
    """The paper's recipe for one start, (1, parameter). Also returns the evaluations it used."""
    from scipy.optimize import Bounds, minimize

    y = y.T.contiguous()

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, rate = net.gradient(x.new_tensor(vector)[None], x, y)
        return poisson_loss(rate, y).item(), gradient[0].cpu().numpy()

    result = minimize(
        loss_and_gradient,
        start[0].numpy(),
        method="TNC",
        jac=True,
        bounds=Bounds(*(bound[0].numpy() for bound in bounds(net, 0))),
        options={"maxfun": evaluations},
    )
    return x.new_tensor(result.x)[None], result.nfev
