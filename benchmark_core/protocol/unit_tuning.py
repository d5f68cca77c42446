"""On a dataset of histograms, in place of steps 1 to 3: each layer's units' tuning properties."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from benchmark_core.data.histograms import PROPERTIES, SIDE
from benchmark_core.errors import ContractError, NotApplicable, Unavailable, V1benchError
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.loaded_model import Batches, LoadedModel
from benchmark_core.protocol.feature_matrix import feature_matrices
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.scoring.bootstrap import generator
from benchmark_core.scoring.field_position import covers_middle
from benchmark_core.scoring.gratings import GREY, grating
from benchmark_core.scoring.tuning import TuningCurves, f1_to_f0
from benchmark_core.scoring.tuning_probe import MIN_SIDE, measure_tuning

Tuning = Mapping[str, np.ndarray]  # by property, the values of those units that have it

MAX_UNITS = 2048  # of a layer; a wider one is sampled
SAMPLED = "sampled"  # a `Tuning` of such a layer also has this key
BATCH = 8  # small, so that several cores can share the few dozen images that come at a time
USUAL_IMAGES = 5000  # for the progress display and the memory estimate; the search decides
LAYER_BYTES = 8 * USUAL_IMAGES * MAX_UNITS
NOT_FINITE = (
    "Layer {!r} has NaN or infinite values for a grating or for plain grey. "
    "Look for a division by an image's contrast, which may be 0."
)


def why_untestable(loaded: LoadedModel) -> NotApplicable | None:
    if not loaded.layers:
        return NotApplicable(
            "An encoding model has no units until it is fitted to responses. "
            "`v1bench explain tuning` measures those that it fits."
        )
    if loaded.stimulus_ids is not None:
        return NotApplicable("Stored features can't be shown gratings. Give the model itself.")
    if (loaded.input.size or SIDE) < MIN_SIDE:
        return NotApplicable(f"Gratings need {MIN_SIDE} pixels a side. Raise the model's size.")
    return None


def layer_tuning(
    loaded: LoadedModel, layers: Sequence[str], workspace: Workspace
) -> dict[str, Tuning | V1benchError]:
    """Each layer's responsive units' properties, or else why it has none."""
    if why := why_untestable(loaded):
        return dict.fromkeys(layers, why)
    keys = {name: digest(loaded.setting, "tuning", name) for name in layers}
    found = {name: workspace.features.get(key) for name, key in keys.items()}
    problems: dict[str, V1benchError] = {
        k: Unavailable(why) for k, why in loaded.unavailable.items()
    }
    if missing := [name for name in layers if not found[name] and name not in problems]:
        with workspace.timed("features"):
            electrodes = _Electrodes(loaded, missing, workspace)
            for name, curves in _measure(electrodes).items():
                sampled = {SAMPLED: np.array(True)} if name in electrodes.sampled else {}
                if name not in electrodes.broken:
                    found[name] = tuning = {**_properties(curves, loaded), **sampled}
                    workspace.features.put(keys[name], tuning)
        problems |= {name: ContractError(NOT_FINITE.format(name)) for name in electrodes.broken}
    silent = NotApplicable("No unit at the image's centre responds repeatably to gratings.")
    return {name: found[name] or problems.get(name, silent) for name in layers}


def _measure(electrodes: "_Electrodes") -> dict[str, TuningCurves]:
    """The curves of each layer that has responsive units. No layer's depend on the others."""
    curves = electrodes.curves(list(electrodes.units), phases=4)
    # Four phases serve complex cells, but simple ones with a high threshold can fall between them.
    simple = [name for name, own in curves.items() if np.median(f1_to_f0(own.phase)) > 1]
    return curves | electrodes.curves(simple, phases=8)


def _properties(curves: TuningCurves, loaded: LoadedModel) -> Tuning:
    values = curves.properties()
    # Cavanaugh et al. give the summation field only of the neurons that have a surround.
    suppressed = np.isfinite(values["surround_diameter"])
    values["field_size"] = values["summation_diameter"][suppressed]
    per_pixel = (loaded.input.degrees or 1) / (loaded.input.size or SIDE)
    return {  # rounded, so that a value on a bin's edge falls the same way on every machine
        name: np.round(values[name][np.isfinite(values[name])] * per_pixel**own.degrees, 4)
        for name, own in PROPERTIES.items()
        if loaded.input.degrees or not own.degrees
    }


