"""What a readout plugin implements: a way to fit units' responses from a layer of features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


class Readout:
    """Maps a layer to the recorded units. Every fit gets a new instance, and training data only.

    needs
        The form in which `fit` and `predict` get the layer:

        "features"  (stimulus, feature), flattened.
        "maps"      (stimulus, channel, y, x), less the mean map. Other layers are not scored.
        "kernel"    (stimulus, training stimulus): inner products of the centred features.
        "smaller"   `FeatureRows` if there are under 0.4 features to a stimulus, and else a kernel.
                    Neither is centred. It suits any linear readout with an intercept, at any size.
    fits
        The units of one fit: a "population" (one session's units in one area), a "session", or
        "all" that saw the same stimuli. If `fit` takes `areas`, it gets each unit's.
    thread_safe
        Separate instances may be fitted at once, each on one thread.

    A scikit-learn regressor is a readout as it is.

    >>> class NearestImage(Readout):
    ...     needs = "kernel"
    ...     def fit(self, layer, responses, groups):
    ...         self.responses = responses
    ...     def predict(self, layer):
    ...         return self.responses[layer.argmax(axis=1)]
    """

    needs: Literal["features", "maps", "kernel", "smaller"] = "features"
    fits: Literal["population", "session", "all"] = "population"
    thread_safe: Literal[False, True] = False

    def fit(self, layer: Any, responses: np.ndarray, groups: np.ndarray) -> Any:
        """Learn `responses`, (stimulus, unit). An inner split must keep `groups` whole.

        It may return another object that has `predict`. That object, or this one, may also have:

        `left_out_error`, (unit,)
            Its cross-validated error on the training stimuli, by which layers and settings are
            chosen. Without one, a second fit measures it.
        `coef_`, (unit, ...)
            Its weights on `layer`, if it is linear. They become `FittedModel.weights`.
        """
        raise NotImplementedError

    def predict(self, layer: Any) -> np.ndarray:
        """Predicted responses, (stimulus, unit), on the scale of those that were fitted."""
        raise NotImplementedError

    def working_bytes(self, shape: tuple[int, ...], stimuli: int, units: int) -> int:
        """The memory that one fit allocates, for a layer of this shape; for `--dry-run`."""
        return 0


def kernel_is_smaller(stimuli: int, features: int) -> bool:
    """Which form a readout that needs the "smaller" one gets. Ridge's costs are equal here."""
    return features >= 0.4 * stimuli


@dataclass(frozen=True)
class FeatureRows:
    """(stimulus, feature), perhaps on disk. Index it for some rows; `np.asarray` reads them."""

    read: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> "FeatureRows":
        return FeatureRows(self.read, self.rows[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(self.rows), dtype)
