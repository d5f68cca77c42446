"""A fitted model's neurons, probed with gratings as a physiologist would probe the real ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark_core.errors import InputError, some
from benchmark_core.explain.drawing import unit_rows
from benchmark_core.explain.neurons import Neurons, Screen
from benchmark_core.explain.study import Explanation, Plugins, Study, imported, one_row, within
from benchmark_core.scoring.field_position import field_centres
from benchmark_core.scoring.gratings import GREY, ORIENTATIONS, PHASES
from benchmark_core.scoring.tuning import TuningCurves
from benchmark_core.scoring.tuning_probe import MIN_SIDE, measure_tuning

MIN_CONTRAST = 0.01
LENGTHS = ["summation_diameter", "surround_diameter"]
# The summary's columns, from the table's.
HEADINGS = {
    "preferred_orientation": "orientation",
    "orientation_bandwidth": "half-width",
    "circular_variance": "circ. var.",
    "f1_to_f0": "F1/F0",
    "peak_frequency": "frequency",
    "summation_diameter": "diameter",
    "suppression_index": "suppression",
}


def tuning(
    model: Any,
    dataset: Any,
    *,
    session: str | None = None,
    units: Sequence[Any] = (),
    best: int = 6,
    contrast: float | None = None,
    quick: bool = False,
    view: str = "auto",
    plugins: Plugins = (),
) -> Explanation:
    """Neurons' orientation, frequency, size and phase tuning, as a fitted model predicts it.

    session, units, best
        By default the first session, and its `best` best predicted units.
    contrast
        The gratings' Michelson contrast, up to 1. By default their RMS contrast is the stimuli's,
        since a fit says little about contrasts that it never saw.
    quick
        Search a coarser grid for each unit's best grating, with a few times fewer images.

    The `table` has each unit's validation r, the `x` and `y` of its field in the dataset's pixels,
    and its properties. Lengths are in degrees if the dataset gives them, and else in its pixels.
    `arrays` has the four curves, (unit, value), and their values, such as `frequency_values`.

    >>> tuning("bwt", "simulated-macaque").table
    """
    within("best", best, 1, 10**6)
    if contrast is not None:
        within("contrast", contrast, MIN_CONTRAST, 1.0)
    study = Study.of([model], dataset, plugins, view)
    stimuli, found = study.data.stimuli, dict[int, tuple[TuningCurves, np.ndarray]]()
    with imported(study.models[0]) as requested:
        if requested.first.stimulus_ids is not None:
            raise InputError(
                f"{study.models[0].label} is stored features, which can't be shown gratings. "
                "Give the model that made them."
            )
        neurons = Neurons.of(*one_row(study.models[0], requested), study, session, units)
        chosen = neurons.choose(best)
        if contrast is None:  # a grating's SD is its amplitude over the root of 2
            deviation = np.mean([screen.levels[1] for screen in neurons.screens.values()])
            contrast = round(float(np.clip(deviation * 2**0.5 / GREY, MIN_CONTRAST, 1)), 2)
        for seen in sorted(set(neurons.views[chosen])):
            own = [unit for unit in chosen if neurons.views[unit] == seen]
            curves, centres = _measure(neurons.screens[seen], own, contrast, not quick)
            found |= {unit: (curves.of(slice(k, k + 1)), centres[k]) for k, unit in enumerate(own)}
    each, centres = [found[u][0] for u in chosen], np.array([found[u][1] for u in chosen])

    pixel, length = (
        (stimuli.degrees / max(stimuli.shape), "degree") if stimuli.degrees else (1, "pixel")
    )
    properties = pd.concat([pd.DataFrame(own.properties()) for own in each], ignore_index=True)
    properties[LENGTHS] *= pixel
    properties["peak_frequency"] /= pixel
    driven = np.concatenate([own.driven for own in each])
    centres[~driven] = np.nan
    table = neurons.labels(chosen).assign(driven=driven, x=centres[:, 1], y=centres[:, 0])
    table = table.join(properties).assign(length_unit=length, contrast=contrast)
    arrays = {key: getattr(neurons.recorded, key)[chosen] for key in ("area", "unit")}
    arrays |= _arrays(each, pixel)

    title = f"Predicted tuning at contrast {contrast:g}: {neurons.label} on {study.title}, "
    title += neurons.describe(chosen)
    names = [neurons.caption(unit) for unit in chosen]
    figures = {"tuning": _figure(title, names, table, arrays, length)}
    return Explanation(
        "tuning", _summary(title, table, length, neurons.note), table, figures, arrays
    )


def _measure(
    screen: Screen, units: Sequence[int], contrast: float, thorough: bool
) -> tuple[TuningCurves, np.ndarray]:
    """The units' curves, and the row and column of their fields in the whole image: (unit, 2)."""
    if min(screen.shape) < MIN_SIDE:
        raise InputError(
            f"Gratings need {MIN_SIDE} pixels a side, and the view has {screen.shape}. "
            "Give larger images, or a larger view."
        )

    def respond(pictures: np.ndarray) -> np.ndarray:
        return screen.respond(GREY + contrast * (pictures - GREY))[:, units]

    centres = field_centres(respond, screen.shape)
    corner = [side.start for side in screen.place]
    return measure_tuning(respond, screen.shape, centres, thorough), centres + corner