class _Electrodes:
    """Records from the units of each layer whose fields lie in the middle of the image.

    `units` are their places in each flattened layer. The `sampled` layers had too many to record
    from all, and the `broken` ones gave values that aren't finite.
    """

    def __init__(self, loaded: LoadedModel, layers: Sequence[str], workspace: Workspace) -> None:
        self.loaded, self.workspace, self.shown = loaded, workspace, 0
        self.shape = (loaded.input.size or SIDE,) * 2
        self.known: dict[str, dict[str, np.ndarray]] = {}  # by image and layer
        self.sampled, self.broken = set[str](), set[str]()
        # This refuses a model whose output depends on the rest of its batch, as on any dataset.
        side = self.shape[0]
        unlike = [grating(self.shape, 40 * k, 2 / side, 30, side / (k + 1)) for k in range(4)]
        feature_matrices(loaded, self._batches(np.array(unlike)), layers, workspace.feature_memory)
        blank = self._outputs(np.full((1, *self.shape), GREY, np.float32), layers, lambda k, v: v)
        self.units = {}
        for name, output in blank.items():
            units = self._central(name, output.shape[1:])
            if len(units) > MAX_UNITS:
                self.sampled.add(name)
            if len(units):
                self.units[name] = np.sort(generator("units").permutation(units)[:MAX_UNITS])

    def curves(self, layers: Sequence[str], phases: int) -> dict[str, TuningCurves]:
        """Of the responsive units, for those of `layers` that have any."""
        if not layers:
            return {}
        every = measure_tuning(lambda x: self._record(x, layers), self.shape, phases=phases)
        owner = np.repeat(layers, [len(self.units[name]) for name in layers])
        each = {name: every.of(owner == name) for name in layers}
        return {k: own.of(kept) for k, own in each.items() if (kept := own.responsive()).any()}

    def _central(self, layer: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 3:  # a map: every channel, at the middle position
            return np.ravel_multi_index((np.arange(shape[0]), shape[1] // 2, shape[2] // 2), shape)

        def flat(images: np.ndarray) -> np.ndarray:
            return self._outputs(images, [layer], lambda k, v: v.reshape(len(v), -1))[layer]

        return np.flatnonzero(covers_middle(flat, self.shape))

    def _record(self, images: np.ndarray, layers: Sequence[str]) -> np.ndarray:
        """(image, unit), for the layers side by side. No image goes through the model twice."""
        keys = [digest(image) for image in images]
        if new := [k for k, key in enumerate(keys) if key not in self.known]:
            outputs = self._outputs(images[new], layers, self._of_units)
            for row, k in enumerate(new):
                self.known[keys[k]] = {name: outputs[name][row] for name in layers}
        return np.array(
            [np.concatenate([self.known[key][name] for name in layers]) for key in keys]
        )

    def _of_units(self, layer: str, output: np.ndarray) -> np.ndarray:
        # Flattening first would copy a whole map that is stored with its channels last.
        output = output.reshape(len(output), -1) if output.ndim == 1 else output
        return np.moveaxis(output, 0, -1)[np.unravel_index(self.units[layer], output.shape[1:])].T

    def _outputs(
        self,
        images: np.ndarray,
        layers: Sequence[str],
        keep: Callable[[str, np.ndarray], np.ndarray],
    ) -> dict[str, np.ndarray]:
        """What `keep` takes from each layer, for grey images."""

        def kept(batch: np.ndarray) -> dict[str, np.ndarray]:
            output = self.loaded.features(batch, layers)
            return {name: np.array(keep(name, output[name])) for name in layers}

        batches = list(self.loaded.each_batch(kept, self._batches(images)))
        self.shown += len(images)
        self.workspace.progress("gratings", self.shown, max(self.shown, USUAL_IMAGES))
        outputs = {name: np.concatenate([batch[name] for batch in batches]) for name in layers}
        self.broken |= {name for name, own in outputs.items() if not np.isfinite(own).all()}
        return {k: np.zeros_like(own) if k in self.broken else own for k, own in outputs.items()}

    def _batches(self, images: np.ndarray) -> Batches:
        def given(rows: np.ndarray) -> np.ndarray:
            return np.stack([images[rows]] * 3, -1) if self.loaded.input.color else images[rows]

        return Batches(given, np.arange(len(images)), min(self.loaded.batch_size, BATCH))
