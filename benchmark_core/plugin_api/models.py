"""The two kinds of model. Subclassing is optional: any object with these members will do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from benchmark_core.errors import InputError

MAX_INPUT_SIZE = 4096


@dataclass(frozen=True)
class Input:
    """The images that a model wants: float32 in [0, 1], (image, y, x) or (image, y, x, rgb).

    size
        Pixels along the longer side; None keeps the stimuli's own.
    color
        True for RGB, False for grey, None for whichever the stimuli are.
    degrees
        The visual angle that `size` pixels span. It applies where the dataset gives degrees too.
    square
        Pad other shapes to a square with the dataset's background. Nothing is ever stretched.
    """

    size: int | None = None
    color: bool | None = False
    degrees: float | None = None
    square: bool = True
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"

    def __post_init__(self) -> None:
        size = self.size
        whole = isinstance(size, int | np.integer) and not isinstance(size, bool)
        if size is not None and not (whole and 1 <= size <= MAX_INPUT_SIZE):
            raise InputError(f"size must be 1 to {MAX_INPUT_SIZE} whole pixels, not {size!r}.")
        degrees = self.degrees
        if degrees is not None and not (isinstance(degrees, int | float) and degrees > 0):
            raise InputError(f"degrees must be a positive number, not {degrees!r}.")


def _model_repr(model: Any) -> str:
    wants = model.input
    size = f"{wants.size} px" if wants.size else "any size"
    color = {True: "colour", False: "grey", None: "grey or colour"}[wants.color]
    layers = f"; layers {', '.join(model.layers)}" if hasattr(model, "layers") else ""
    return f"<{type(model).__name__}: {size}, {color}{layers}>"


class FeatureModel:
    """Maps images to named layers and never sees responses; the harness fits the readout.

    layers
        In order of depth.
    unavailable
        Those of `layers` that can't be computed, each with the reason and the remedy.
    standardize
        Z-score each feature before the readout. RDMs always use the features as they are.
    thread_safe
        `features` may be called from several threads at once. Batches then run side by side, each
        on one thread, which is faster than the threads of torch or NumPy.
    """

    input: Input = Input()
    layers: Sequence[str] = ("features",)
    unavailable: Mapping[str, str] = MappingProxyType({})
    standardize: bool = False
    batch_size: int = 32
    thread_safe: bool = False

    __repr__ = _model_repr

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, Any]:
        """An array or tensor for each of `layers`, images first.

        A layer with a spatial map is (image, channel, y, x).
        """
        raise NotImplementedError


class EncodingModel:
    """Fitted to each recording session's training responses. Every fit gets a new instance.

    `fit` may take a third argument, `groups`: an integer for each image. An inner split must
    keep them whole, as `benchmark_core.folds` does.

    Two further methods are optional. `transform(images)` returns an array with images first: it
    is called once for all folds, in batches and without responses, and `fit` and `predict` then
    get its rows in place of images. `features`, as on a feature model, earns an `rdm_fixed` score.

    With `thread_safe`, those two are called from several threads at once, and separate instances
    are fitted at once, so they must not draw on a global random generator. `working_bytes`, as on
    a `Readout`, then tells how many fits there is memory for. With `half_precision`, rows that
    would take over 1 GB in all come as float16.
    """

    input: Input = Input()
    thread_safe: bool = False
    half_precision: bool = False

    __repr__ = _model_repr

    def fit(self, images: np.ndarray, responses: np.ndarray) -> Any:
        """Learn from repeat-averaged `responses`, float64 (image, unit)."""
        raise NotImplementedError

    def predict(self, images: np.ndarray) -> Any:
        """Predicted responses, (image, unit), on the scale of those that were fitted."""
        raise NotImplementedError


class Features(FeatureModel):
    """A feature model from a function of a batch of images.

    The function returns an array, or a dict of arrays whose keys are given as `layers`.
    Other keywords are those of `Input`.

    >>> edges = Features(lambda images: abs(images[:, 1:] - images[:, :-1]), size=32)
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], Any],
        *,
        layers: Sequence[str] = FeatureModel.layers,
        standardize: bool = False,
        **input: Any,
    ) -> None:
        self.function = function
        self.layers = tuple(layers)
        self.standardize = standardize
        self.input = Input(**input)

    def features(self, images: np.ndarray, layers: Sequence[str]) -> Mapping[str, Any]:
        output = self.function(images)
        return output if isinstance(output, Mapping) else {self.layers[0]: output}
