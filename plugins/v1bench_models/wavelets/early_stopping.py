"""Kay et al.'s readout: gradient descent on the squared error, stopped early and bagged.

    g <- unit(unit(X'(y - Xw)) + momentum g),    w <- w + step g

The weights stay in the span of the training rows, w = X'a, so a step is one product with XX'.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np

from benchmark_core import EncodingModel, FeatureModel
from v1bench_models.common.arguments import MAX_SEED, one_of, whole
from v1bench_models.common.estimation import group_numbers, spread

STEP = 0.001
MOMENTUM = 0.9
HELD_OUT = 0.2
PATIENCE = 20
MAX_STEPS = 5000


def descend(gram: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a over Xw, (2, image, unit), after each step. Image i is used counts[i] times."""
    state = np.zeros((2, *y.shape))
    direction = np.zeros_like(state)

    def unit(vector: np.ndarray) -> np.ndarray:
        squared = np.einsum("iu,iu->u", *vector)  # |X'a|^2 = a . XX'a
        return vector / np.sqrt(np.where(squared > 0, squared, np.inf))

    while True:
        residual = counts[:, None] * (y - state[1])
        direction = unit(unit(np.stack([residual, gram @ residual])) + MOMENTUM * direction)
        state = state + STEP * direction
        yield state


def stopping_steps(gram: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """The step at which each unit's error on `held_out` stops falling, (unit,)."""
    least = (y[held_out] ** 2).sum(0)
    steps = np.zeros(y.shape[1], dtype=int)
    for step, (_, fitted) in enumerate(islice(descend(gram, y, ~held_out), MAX_STEPS), 1):
        running = step - steps <= PATIENCE
        if not running.any():
            break
        error = ((y - fitted)[held_out] ** 2).sum(0)
        better = running & (error < least)
        least[better], steps[better] = error[better], step
    return steps


def dual_weights(
    gram: np.ndarray, y: np.ndarray, counts: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """a, (image, unit), after each unit's own number of steps."""
    drawn = np.flatnonzero(counts)
    gram = gram[np.ix_(drawn, drawn)]
    weights = np.zeros_like(y)
    # Units that stop at about the same time descend together, so few steps are wasted.
    for units in np.array_split(np.argsort(steps), -(-len(steps) // 32)):
        path = descend(gram, y[np.ix_(drawn, units)], counts[drawn])
        for step, (a, _) in enumerate(islice(path, steps[units].max()), 1):
            done = steps[units] == step
            weights[np.ix_(drawn, units[done])] = a[:, done]
    return weights


class EarlyStopped(EncodingModel):
    """A feature model with this readout in place of the harness's ridge."""

    thread_safe = True

    def __init__(self, model: FeatureModel, bootstraps: int, seed: int) -> None:
        self.model, self.bootstraps, self.seed = model, bootstraps, seed
        self.input, self.layers = model.input, model.layers

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, Any]:
        return self.model.features(images, layers)

    def transform(self, images: np.ndarray) -> np.ndarray:
        """The rows that `fit` and `predict` take, (image, feature)."""
        return self.features(images, self.layers)[self.layers[0]]

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        x = images.astype(np.float64)
        self.feature_mean_, feature_sd = x.mean(0), spread(x)
        self.response_mean_, response_sd = responses.mean(0), spread(responses)
        x = (x - self.feature_mean_) / feature_sd
        y = (responses - self.response_mean_) / response_sd
        gram = x @ x.T

        rng = np.random.default_rng(self.seed)
        numbers = group_numbers(groups, len(x))
        n_groups = numbers.max() + 1
        held_out = rng.permutation(n_groups)[numbers] < max(1, round(HELD_OUT * n_groups))
        self.steps_ = stopping_steps(gram, y, held_out)
        total = np.zeros_like(y)
        for _ in range(self.bootstraps):
            counts = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
            total += dual_weights(gram, y, counts[numbers], self.steps_)
        self.weights_ = x.T @ total / self.bootstraps * response_sd / feature_sd[:, None]
        return self

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        return 32 * stimuli * (stimuli + math.prod(shape) + units)

    def predict(self, images: np.ndarray) -> np.ndarray:
        return (images - self.feature_mean_) @ self.weights_ + self.response_mean_


def with_readout(
    model: FeatureModel, fit: str, bootstraps: int, seed: int
) -> FeatureModel | EarlyStopped:
    one_of("fit", fit, ("ridge", "early-stopping"))
    bootstraps, seed = whole("bootstraps", bootstraps, 1, 10_000), whole("seed", seed, 0, MAX_SEED)
    return model if fit == "ridge" else EarlyStopped(model, bootstraps, seed)