def _arrays(each: Sequence[TuningCurves], pixel: float) -> dict[str, np.ndarray]:
    """Views of different sizes have different numbers of values, so short rows end in NaN."""
    rows = {
        "orientation": [own.orientation[0] for own in each],
        "orientation_values": [ORIENTATIONS] * len(each),
        "frequency": [own.frequency[0] for own in each],
        "frequency_values": [own.frequencies / pixel for own in each],
        "size": [own.size[0] for own in each],
        "size_values": [own.diameters * pixel for own in each],
        "phase": [own.phase[0] for own in each],
        "phase_values": [PHASES] * len(each),
    }
    return {name: pd.DataFrame(own).to_numpy(float) for name, own in rows.items()}


def _summary(title: str, table: pd.DataFrame, length: str, note: str) -> str:
    shown = table.set_index(["area", "unit"])[["r", *HEADINGS]].rename(columns=HEADINGS)
    lines = [
        title,
        shown.round(4).to_string(float_format="{:.3g}".format, na_rep="-"),
        f"Horizontal bars are at 0 degrees. Diameter is in {length}s, and frequency in cycles per "
        f"{length}.",
        "The largest disc is the whole view, so a surround that lies outside it is missed.",
        note,
        "All else is predicted by the model as `fit` fits it. No recording confirms that, and it "
        "says little\nof a neuron whose r is low.",
    ]
    if not table.driven.all():
        silent = some(table.unit[~table.driven], 6)
        lines.append(f"No grating reliably raises the prediction above that for grey: {silent}.")
    return "\n".join(lines)


def _figure(
    title: str,
    names: Sequence[str],
    table: pd.DataFrame,
    arrays: dict[str, np.ndarray],
    length: str,
) -> Figure:
    columns = {  # each curve's axis, and the properties that head it
        "orientation": (
            "Orientation (degrees)",
            {"preferred_orientation": "best {:.0f}°", "circular_variance": "circ. var. {:.2f}"},
        ),
        "frequency": (f"Frequency (cycles per {length})", {"peak_frequency": "best {:.2g}"}),
        "size": (
            f"Diameter ({length}s)",
            {"summation_diameter": "field {:.3g}", "suppression_index": "suppression {:.2f}"},
        ),
        "phase": ("Phase (degrees)", {"f1_to_f0": "F1/F0 {:.2f}"}),
    }
    figure, axes = unit_rows(title, names, len(columns), (2.2, 1.35), sharex="col")
    figure.supylabel("Predicted response above that to grey", fontsize=9)
    for k, line in enumerate(axes):
        unit = table.iloc[k]
        for axis, (curve, (label, heads)) in zip(line, columns.items(), strict=True):
            axis.tick_params(labelsize=8)
            axis.set_xlabel(label if k == len(axes) - 1 else "", fontsize=9)
            values = arrays[f"{curve}_values"][k]
            if curve in ("frequency", "size"):
                axis.set_xscale("log", base=2)
                axis.xaxis.set_major_formatter("{x:.3g}")
            else:
                axis.set_xticks(values[:: len(values) // 4])
            if not unit.driven:
                axis.set_yticks([])
                axis.set_title("not driven by gratings", fontsize=8)
                continue
            axis.plot(values, arrays[curve][k], "o-", markersize=3)
            axis.set_ylim(0, 1.1 * np.nanmax(arrays[curve][k]) or None)
            known = (
                form.format(unit[key]) for key, form in heads.items() if np.isfinite(unit[key])
            )
            axis.set_title(", ".join(known), fontsize=8)
    return figure
