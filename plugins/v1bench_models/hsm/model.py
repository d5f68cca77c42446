"""The HSM as an encoding model: scaling, the choice of restart, and the fitted parameters."""

from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
import torch

from benchmark_core import EncodingModel, Input, InputError, atomic
from v1bench_models.common.arguments import MAX_SEED, flag, one_of, whole
from v1bench_models.common.estimation import STORED_WHITE, rows, spread
from v1bench_models.common.threads import one_thread
from v1bench_models.hsm import optimisers
from v1bench_models.hsm.network import Activity, Gaussians, Network, Parameters

MAX_CELLS = 1000
AXES = {
    "dog": ("restart", "lgn", 6),
    "w1": ("restart", "hidden", "lgn"),
    "t1": ("restart", "hidden", 1),
    "w2": ("restart", "unit", "hidden"),
    "t2": ("restart", "unit", 1),
    "loss": ("restart",),
    "mean_slope": ("unit", "hidden"),
    "response_offset": ("unit",),
    "response_scale": ("unit",),
    "pixel_offset": (),
    "pixel_scale": (),
    "size": (),
}
"""The fitted arrays, as `parameters_` and a saved file hold them. The best restart is first."""


class HSM(EncodingModel):
    """A population of neurons that share a few LGN cells and a small hidden layer.

    `lgn` counts the difference-of-Gaussians cells. `hidden` is a count or, if below 1, a share of
    the recorded units. Of `restarts` random starts drawn from `seed`, the best is kept; `ensemble`
    instead averages those that were fitted to the end. `optimizer` is "adam" or the paper's "tnc",
    each restart of which `evaluations` limits. `steps` is the length of adam's last round; the
    earlier ones keep their proportion.

    `fit` takes grey images, (image, size, size), and responses, (image, unit). `predict` gives
    (image, unit).
    """

    thread_safe = True

    def __init__(
        self,
        restarts: int = 100,
        lgn: int = 9,
        hidden: float = 0.2,
        size: int = 31,
        seed: int = 0,
        optimizer: str = "adam",
        evaluations: int = 100_000,
        ensemble: bool = False,
        device: str = "cpu",
        steps: int = optimisers.ROUNDS[-1].steps,
    ) -> None:
        one_of("optimizer", optimizer, ("adam", "tnc"))
        if not (isinstance(hidden, float) and 0 < hidden < 1):
            whole("hidden, unless a share of the units such as 0.2,", hidden, 1, MAX_CELLS)
        self.restarts = whole("restarts", restarts, 1, 10_000)
        self.lgn = whole("lgn", lgn, 1, MAX_CELLS)
        self.size = whole("size", size, 4, 256)
        self.seed = whole("seed", seed, 0, MAX_SEED)
        self.evaluations = whole("evaluations", evaluations, 1, 10**9)
        self.steps = whole("steps", steps, 1, 10**6)
        self.ensemble = flag("ensemble", ensemble)
        self.hidden, self.optimizer, self.device = hidden, optimizer, device
        self.input = Input(size=self.size)

    def fit(self, images: np.ndarray, responses: np.ndarray) -> Self:
        units = responses.shape[1]
        hidden = self.hidden if self.hidden >= 1 else max(1, self.hidden * units + 1e-9)
        net = Network(self.size, self.lgn, int(hidden), units)
        pixels, paper = self._pixels(images), self.optimizer == "tnc"
        offset, scale = (0.0, 1 / STORED_WHITE) if paper else (pixels.mean(), spread(pixels, None))
        varies = np.ptp(responses, axis=0) > 0
        # The Poisson loss counts a unit for less the higher its baseline, so only "tnc" keeps it.
        least, sd = responses.min(0), spread(responses)
        floor = np.where(varies & paper, np.minimum(least, 0.0), least)
        dtype = torch.float64 if paper else torch.float32
        x = torch.tensor((pixels - offset) / scale, dtype=dtype, device=self.device)
        y = torch.tensor((responses - floor) / sd, dtype=dtype, device=self.device)

        with one_thread():
            theta = self._optimise(net, x, y)
            loss, order = optimisers.training_loss(net, theta, x, y).sort(stable=True)
            kept = int(loss.isfinite().sum()) if self.ensemble else 1
            if not loss[0].isfinite():
                raise InputError("No HSM restart has a finite loss. Check the data for NaN or inf.")
            theta = theta[order[:kept]]
            best = net.activity(theta[:1], x)
            slope = best.drive[0].sigmoid() @ best.hidden_drive[0].sigmoid().T / len(x)
        tensors = net.unpack(theta)._asdict() | {"loss": loss[:kept], "mean_slope": slope}
        self.parameters_ = {name: t.double().cpu().numpy() for name, t in tensors.items()} | {
            "response_offset": floor,
            "response_scale": sd * varies,
            "pixel_offset": np.asarray(offset),
            "pixel_scale": np.asarray(scale),
            "size": np.asarray(self.size),
        }
        return self

    def _optimise(self, net: Network, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        rng = np.random.default_rng(self.seed)
        if self.optimizer == "adam":
            return optimisers.adam(net, x, y, self.restarts, rng, self.steps)
        starts = optimisers.paper_starts(net, self.restarts, rng).split(1)
        fits = [optimisers.truncated_newton(net, x, y, start, self.evaluations) for start in starts]
        self.evaluations_ = [used for _, used in fits]
        return torch.cat([theta for theta, _ in fits])

    def predict(self, images: np.ndarray) -> np.ndarray:
        p = self.parameters_
        x = torch.from_numpy((self._pixels(images) - p["pixel_offset"]) / p["pixel_scale"])
        cells = Parameters(*(torch.from_numpy(p[name]) for name in Parameters._fields))
        with one_thread():
            rate = Activity.of(cells, Gaussians.of(cells.dog, self.size), x).rate.mean(0)
        return rate.numpy().T * p["response_scale"] + p["response_offset"]

    def _pixels(self, images: np.ndarray) -> np.ndarray:
        if images.shape[1:] != (self.size, self.size):
            raise InputError(
                f"This HSM takes grey images shaped (image, {self.size}, {self.size}), not "
                f"{images.shape}. Use benchmark_core.present(images, model.input)."
            )
        return rows(images)

    def lgn_fields(self) -> np.ndarray:
        """The best restart's differences of Gaussians, (lgn, y, x)."""
        return (
            Gaussians.of(torch.from_numpy(self.parameters_["dog"][0]), self.size).fields().numpy()
        )

    def hidden_fields(self) -> np.ndarray:
        """The best restart's hidden units' linear filters, (hidden, y, x)."""
        return np.tensordot(self.parameters_["w1"][0], self.lgn_fields(), 1)

    def output_weights(self) -> np.ndarray:
        """The best restart's weights from hidden to recorded units, (unit, hidden)."""
        return self.parameters_["w2"][0]

    def receptive_fields(self) -> np.ndarray:
        """The best restart's d prediction / d pixel, mean over training images, (unit, y, x)."""
        p = self.parameters_
        gain = p["response_scale"][:, None] / p["pixel_scale"]
        return np.tensordot(gain * p["mean_slope"] * self.output_weights(), self.hidden_fields(), 1)

    def save(self, path: str | Path) -> None:
        """Write the fitted parameters as an .npz file."""
        # Given a name instead of a file, savez would add ".npz" to it.
        with atomic(Path(path).expanduser()) as partial, partial.open("wb") as file:
            np.savez(file, **self.parameters_)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted model from a file that `save` wrote."""
        try:
            with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                arrays = {name: saved[name].astype(np.float64) for name in AXES}
            lengths: dict[object, int] = {1: 1, 6: 6}
            for name, array in arrays.items():
                axes = zip(AXES[name], array.shape, strict=False)
                fits = all(lengths.setdefault(axis, n) == n > 0 for axis, n in axes)
                if not (fits and array.ndim == len(AXES[name]) and np.isfinite(array).all()):
                    raise ValueError(f"{name} should be finite and shaped {AXES[name]}")
        except (OSError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(
                f"Can't read an HSM from {path}: {error}. Give a file written by HSM.save."
            ) from error
        model = cls(
            lgn=lengths["lgn"],
            hidden=lengths["hidden"],
            size=int(arrays["size"]),
            ensemble=lengths["restart"] > 1,
        )
        model.parameters_ = arrays
        return model
