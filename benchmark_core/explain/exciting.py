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
NOTHING = {"stimulus": "", "note": ""} | dict.fromkeys(("recorded", "usual_contrast"), np.nan)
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
                starts = [row["row"] for row in own[:STARTS] if row["kind"] == PREDICTED]
                row, frame = _synthesise(neurons, unit, starts, _Ascent(contrast, size, steps))
                own.insert(0, {"kind": SYNTHESISED, "rank": 1, **row})
                frames.append(frame)
            rows += [{"number": unit, **NOTHING, **row} for row in own]
    found = pd.DataFrame(rows)

    columns = ["kind", "rank", "stimulus", "predicted", "recorded", "note"]
    table = neurons.labels(found.number.tolist()).join(found[columns])
    title = f"Most exciting stimuli: {neurons.label} on {study.title}, "
    title += neurons.describe(chosen)
    arrays = {key: getattr(neurons.recorded, key)[chosen] for key in ("area", "unit")}
    arrays |= {SYNTHESISED: np.array(frames)} if steps else {}
    figures = {"exciting": _figure(title, neurons, found)}
    usual = found.usual_contrast.mean()
    return Explanation(
        "exciting", _summary(title, table, contrast, usual, neurons.note), table, figures, arrays
    )


def _top_stimuli(neurons: Neurons, unit: int) -> Iterator[dict[str, Any]]:
    """Predictions are held-out ones, so the responses recorded beside them are a fair check."""
    sessions, stimuli = neurons.recorded, neurons.data.stimuli
    recorded, predicted = sessions.given_responses[:, unit], np.full(len(sessions.stimuli), np.nan)
    predicted[sessions.held_out] = neurons.predicted.responses[:, unit] + sessions.offset[unit]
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
                "picture": _in_view(neurons, unit, [sessions.stimuli[k]], SHOWN_SIZE, None)[0],
            }


def _in_view(neurons: Neurons, unit: int, rows: Any, most: int, color: bool | None) -> np.ndarray:
    stimuli, view = neurons.data.stimuli, neurons.views[unit]
    size = min(most, view.box(stimuli.shape)[2])
    return stimuli.through(view).batch(np.array(rows), Input(size, color))


def _synthesise(
    neurons: Neurons, unit: int, starts: Sequence[int], ascent: _Ascent
) -> tuple[dict[str, Any], np.ndarray]:
    """Its row of the table, and the picture as a whole image."""
    stimuli = neurons.data.stimuli
    nothing = np.full(stimuli.shape, np.nan, np.float32)
    if neurons.model.first.stimulus_ids is not None:
        return {"note": STORED}, nothing
    screen = neurons.screens[neurons.views[unit]]
    scale = min(1, ascent.size / max(screen.shape))
    sides = [(side, max(1, round(scale * side))) for side in screen.shape]
    down, across = (_resizer(small, side) for side, small in sides)
    to_rows, to_columns = (_resizer(side, small) for side, small in sides)

    def respond(pictures: np.ndarray) -> np.ndarray:
        batches = np.split(pictures, range(screen.batch, len(pictures), screen.batch))
        return np.hstack([screen.respond(down @ own @ across.T)[:, unit] for own in batches])

    grey, usual = screen.levels
    pictures = [to_rows @ screen.stimulus(row) @ to_columns.T for row in starts]
    found = most_exciting(respond, pictures, grey, ascent.contrast, ascent.steps)
    if found is None:
        return {"note": NO_GRADIENT}, nothing
    picture, settled = found
    row = {
        "predicted": respond(picture[None])[0],
        "note": "" if settled else UNSETTLED,
        "picture": picture - grey,
        "usual_contrast": usual,
    }
    return row, screen.frames((down @ picture @ across.T).clip(0, 1)[None])[0]


def _resizer(old: int, new: int) -> np.ndarray:
    """Pillow's bilinear filter along one axis, as a matrix: (new, old)."""
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    return np.array(identity.resize((old, new), Image.Resampling.BILINEAR))


def _summary(title: str, table: pd.DataFrame, contrast: float, usual: float, about_r: str) -> str:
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
                f"`{SYNTHESISED}` is the prediction for a picture of RMS contrast {contrast:g}, "
                f"where the stimuli have {usual:.2g}.\nIt is by the model as `fit` fits it, and no "
                "recording confirms it."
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
            head.set_title(
                "Synthesised,\ncontrast raised"
                if made
                else f"{row['kind'].capitalize()}\n{row['rank']}",
                fontsize=8,
            )
            if not isinstance(picture, np.ndarray):
                words = (
                    "stored\nfeatures" if row["note"] == STORED else "not\ndifferentiable,\nor flat"
                )
                axis.text(0.5, 0.5, words, ha="center", va="center", fontsize=8)
                continue
            low, high = (-abs(picture).max(), abs(picture).max()) if made else (0, 1)
            axis.imshow(picture, cmap="gray", vmin=low, vmax=high, interpolation="nearest")
            numbers = [
                f"{k} {row[k]:.3g}" for k in ("predicted", "recorded") if np.isfinite(row[k])
            ]
            axis.set_xlabel("\n".join(numbers), fontsize=7)
    return figure
