"""From the names and objects that a user gives to the models, datasets and metrics they mean."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from benchmark_core.data.dataset import Dataset
from benchmark_core.errors import InputError, unknown
from benchmark_core.plugin_api.loaded_model import factory_parameters, search_settings
from benchmark_core.plugin_api.registry import Registry, S
from benchmark_core.plugin_api.sklearn_estimator import SklearnModel
from benchmark_core.plugin_api.specs import DatasetSpec, MetricSpec, ModelSpec, ReadoutSpec
from benchmark_core.request import (
    DEFAULT_METRICS,
    DEFAULT_READOUT,
    DEFAULT_TUNING_METRIC,
    label,
    parse,
    split_params,
)
from benchmark_core.results.result import BEST
from benchmark_core.running.choices import Choice, DatasetChoice, ModelChoice
from benchmark_core.running.suite import DEFAULT, load_suite

log = logging.getLogger("v1bench")

HARNESS_READOUT = "harness_readout"  # names the readout, for a model that has a `readout` itself


@dataclass(frozen=True)
class Selection:
    models: list[ModelChoice]
    datasets: list[DatasetChoice]
    broken_files: bool = False


def select(
    models: Any = None,
    datasets: Any = None,
    suite: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
    readout: Any = None,
    metrics: Any = None,
    timeout: float | None = None,
    view: str = "auto",
) -> Selection:
    """What is named replaces the suite's. What isn't is the suite's, and the plugin files'."""
    if view not in ("auto", "full"):
        raise unknown("view", str(view), ("auto", "full"))
    members = load_suite(suite or DEFAULT)
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    registry = Registry.discover([*members.plugins, *plugins], timeout)
    for _, problem in registry.problems:
        log.warning("%s", problem)
    given = {Path(file).resolve() for file in plugins}

    def or_usual(named: Any, usual: Sequence[str], kind: type[S]) -> Any:
        own = [
            k
            for k, entry in registry.all(kind).items()
            if entry.origin and entry.origin.file in given
        ]
        return [*usual, *own] if named is None else named

    chosen: dict[str, list[Any]] = {
        "models": select_models(
            or_usual(models, members.models, ModelSpec), registry, models is not None, readout
        ),
        "datasets": select_datasets(
            or_usual(datasets, members.datasets, DatasetSpec), registry, datasets is not None
        ),
        "metrics": select_metrics(
            or_usual(metrics, members.metrics or DEFAULT_METRICS, MetricSpec), registry
        ),
    }
    for what in (what for what, own in chosen.items() if not own):
        raise InputError(f"No {what} are selected. `v1bench list` shows those there are.")
    tuning = []
    if metrics is None and not members.metrics:
        tuning = select_metrics(or_usual(None, [DEFAULT_TUNING_METRIC], MetricSpec), registry)
    with_metrics = [
        replace(model, metrics=chosen["metrics"], tuning_metrics=tuning)
        for model in chosen["models"]
    ]
    return Selection(
        with_metrics,
        [replace(own, view=view) for own in chosen["datasets"]],
        any(o.file for o in registry.broken),
    )


def select_models(
    items: Any, registry: Registry, named: bool = True, readout: Any = None
) -> list[ModelChoice]:
    """Requests for several layers of one model become one choice, and so one forward pass."""
    choices: dict[str, ModelChoice] = {}
    usual = select_plugin(ReadoutSpec, DEFAULT_READOUT, registry)
    asked = usual if readout is None else select_plugin(ReadoutSpec, readout, registry)
    for name, item in _named(items):
        found = _by_name(item, registry) if isinstance(item, str) else _by_object(name, item)
        choice = ModelChoice(**found, readout=usual, default_readout=usual, named=named)
        choice = _with_readout(choice, asked, registry)
        search_settings(choice.spec, choice.own_params)  # refuses a bad search before any work
        choice = replace(choice, named_layers=(named and choice.layers) or ())
        if (other := choices.get(choice.label)) is not None:
            if choice.origin != other.origin or (choice.origin is None and not choice.problem):
                raise InputError(
                    f"Two models are called {choice.label!r}. Name them: {{'a': a, 'b': b}}."
                )
            both = choice.layers and other.layers and tuple(sorted({*choice.layers, *other.layers}))
            choice = replace(
                choice, layers=both, named_layers=choice.named_layers + other.named_layers
            )
        choices[choice.label] = choice
    return list(choices.values())


def select_datasets(items: Any, registry: Registry, named: bool = True) -> list[DatasetChoice]:
    choices: dict[tuple[str, str], DatasetChoice] = {}
    for name, item in _named(items):
        choice = replace(select_dataset(item, registry), named=named)
        choice = replace(choice, title=name and label(name, "", choice.params))
        key = choice.info.label, choice.info.location
        if choices.setdefault(key, choice) is not choice and not choice.source:
            raise InputError(f"Two datasets are called {choice.info.label!r}. Rename one.")
    return list(choices.values())


def select_dataset(item: Any, registry: Registry) -> DatasetChoice:
    if isinstance(item, Dataset):
        return DatasetChoice(DatasetSpec(item.name, lambda: item))
    if isinstance(item, DatasetSpec):
        return DatasetChoice(item)
    if not isinstance(item, str | PathLike):
        raise InputError(f"A dataset is a name, a file or a Dataset, not {type(item).__name__}.")
    text = str(item)
    if isinstance(item, str) and text.partition("[")[0].strip() in registry.all(DatasetSpec):
        request = parse(text)
        entry = registry.find(DatasetSpec, request.name)
        return DatasetChoice(entry.spec, entry.origin, params=request.params, source=str(request))
    name, params = split_params(text)
    if (path := Path(name)).exists():
        if answer := registry.ask("v1bench_open_dataset", path):
            return DatasetChoice(*answer, path, params=params, source=label(name, "", params))
        raise InputError(f"{name} needs a manifest. `v1bench inspect {name}` prints one to edit.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no file {name}.")
    raise registry.unknown(DatasetSpec, name.partition("[")[0])


def select_metrics(items: Any, registry: Registry) -> list[Choice[MetricSpec]]:
    choices: dict[str, Choice[MetricSpec]] = {}
    for name, item in _named(items):
        choice = select_plugin(MetricSpec, item, registry, name)
        if choices.setdefault(choice.label, choice) is not choice and choice.origin is None:
            raise InputError(f"Two metrics are called {choice.label!r}. Name them: {{'a': a}}.")
    return list(choices.values())


def select_plugin(kind: type[S], item: Any, registry: Registry, name: str = "") -> Choice[S]:
    """A readout or a metric, from its name, its spec, or the thing itself."""
    if isinstance(item, str):
        request = parse(item)
        entry = registry.find(kind, request.name)
        return Choice(entry.spec, entry.origin, params=request.params)
    if not isinstance(item, kind):
        # An estimator's repr has its parameters, which tell one PLS from another.
        own = " ".join(repr(item).split()) if hasattr(item, "get_params") else type(item).__name__
        item = kind(getattr(item, "__name__", own).strip("<>"), item)
    spec = replace(item, name=name or item.name)
    if spec.name in registry.all(kind):
        raise InputError(
            f"A plugin has a {kind.kind} {spec.name!r} already. Give yours another name."
        )
    return Choice(spec)


def _with_readout(
    choice: ModelChoice, asked: Choice[ReadoutSpec], registry: Registry
) -> ModelChoice:
    """A readout in the model's own brackets outranks the run's."""
    other = asked.label != DEFAULT_READOUT
    key = HARNESS_READOUT if HARNESS_READOUT in choice.params else "readout"
    if key == "readout" and (other or key in choice.params) and not choice.problem:
        with suppress(Exception):  # a factory that can't be imported fails its job, with the cause
            key = HARNESS_READOUT if key in choice.call(factory_parameters) else key
    if key in choice.params:
        if not isinstance(typed := choice.params[key], str):
            raise InputError(f"Give {choice.spec.name} one readout, by name; it can't be searched.")
        return replace(choice, readout=select_plugin(ReadoutSpec, typed, registry), readout_key=key)
    params = choice.params | ({key: asked.label} if other else {})
    return replace(choice, params=params, readout=asked, readout_key=key)


def _named(items: Any) -> list[tuple[str, Any]]:
    if isinstance(items, Mapping):
        return [(str(name), item) for name, item in items.items()]
    one = isinstance(items, str) or not isinstance(items, Iterable)
    one = one or hasattr(items, "forward") or hasattr(items, "fit")
    return [("", item) for item in ([items] if one else items)]


def _by_name(text: str, registry: Registry) -> dict[str, Any]:
    request = parse(text)
    found = {"params": request.params, "layers": (request.layer,) if request.layer else None}
    broken = [problem for origin, problem in registry.broken.items() if origin.file]
    if request.name not in registry.all(ModelSpec) and broken:
        return found | {"spec": ModelSpec(request.name, ""), "problem": " ".join(broken)}
    entry = registry.find(ModelSpec, request.name)
    known = entry.spec.layers
    if known and request.layer not in ("", BEST, *known):
        raise unknown(f"layer of {request.name}", request.layer, (*known, BEST))
    return found | {"spec": entry.spec, "origin": entry.origin}


def _by_object(name: str, item: Any) -> dict[str, Any]:
    if isinstance(item, ModelSpec | type):
        # Its name may carry parameters for its factory: {"mine[size=32|64]": Mine}.
        request = parse(name or (item.name if isinstance(item, ModelSpec) else item.__name__))
        spec = item if isinstance(item, ModelSpec) else ModelSpec("", item)
        layers = (request.layer,) if request.layer else None
        return {
            "spec": replace(spec, name=request.name),
            "params": request.params,
            "layers": layers,
        }
    inner = item.estimator if isinstance(item, SklearnModel) else getattr(item, "function", item)
    name = name or getattr(item, "name", "") or getattr(inner, "__name__", type(inner).__name__)
    # Each fit gets a copy, so that none starts from what another learned.
    factory = partial(copy.deepcopy if hasattr(item, "fit") else _itself, item)
    return {"spec": ModelSpec(str(name).strip("<>"), lambda: factory())}


def _itself(item: Any) -> Any:
    return item
