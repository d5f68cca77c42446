"""Build a metric from its spec, and make one of a plain function."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmark_core.errors import ContractError
from benchmark_core.plugin_api.loaded_model import call_factory
from benchmark_core.plugin_api.metric import Metric, Predicted, RDMMetric, Recorded, TuningMetric
from benchmark_core.plugin_api.specs import MetricSpec, Params


@dataclass(frozen=True)
class FunctionMetric(Metric):
    """Calls `function(predicted, observed)` on each session's units, in each draw.

    Both are (stimulus, unit), and their names may say that they come in the other order. It
    returns a value for each unit, or one for all.
    """

    function: Callable[..., np.ndarray | float]

    def score(self, model: Predicted, data: Recorded, weights: np.ndarray) -> np.ndarray:
        first, second = list(inspect.signature(self.function).parameters)[:2]
        swapped = _seems_predicted(second) > _seems_predicted(first)  # as in scikit-learn
        values = np.full((len(weights), len(data.session)), np.nan)
        for session in np.unique(data.session):
            units = data.session == session
            arrays = model.responses[:, units], data.responses[:, units]
            for draw in np.flatnonzero(weights.any(axis=1)):
                drawn = [np.repeat(array, weights[draw], axis=0) for array in arrays]
                value = np.asarray(self.function(*drawn[:: -1 if swapped else 1]), float)
                if value.shape not in ((), (units.sum(),)):
                    raise ContractError(
                        f"It returned shape {value.shape} for {units.sum()} units. "
                        "Return one number for each unit, or one for all."
                    )
                values[draw, units] = value
        return values


def build_metric(spec: MetricSpec, params: Params) -> Metric:
    metric = spec.load_factory()
    if not isinstance(metric, Metric) and not _takes_two_arrays(metric, params):
        metric, params = call_factory(metric, params, spec.name), {}
    if isinstance(metric, Metric):
        if (metric.needs != "predictions") != isinstance(metric, RDMMetric | TuningMetric):
            raise ContractError(
                f"{spec.name} needs {metric.needs!r}. A Metric gets predictions; for RDMs, "
                "subclass RDMMetric, and for tuning properties, TuningMetric."
            )
        return metric
    if not callable(metric) or not _takes_two_arrays(metric, params):
        raise ContractError(
            f"{spec.name} is {type(metric).__name__}, which is no metric. "
            "Give a function of (predicted, observed), or a Metric."
        )
    return FunctionMetric(partial(metric, **params))


def _seems_predicted(name: str) -> int:
    """1 if a parameter's name says that it is the prediction, -1 if the recording, and else 0."""
    if re.search("pred|hat|model|est|fit", name.lower().replace("test", "")):
        return 1
    return -1 if re.search("true|truth|obs|actual|target|meas|rec|data|neur", name.lower()) else 0


def _takes_two_arrays(function: Callable[..., object], params: Params) -> bool:
    own = inspect.signature(function).parameters.values()
    named = (p for p in own if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return sum(p.default is p.empty and p.name not in params for p in named) == 2
