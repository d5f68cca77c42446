"""v1max: classic and learned maps, one retinotopic fit to them all, and an output nonlinearity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmark_core import EncodingModel, Input, fit_retinotopic, retinotopic_bytes
from v1bench_models.v1max.maps import SHAPES, SIZE, FrontEnd

POWERS = (1.0, 0.875, 0.75, 0.625, 0.5)
MAX_SKEW = 1.0
# How firmly a unit's slope and bend are held to the population's, and those to 1 and 0.
FIRMNESS = np.diag([100.0, 20.0])
MIN_SLOPE = 0.25


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and SD 1; a constant one becomes 0."""
    deviation = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return np.asarray((values - values.mean(axis=0)) / deviation)


def compressed(responses: np.ndarray) -> np.ndarray:
    """Each unit's (y - min y)^p, standardised: the largest p that tames its skew, or the root.

    Spike counts are noisier the higher they are, and a few bursts would otherwise rule the fit.
    """
    shifted, out = responses - responses.min(axis=0), np.empty(responses.shape, np.float32)
    left = np.arange(responses.shape[1])
    for power in POWERS:
        option = standardised(shifted[:, left] ** power)
        out[:, left] = option
        left = left[np.einsum("nu,nu,nu->u", option, option, option) > MAX_SKEW * len(option)]
    return out


@dataclass(frozen=True)
class Rectifier:
    """slope z + bend (sqrt(z^2 + knee^2) - offset), per unit: from a line to a soft threshold."""

    slope: np.ndarray
    bend: np.ndarray
    knee: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, drive: np.ndarray, targets: np.ndarray) -> "Rectifier":
        """From left-out predictions to standardised responses, both (image, unit)."""
        knee = drive.std(axis=0)
        curve = np.hypot(drive, knee)
        offset = curve.mean(axis=0)
        basis = drive, np.subtract(curve, offset, out=curve)
        products = np.array([[np.einsum("nu,nu->u", a, b) for a in basis] for b in basis]).T
        moments = np.array([np.einsum("nu,nu->u", a, targets) for a in basis]).T
        shared = np.linalg.solve(products.sum(axis=0) + FIRMNESS, moments.sum(axis=0) + FIRMNESS[0])
        own = np.linalg.solve(products + FIRMNESS, (moments + FIRMNESS @ shared)[..., None])[..., 0]
        slope = np.maximum(own[:, 0], MIN_SLOPE)
        return cls(slope, own[:, 1].clip(0, slope), knee, offset)  # never falls

    def __call__(self, drive: np.ndarray) -> np.ndarray:
        return self.slope * drive + self.bend * (np.hypot(drive, self.knee) - self.offset)


class V1Max(EncodingModel):
    """Predicts each unit from pixels, Gabor energy and AlexNet's maps, in a window that it learns.

    `weights` names AlexNet's weights, as for `alexnet`. `transform` turns images, (image, 224, 224,
    rgb), into rows. `fit` takes those rows and responses, (image, unit), and `predict` gives
    (image, unit). `features` needs no fit, and serves `rdm_fixed`.
    """

    input = Input(size=SIZE, color=True)
    batch_size, thread_safe, half_precision = 16, True, True

    def __init__(self, weights: str | Path | None = None) -> None:
        self.front_end = FrontEnd(weights)

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, torch.Tensor]:
        return {"features": self.front_end.fixed(images)}

    def transform(self, images: np.ndarray) -> torch.Tensor:
        """All the maps side by side, channels last as the readout reads them."""
        maps = self.front_end(images).values()
        return torch.cat([own.permute(0, 2, 3, 1).flatten(1) for own in maps], dim=1)

    def fit(
        self, images: np.ndarray, responses: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        """`images`, here and in `predict`, are rows of `transform`."""
        self.mean, self.deviation = responses.mean(axis=0), responses.std(axis=0)
        self.readout = fit_retinotopic(self._maps(images), compressed(responses), groups)
        self.rectifier = Rectifier.fit(self.readout.left_out, standardised(responses))

    def predict(self, images: np.ndarray) -> np.ndarray:
        drive = self.readout.predict(self._maps(images))
        return np.asarray(self.mean + self.deviation * self.rectifier(drive))

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        maps = [(channels, y, x) for y, x, channels in SHAPES]
        return retinotopic_bytes(maps, stimuli, units) + 16 * stimuli * units

    def _maps(self, rows: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([math.prod(shape) for shape in SHAPES])
        parts = zip(np.split(np.asarray(rows), ends[:-1], axis=1), SHAPES, strict=True)
        return [part.reshape(-1, *shape).transpose(0, 3, 1, 2) for part, shape in parts]
