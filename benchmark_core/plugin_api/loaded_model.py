"""Build a model from its spec and parameters, and call it."""

import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from benchmark_core.data.labels import as_text
from benchmark_core.data.stimuli import Stimuli
from benchmark_core.devices import full_precision
from benchmark_core.errors import ContractError, InputError, some, unknown
from benchmark_core.limits import refuse_past
from benchmark_core.parallel import side_by_side
from benchmark_core.plugin_api.models import FeatureModel, Features, Input
from benchmark_core.plugin_api.sklearn_estimator import SklearnModel
from benchmark_core.plugin_api.specs import ModelSpec, Params, Spec
from benchmark_core.results.result import BEST

MAX_CANDIDATES = 256
HALVE_BYTES = 1 << 30
T = TypeVar("T")


@dataclass(frozen=True)
class LoadedModel:
    """A model, with the defaults of what it didn't declare. `layers` is empty without features."""

    model: Any
    setting: Params
    input: Input
    layers: tuple[str, ...]
    unavailable: Mapping[str, str]
    standardize: bool
    batch_size: int
    thread_safe: bool
    encodes: bool
    stimulus_ids: np.ndarray | None

    def present(self, stimuli: Stimuli, rows: np.ndarray) -> "Batches":
        """These stimuli as the model wants them: images, or positions among its stored features."""
        return Batches(self._presenter(stimuli), rows, self.batch_size)

    def _presenter(self, stimuli: Stimuli) -> Callable[[np.ndarray], np.ndarray]:
        if self.stimulus_ids is None:
            return partial(stimuli.batch, input=self.input)
        own, wanted = self.stimulus_ids.tolist(), stimuli.ids.tolist()
        position = {name: k for k, name in enumerate(own)}
        if len(position) < len(own):
            raise InputError("The features list a stimulus id twice; keep one row for each.")
        if absent := [name for name in wanted if name not in position]:
            raise InputError(f"There are no features for {some(absent)}, only for {some(own)}.")
        if len(own) > len(wanted) and all(name.isdigit() for name in wanted):
            # Bare numbers match any dataset's, so only an exact match is taken as meant.
            raise InputError(
                f"There are features for {len(own)} numbered stimuli, and the dataset has "
                f"{len(wanted)}. Save the features of this dataset alone."
            )
        return np.array([position[name] for name in wanted]).__getitem__

    def each_batch(self, function: Callable[[np.ndarray], T], images: "Batches") -> Iterator[T]:
        """`function` of each batch in turn, computed side by side if the model allows it."""
        with full_precision():  # once for all, since the threads share torch's switches
            each: Any = side_by_side if self.thread_safe else map
            yield from each(lambda rows: function(images.make(rows)), images.split())

    def features(self, images: np.ndarray, layers: Sequence[str]) -> dict[str, np.ndarray]:
        with _no_gradients(), full_precision():
            output = self.model.features(images, tuple(layers))
        if not isinstance(output, Mapping):
            if len(self.layers) > 1:
                raise ContractError("features() must return a dict with an array for each layer.")
            output = {self.layers[0]: output}
        if missing := [layer for layer in layers if layer not in output]:
            raise ContractError(
                f"features() returned {list(output)} and not {missing[0]!r}. "
                "Declare the names that it returns as `layers`."
            )
        return {name: as_array(output[name], len(images), f"Layer {name!r}") for name in layers}

    def transform(self, images: np.ndarray) -> np.ndarray:
        if not hasattr(self.model, "transform"):
            return images
        with _no_gradients(), full_precision():
            return as_array(self.model.transform(images), len(images), "transform()")

    def inputs(
        self, images: "Batches", progress: Callable[[int], None] = lambda done: None
    ) -> np.ndarray:
        """What an encoding model's `fit` and `predict` get for these images."""
        out, done = np.empty(0), 0
        for batch in self.each_batch(self.transform, images):
            if done == 0:
                out = np.empty(
                    (len(images.rows), *batch.shape[1:]),
                    self.stored_type(batch[0], len(images.rows)),
                )
            out[done : done + len(batch)] = batch
            progress(done := done + len(batch))
        return out

    def stored_type(self, row: np.ndarray, images: int) -> np.dtype:
        """That of so many images' inputs, given one's."""
        large = images * row.nbytes > HALVE_BYTES and getattr(self.model, "half_precision", False)
        return np.dtype(np.float16) if large else row.dtype


@dataclass(frozen=True)
class Batches:
    """Some `rows` of the stimuli as one model sees them, made a batch at a time."""

    make: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray
    size: int

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.make, self.split())

    def split(self) -> list[np.ndarray]:
        """Each batch's rows."""
        return [self.rows[k : k + self.size] for k in range(0, len(self.rows), self.size)]


