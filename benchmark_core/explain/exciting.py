"""What most excites a neuron: among the dataset's stimuli, and in a synthesised picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from benchmark_core.errors import some
from benchmark_core.explain.drawing import unit_rows
from benchmark_core.explain.neurons import Neurons
from benchmark_core.explain.study import Explanation, Plugins, Study, imported, one_row, within
from benchmark_core.plugin_api.models import Input
from benchmark_core.scoring.synthesis import most_exciting

TOP = 4  # stimuli of each kind
STARTS = 3  # of the top stimuli, which are tried in turn for a gradient
SHOWN_SIZE = 128  # pixels, at most, of a stimulus in the figure
SYNTHESISED, PREDICTED, RECORDED = "synthesised", "top predicted", "top recorded"
STORED = "the model is stored features, which can't be shown a new image"
NO_GRADIENT = (
    f"the prediction is not differentiable, or is flat, at each of its top {STARTS} stimuli"
)
NOTHING = {"stimulus": "", "note": ""} | dict.fromkeys(
    ("recorded", "contrast", "usual_contrast"), np.nan
)
UNSETTLED = "still improving at the last step, so raise --steps"


@dataclass(frozen=True)
class _Ascent:
    contrast: float
    size: int
    steps: int


def exciting_stimuli(
    model: Any,
    dataset: Any,
    *,
    session: str | None = None,
    units: Sequence[Any] = (),
    best: int = 6,
    contrast: float = 0.05,
    size: int = 32,
    steps: int = 10,
    view: str = "auto",
    plugins: Plugins = (),
) -> Explanation:
    """Neurons' most exciting stimuli, as predicted and as recorded, and a synthesised picture.

    session, units, best
        By default the first session, and its `best` best predicted units.
    contrast
        The picture's RMS difference from the stimuli's mean grey, where black is 0 and white 1.
    size, steps
        The picture's pixels across the view, and the most steps of its ascent. A step shows the
        model about size² images. With no steps, nothing is synthesised.

    The `table` has a row for each unit and picture. `arrays["synthesised"]` is (unit, y, x): whole
    images that `fit(...).predict` takes, in the order of `arrays["unit"]`, or else NaN.

    >>> exciting_stimuli("bwt", "simulated-macaque").write("figures")
    """
    within("best", best, 1, 10**6)
    within("size", size, 2, 64)
    within("steps", steps, 0, 100)
    within("contrast", contrast, 0.01, 0.25)
    study = Study.of([model], dataset, plugins, view)
    rows, frames = [], []
    with imported(study.models[0]) as requested:
        neurons = Neurons.of(*one_row(study.models[0], requested), study, session, units)
        chosen = neurons.choose(best)
        for unit in chosen:
            own = list(_top_stimuli(neurons, unit))
            if steps:
                starts = [row["row"] for row in own[:STARTS]]
                row, frame = _synthesise(neurons, unit, starts, _Ascent(contrast, size, steps))
                own.insert(0, {"kind": SYNTHESISED, "rank": 1, **row})
                frames.append(frame)
            rows += [{"number": unit, **NOTHING, **row} for row in own]
    found = pd.DataFrame(rows)

    columns = ["kind", "rank", "stimulus", "predicted", "recorded", "contrast", "note"]
    table = neurons.labels(found.number.tolist()).join(found[columns])
    title = f"Most exciting stimuli: {neurons.label} on {study.title}, "
    title += neurons.describe(chosen)
    arrays = {key: getattr(neurons.recorded, key)[chosen] for key in ("area", "unit")}
    arrays |= {SYNTHESISED: np.array(frames)} if steps else {}
    figures = {"exciting": _figure(title, neurons, found)}
    usual = found.usual_contrast.mean()
    return Explanation(
        "exciting", _summary(title, table, usual, neurons.note), table, figures, arrays
    )


def _top_stimuli(neurons: Neurons, unit: int) -> Iterator[dict[str, Any]]:
    """Predictions are held-out ones, so the responses recorded beside them are a fair check."""
    sessions, stimuli, view = neurons.recorded, neurons.data.stimuli, neurons.views[unit]
    recorded, predicted = sessions.given_responses[:, unit], np.full(len(sessions.stimuli), np.nan)
    predicted[sessions.held_out] = neurons.predicted.responses[:, unit] + sessions.offset[unit]
    shown = Input(min(SHOWN_SIZE, view.box(stimuli.shape)[2]), color=None)
    for kind, values in ((PREDICTED, predicted), (RECORDED, recorded)):
        order = np.argsort(-values, kind="stable")[: min(TOP, np.isfinite(values).sum())]
        for rank, k in enumerate(order, 1):
            yield {
                "kind": kind,
                "rank": rank,
                "row": sessions.stimuli[k],
                "stimulus": str(stimuli.ids[sessions.stimuli[k]]),
                "predicted": predicted[k],
                "recorded": float(recorded[k]),
                "picture": stimuli.through(view).batch(sessions.stimuli[[k]], shown)[0],
            }


def _synthesise(
    neurons: Neurons, unit: int, starts: Sequence[int], ascent: _Ascent
) -> tuple[dict[str, Any], np.ndarray]:
    """Its row of the table, and the picture as a whole image."""
    stimuli = neurons.data.stimuli
    nothing = np.full(stimuli.shape, np.nan, np.float32)
    if neurons.model.first.stimulus_ids is not None:
        return {"note": STORED}, nothing
    screen = neurons.screens[neurons.views[unit]]
    grey, usual = screen.levels
    scale = min(1, ascent.size / max(screen.shape))
    down, across = (_enlarger(max(1, round(scale * side)), side) for side in screen.shape)

    def enlarged(pictures: np.ndarray) -> np.ndarray:
        return np.clip(grey + down @ (pictures - grey) @ across.T, 0, 1)

    def respond(pictures: np.ndarray) -> np.ndarray:
        batches = np.split(pictures, range(screen.batch, len(pictures), screen.batch))
        return np.hstack([screen.respond(enlarged(own))[:, unit] for own in batches])

    shrunk = (grey + scale**2 * down.T @ (screen.stimulus(row) - grey) @ across for row in starts)
    found = most_exciting(respond, shrunk, grey, ascent.contrast, ascent.steps)
    if found is None:
        return {"note": NO_GRADIENT}, nothing
    picture, settled = enlarged(found[0]), found[1]
    row = {
        "predicted": screen.respond(picture[None])[0, unit],
        "contrast": np.sqrt(np.mean((picture - grey) ** 2)),
        "note": "" if settled else UNSETTLED,
        "picture": picture - grey,
        "usual_contrast": usual,
    }
    return row, screen.frames(picture[None])[0]


def _enlarger(old: int, new: int) -> np.ndarray:
    """Interpolation along one axis that keeps the RMS of any pattern: (new, old).

    Bilinear interpolation would dim fine detail, so this is the orthogonal matrix nearest to it.
    """
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    bilinear = np.array(identity.resize((old, new), Image.Resampling.BILINEAR))
    left, _, right = np.linalg.svd(bilinear, full_matrices=False)
    return left @ right * (new / old) ** 0.5


def _summary(title: str, table: pd.DataFrame, usual: float, about_r: str) -> str:
    keys = ["area", "unit"]
    first = {kind: own.set_index(keys) for kind, own in table[table["rank"] == 1].groupby("kind")}
    top = first[PREDICTED]
    shown = top[["r", "stimulus", "predicted", "recorded"]].rename(columns={"stimulus": PREDICTED})
    shown[RECORDED] = first[RECORDED].stimulus
    notes = [
        about_r,
        "The top predicted are of the held-out stimuli, by their held-out predictions.",
        "The top recorded are of all the stimuli, and noise helps to pick them.",
    ]
    if SYNTHESISED in first:
        made = first[SYNTHESISED]
        shown[SYNTHESISED] = made.predicted
        if made.predicted.notna().any():
            notes += [
                f"`{SYNTHESISED}` is the prediction for a picture of RMS contrast "
                f"{made.contrast.mean():.2g}, where the stimuli have {usual:.2g}.",
                "It is by the model as `fit` fits it, and no recording confirms it.",
            ]
        for note, own in made[made.note != ""].groupby("note"):
            what = "The picture is" if note == UNSETTLED else "Nothing was synthesised, as"
            notes.append(f"{what} {note}:\n{some(own.index.get_level_values('unit'), 6)}.")
    return "\n".join([title, shown.to_string(float_format="{:.3g}".format, na_rep="-"), *notes])


def _figure(title: str, neurons: Neurons, found: pd.DataFrame) -> Figure:
    by_unit = found.groupby("number", sort=False)
    names = [neurons.caption(unit) for unit, _ in by_unit]
    figure, axes = unit_rows(title, names, by_unit.size().max(), (1.15, 1.45))
    for line, (_, own) in zip(axes, by_unit, strict=False):
        for axis, head, row in zip(line, axes[0], own.to_dict("records"), strict=True):
            axis.set(xticks=[], yticks=[], box_aspect=1)
            axis.spines[:].set_visible(False)
            picture, made = row.get("picture"), row["kind"] == SYNTHESISED
            ranked = f"{row['kind'].capitalize()}\n{row['rank']}"
            head.set_title("Synthesised,\ncontrast raised" if made else ranked, fontsize=8)
            if not isinstance(picture, np.ndarray):
                why = (
                    "stored\nfeatures" if row["note"] == STORED else "not\ndifferentiable,\nor flat"
                )
                axis.text(0.5, 0.5, why, ha="center", va="center", fontsize=8)
                continue
            low, high = (-abs(picture).max(), abs(picture).max()) if made else (0, 1)
            axis.imshow(picture, cmap="gray", vmin=low, vmax=high, interpolation="nearest")
            numbers = [
                f"{k} {row[k]:.3g}" for k in ("predicted", "recorded") if np.isfinite(row[k])
            ]
            axis.set_xlabel("\n".join(numbers), fontsize=7)
    return figure
