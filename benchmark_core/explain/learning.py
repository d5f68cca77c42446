"""How a score grows with the number of training stimuli."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmark_core.data.prepared import SessionGroup
from benchmark_core.errors import InputError
from benchmark_core.explain.drawing import score_panels
from benchmark_core.explain.intervals import area_scores, validation_r, with_interval
from benchmark_core.explain.refits import refits
from benchmark_core.explain.study import Explanation, Plugins, Study, imported, one_row, within
from benchmark_core.limits import refuse_past
from benchmark_core.scoring.bootstrap import MIN_GROUPS, generator

USUAL_SIZES, USUAL_RANGE = 4, 16  # by default so many, down to a sixteenth of the training set
FEWEST_STIMULI, MAX_SIZES = 10, 20
# The table's estimates, each with the columns of its interval.
ESTIMATES = {
    "score": ("ci_low", "ci_high"),
    "less_whole": ("less_whole_low", "less_whole_high"),
    "less_first": ("less_first_low", "less_first_high"),
}


def learning_curve(
    models: Any,
    dataset: Any,
    *,
    sizes: Sequence[int] = (),
    draws: int = 5,
    view: str = "auto",
    plugins: Plugins = (),
) -> Explanation:
    """Validation r against the number of training stimuli, on the same held-out stimuli.

    models
        One or several, as `run` takes them. All get the same training sets.
    sizes
        Numbers of training stimuli, each met as nearly as whole groups allow. By default up to
        four, from a sixteenth of the training set. The whole training set is always added.
    draws
        The random training sets of each size. Their scores are averaged.

    The `table` has a row for each area, model and size, with three estimates and their 95%
    intervals: the `score`; `less_whole`, that less the model's score from the whole training set;
    and `less_first`, that less the first model's score at this size.

    >>> learning_curve(["kay-wavelet", "pixels"], "simulated-macaque").table
    """
    within("draws", draws, 2, 100)
    refuse_past("Training sizes", len(sizes), MAX_SIZES, "Give fewer.")
    study = Study.of_rows(models, dataset, plugins, view)
    whole = study.data.session_groups
    smaller = {}  # by their mean size, since two requests may come to the same groups
    for size in _sizes(whole, sizes):
        drawn = [[smaller_training(own, size, draw) for own in whole] for draw in range(draws)]
        smaller[_mean_size([own for variant in drawn for own in variant])] = drawn
    smaller.pop(_mean_size(whole), None)
    points = [*smaller.values(), [whole]]
    variants = [variant for drawn in points for variant in drawn]

    names, predictions = [], []
    for choice in study.models:
        with imported(choice) as requested:
            name, model = one_row(choice, requested)
            (own,) = refits(model, study.data, variants).values()
            names.append(name)
            predictions += own

    rows, ends = [], np.cumsum(list(map(len, points)))[:-1]
    scored = area_scores(predictions, study.data, validation_r, requested.default_readout)
    for area, scores in scored.items():
        curves = [np.split(own, ends) for own in np.split(scores.values, len(names))]
        for name, curve in zip(names, curves, strict=True):
            for drawn, values, first in zip(points, curve, curves[0], strict=True):
                size = _mean_size([own for variant in drawn for own in variant if area in own.area])
                estimates = values, values - curve[-1], values - first
                rows.append((area, name, size, *np.ravel(list(map(scores.interval, estimates)))))
    columns = [column for key, interval in ESTIMATES.items() for column in (key, *interval)]
    table = pd.DataFrame(rows, columns=["area", "model", "training_stimuli", *columns])

    title = f"Learning curve{'s' * (len(names) > 1)} on {study.title}"
    figure = score_panels(
        f"{title}, with 95% intervals",
        _panels(table, names),
        "training_stimuli",
        "Training stimuli",
        True,
    )
    summary = _summary(title, table, names, draws)
    return Explanation("learning-curve", summary, table, {"learning-curve": figure})


def smaller_training(sessions: SessionGroup, size: int, draw: int) -> SessionGroup:
    """Each fold with about `size` training stimuli, in whole groups, and its own held-out ones.

    Within one draw, a smaller training set is part of a larger one.
    """
    splits = []
    for fold, (train, test) in enumerate(sessions.splits):
        ids, counts = np.unique(sessions.groups[train], return_counts=True)
        order = generator(f"learning curve {draw} {fold}").permutation(len(ids))
        kept = max(MIN_GROUPS, 1 + int(np.abs(np.cumsum(counts[order]) - size).argmin()))
        splits.append((train[np.isin(sessions.groups[train], ids[order[:kept]])], test))
    return replace(sessions, splits=splits)


def _sizes(whole: Sequence[SessionGroup], asked: Sequence[int]) -> list[int]:
    """Only sizes that every session can reach, or a point would mix several."""
    trainings = [own.groups[train] for own in whole for train, _ in own.splits]
    group = max(len(groups) / len(set(groups)) for groups in trainings)
    fewest, most = max(FEWEST_STIMULI, round(MIN_GROUPS * group)), min(map(len, trainings))
    if fewest >= most:
        raise InputError(
            f"A fold has only {most} training stimuli, and the smallest training set takes "
            f"{MIN_GROUPS} whole groups and {fewest} stimuli. Select sessions with more."
        )
    for size in asked:
        within("For this dataset, a training size", size, fewest, most)
    usual = np.geomspace(max(fewest, most / USUAL_RANGE), most, USUAL_SIZES, endpoint=False)
    return sorted(asked) or usual.round().astype(int).tolist()


def _mean_size(groups: Sequence[SessionGroup]) -> int:
    """The training stimuli of a unit's fit."""
    sizes = [np.mean([len(train) for train, _ in own.splits]) for own in groups]
    return round(np.average(sizes, weights=[len(own.unit) for own in groups]))


def _panels(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The scores, and beside them the paired differences that most need a picture."""
    table = table.rename(columns={"model": "row"})
    key, what = ("less_first", "the first model's") if names[1:] else ("less_whole", "the last")
    low, high = ESTIMATES[key]
    paired = table.assign(score=table[key], ci_low=table[low], ci_high=table[high])
    return pd.concat([table.assign(metric="Validation r"), paired.assign(metric=f"r less {what}")])


def _summary(title: str, table: pd.DataFrame, names: Sequence[str], draws: int) -> str:
    shown = table.set_index(["area", "model", "training_stimuli"])
    headings = ["validation r", "less its whole set's", *[f"less {names[0]}'s"] * (len(names) > 1)]
    for heading, (key, (low, high)) in zip(headings, ESTIMATES.items(), strict=False):
        shown[heading] = list(map(with_interval, shown[key], shown[low], shown[high]))
        shown.loc[(shown[low] == 0) & (shown[high] == 0), heading] = ""
    return (
        f"{title}\n{shown[headings].rename_axis(['area', 'model', 'stimuli']).to_string()}\n"
        f"Each curve ends at `run`'s score. Its other points are means over {draws} random "
        "training sets,\nin the view that the whole training set gave. Intervals are 95%, paired "
        "for differences,\nand not corrected for their number."
    )
