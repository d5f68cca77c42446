"""What gets fitted to responses: a readout, or an encoding model itself. Both are called alike."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args, get_type_hints

import numpy as np

from benchmark_core.data.prepared import SessionGroup
from benchmark_core.errors import ContractError
from benchmark_core.plugin_api.loaded_model import as_array, build, call_factory
from benchmark_core.plugin_api.readout import Readout
from benchmark_core.plugin_api.sklearn_estimator import SklearnReadout
from benchmark_core.plugin_api.specs import ModelSpec, Params, ReadoutSpec

IMAGES = "images"  # what an encoding model needs, where a readout needs a layer


@dataclass(frozen=True)
class Learner:
    """`make` gives a new, unfitted instance. `needs`, `fits` and `thread_safe` are as on `Readout`.

    A `trusted` learner is shipped and tested, and is spared the check for leaks.
    """

    make: Callable[[], Any]
    needs: str
    fits: str
    trusted: bool = False
    thread_safe: bool = False

    @classmethod
    def of_model(cls, spec: ModelSpec, setting: Params, device: str, trusted: bool) -> "Learner":
        return cls(lambda: build(spec, setting, device).model, IMAGES, "session", trusted)

    @classmethod
    def of_readout(cls, spec: ReadoutSpec, params: Params, trusted: bool) -> "Learner":
        make = partial(_build_readout, spec, params)
        readout, declared = make(), {}
        for name, allowed in get_type_hints(Readout).items():
            declared[name] = getattr(readout, name, getattr(Readout, name))
            if declared[name] not in get_args(allowed):
                raise ContractError(
                    f"{spec.name}'s `{name}` is {declared[name]!r}; "
                    f"choose from {', '.join(map(str, get_args(allowed)))}."
                )
        return cls(make, trusted=trusted, **declared)

    def populations(self, sessions: SessionGroup) -> list[np.ndarray]:
        """The units of each fit, as columns of the responses."""
        if self.fits == "all":
            return [np.arange(len(sessions.unit))]
        if self.fits == "session":
            return sessions.sessions()
        areas = [(units, sessions.area[units]) for units in sessions.sessions()]
        return [units[own == area] for units, own in areas for area in np.unique(own)]

    def fit(
        self, inputs: Any, responses: np.ndarray, groups: np.ndarray, areas: np.ndarray
    ) -> "Fit":
        """A new instance, fitted to `responses`, (stimulus, unit)."""
        instance = self.make()
        named = inspect.signature(instance.fit).parameters
        extra = {k: v for k, v in (("groups", groups), ("areas", areas)) if k in named}
        returned = instance.fit(inputs, responses, **extra)
        if self.needs == IMAGES:
            return Fit(instance, responses.shape[1])
        fitted = returned if hasattr(returned, "predict") else instance
        return Fit(fitted, responses.shape[1], getattr(fitted, "left_out_error", None))


@dataclass(frozen=True)
class Fit:
    """A fitted readout or encoding model. `error` is its own cross-validated one, if it has one."""

    fitted: Any
    units: int
    error: np.ndarray | None = None

    def predict(self, inputs: Any) -> np.ndarray:
        """(stimulus, unit), checked."""
        predictions = as_array(self.fitted.predict(inputs), len(inputs), "predict()")
        if predictions.ndim == 1 and self.units == 1:
            predictions = predictions[:, None]
        if predictions.shape != (len(inputs), self.units):
            raise ContractError(
                f"predict() returned shape {predictions.shape} for {len(inputs)} images and "
                f"{self.units} units. Return (image, unit)."
            )
        if not np.isfinite(predictions).all():
            raise ContractError(
                "predict() returned NaN or infinite values. Look for a diverging fit, "
                "a division by zero or the log of a negative response."
            )
        return predictions


def _build_readout(spec: ReadoutSpec, params: Params) -> Any:
    factory = spec.load_factory()
    if hasattr(factory, "fit") and not isinstance(factory, type):
        factory = partial(copy.deepcopy, factory, None)  # an instance in place of its factory
    readout = call_factory(factory, params, spec.name)
    if hasattr(readout, "get_params") and not hasattr(readout, "needs"):
        return SklearnReadout(readout)
    if not hasattr(readout, "fit"):
        raise ContractError(
            f"{spec.name} is {type(readout).__name__}, which is no readout. Return a scikit-learn "
            "regressor, or an object with fit(layer, responses, groups) and predict(layer)."
        )
    return readout