def search_settings(spec: ModelSpec, params: Params) -> list[Params]:
    """Each setting of the parameters that a request searches; just one if it searches none."""
    if params.get("search") and not spec.grid:
        raise InputError(f"{spec.name} declares no grid to search. Give one, as in size=64|128.")
    grid = {key: list(values) for key, values in spec.grid.items()} if params.get("search") else {}
    grid |= {key: v if isinstance(v, list) else [v] for key, v in params.items()}
    grid = {key: grid[key] for key in sorted(grid) if key != "search"}
    size = math.prod(map(len, grid.values()))
    refuse_past(f"Settings of {spec.name} to search", size, MAX_CANDIDATES, "Search fewer.")
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def factory_parameters(spec: Spec) -> list[str]:
    return list(inspect.signature(spec.load_factory()).parameters)


def call_factory(
    factory: Callable[..., Any], params: Params, owner: str, also: Sequence[str] = (), **extra: Any
) -> Any:
    """Call it with the user's parameters, and those of `extra` that it names.

    `also` are the parameters that the harness takes for it, to suggest for a misspelt one.
    """
    accepted = inspect.signature(factory).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
    for name in params:
        if name not in accepted and not open_ended:
            raise unknown(f"parameter of {owner}", name, {*accepted, *also})
    for name, p in accepted.items():
        named = p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        if named and p.default is p.empty and name not in {**params, **extra}:
            raise InputError(
                f"The factory of {owner} needs {name!r}: write {owner}[{name}=...]. If it is "
                "itself a function of images, register `lambda: Features(function)` instead."
            )
    return factory(**{**{k: v for k, v in extra.items() if k in accepted}, **params})


def defaults(spec: ModelSpec) -> dict[str, Any]:
    """The factory's default parameters that can be typed."""
    accepted = inspect.signature(spec.load_factory()).parameters
    return {
        name: p.default
        for name, p in accepted.items()
        if name != "device"
        and isinstance(p.default, str | int | float | None)
        and not (isinstance(p.default, float) and not math.isfinite(p.default))
    }


def build(spec: ModelSpec, params: Params, device: str = "cpu") -> LoadedModel:
    factory = spec.load_factory()
    accepted = inspect.signature(factory).parameters
    own = {k: v for k, v in params.items() if k in accepted or k != "degrees"}
    model = call_factory(factory, own, spec.name, device=device)
    if hasattr(model, "named_modules") and not hasattr(model, "input"):
        raise ContractError(
            f"{spec.name} is a torch module, which doesn't say what input it wants or which layers "
            "to read. Wrap it in TorchModel(module, layers, size=...)."
        )
    if hasattr(model, "get_params") and not hasattr(model, "input"):
        model = SklearnModel(model)
    encodes = hasattr(model, "fit") and hasattr(model, "predict")
    if not encodes and not hasattr(model, "features"):
        if not callable(model):
            raise ContractError(
                f"{spec.name} is {type(model).__name__}, which is no model. Return a function of "
                "images, an object with features(), or one with fit() and predict()."
            )
        model = Features(model)

    def declared(name: str) -> Any:
        return getattr(model, name, getattr(FeatureModel, name))

    input, layers = declared("input"), declared("layers")
    if not isinstance(input, Input):
        raise ContractError(f"{spec.name}'s `input` is {input!r}; make it an Input(size=...).")
    if "degrees" in params:
        input = replace(input, degrees=params["degrees"])
    layers = (layers,) if isinstance(layers, str) else layers
    layers = tuple(layers) if callable(getattr(model, "features", None)) else ()
    named = all(isinstance(layer, str) and layer and layer != BEST for layer in layers)
    if not named or len(set(layers)) < len(layers) or not (layers or encodes):
        raise ContractError(
            f"{spec.name}'s `layers` are {layers!r}; list distinct names, other than {BEST!r}."
        )
    ids = getattr(model, "stimulus_ids", None)
    return LoadedModel(
        model,
        params,
        input,
        layers,
        dict(declared("unavailable")),
        bool(declared("standardize")),
        max(1, int(declared("batch_size"))),
        bool(declared("thread_safe")) and device == "cpu",
        encodes,
        None if ids is None else as_text(ids, np.size(ids), "stimulus_ids", "stimuli"),
    )


def as_array(output: Any, rows: int, what: str) -> np.ndarray:
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        output = output.float() if output.element_size() < 4 else output
    array = np.asarray(output)
    if array.dtype.kind not in "biuf" or array.shape[:1] != (rows,) or array.size == 0:
        raise ContractError(
            f"{what} gave {array.dtype} of shape {array.shape} for {rows} images. "
            "Return real numbers, with the images on the first axis."
        )
    return array


def _no_gradients() -> Any:
    return sys.modules["torch"].no_grad() if "torch" in sys.modules else nullcontext()
