"""How a score depends on a parameter, on the seed, and on the training data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark_core.data.prepared import ALL, SessionGroup
from benchmark_core.errors import InputError, Unavailable
from benchmark_core.explain.drawing import score_panels
from benchmark_core.explain.refits import refits
from benchmark_core.explain.study import (
    Explanation,
    Plugins,
    Study,
    dataset_title,
    imported,
    within,
)
from benchmark_core.plugin_api.loaded_metric import build_metric
from benchmark_core.plugin_api.loaded_model import search_settings
from benchmark_core.protocol.scores import score
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.request import format_value, label
from benchmark_core.results.result import FAILED, OK, Score
from benchmark_core.running.dispatch import Dispatcher
from benchmark_core.running.runner import run_selection
from benchmark_core.running.selection import select
from benchmark_core.scoring.bootstrap import generator


def sweep(
    model: Any, dataset: Any, *, jobs: int = 1, view: str = "auto", plugins: Plugins = ()
) -> Explanation:
    """Score each value in `name[param=a|b|c]` apart; `seed=0|1|2` gives the dependence on seed.

    Numbers, such as training steps, are drawn as a curve, and are the table's `value`. The curve
    is descriptive. To report the best value's score, `run` the same text: it chooses on training
    data.
    """
    selection = select(model, [dataset], plugins=plugins, view=view)
    (choice,) = selection.models
    settings = search_settings(choice.spec, choice.own_params)
    varied = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    if not varied:
        raise InputError(f"Give the values to sweep, as in {choice.spec.name}[seed=0|1|2].")
    fixed = {key: value for key, value in choice.params.items() if key == choice.readout_key}
    models = [replace(choice, params={**fixed, **setting}) for setting in settings]
    run = run_selection(replace(selection, models=models), Dispatcher(jobs))
    scored = [result for result in run.results if result.status == OK]
    for result in run.results:
        if result.status == FAILED or not scored:
            kind = InputError if run.exit_code == InputError.exit_code else Unavailable
            raise kind(f"{result.model.label}: {result.reason}")

    order = [label("", "", model.params) for model in models]
    scored.sort(key=lambda r: (order.index(label("", "", fixed | r.model.params)), r.model.depth))
    along = _numeric_axis(settings, varied)
    rows = [
        (result.model, own)
        for result in scored
        for own in result.scores
        if own.subset == ALL and own.status == OK
    ]
    table = pd.DataFrame(
        {
            "row": label(model.name, model.layer, {}),
            "setting": ", ".join(format_value(model.params[key]) for key in varied),
            **({"value": model.params[along]} if along else {}),
            **_numbers(own),
        }
        for model, own in rows
    )
    title, axis = f"{choice.label} on {dataset_title(scored[0].dataset)}", ", ".join(varied)
    if along:  # each setting of the other parameters has a curve of its own
        others = [key for key in varied if key != along]
        curves = [label(m.name, m.layer, {k: m.params[k] for k in others}) for m, _ in rows]
        figure = score_panels(title, table.assign(row=curves), "value", along, curves=True)
    else:
        figure = score_panels(title, table, "setting", axis)
    swept = _explanation("sweep", f"{title}, by {axis}", table, "setting", figure)
    note = (
        "Each is its setting's own score, so the highest flatters. `run` chooses on training data."
    )
    return replace(swept, summary=f"{swept.summary}\n{note}")


def resample(
    model: Any, dataset: Any, *, draws: int = 10, view: str = "auto", plugins: Plugins = ()
) -> Explanation:
    """Validation r after a refit to training groups drawn with replacement; draw 0 is the data."""
    within("draws", draws, 1, 100)
    study = Study.of([model], dataset, plugins, view)
    (choice,), data = study.models, study.data
    variants = [[_resampled(own, k) for own in data.session_groups] for k in range(draws + 1)]
    with imported(choice) as requested:
        rows = refits(requested, data, variants)
    names = [(layer, draw) for layer in rows for draw in range(draws + 1)]
    apart = {f"{layer} {draw}": rows[layer][draw] for layer, draw in names}
    metrics = {own.label: build_metric(own.spec, {}) for own in choice.metrics}
    scored = score(apart, data, metrics, requested.ceiling_readout, Workspace())
    table = pd.DataFrame(
        {"row": label(choice.spec.name, layer, {}), "draw": draw, **_numbers(own)}
        for (layer, draw), one in zip(names, scored.values(), strict=True)
        for own in one.scores
        if own.subset == ALL and own.status == OK
    )
    title = f"{choice.label} on {study.title}"
    axis = "training set (0: as recorded)"
    figure = score_panels(title, table, "draw", axis)
    return _explanation("resample", f"{title}, by {axis}", table, "draw", figure, [0])


def _numeric_axis(settings: Sequence[Mapping[str, Any]], varied: Sequence[str]) -> str:
    """Of the parameters that are quantities, the one with the most values; "" if there is none.

    A seed is a number but no quantity: nothing lies between two seeds.
    """
    counts = {
        key: len({setting[key] for setting in settings})
        for key in varied
        if "seed" not in key.split("_")
        and all(isinstance(s[key], Real) and not isinstance(s[key], bool) for s in settings)
    }
    return max(counts, key=counts.__getitem__, default="")


def _numbers(own: Score) -> dict[str, Any]:
    return {key: getattr(own, key) for key in ("area", "metric", "score", "ci_low", "ci_high")}


def _resampled(sessions: SessionGroup, draw: int) -> SessionGroup:
    if draw == 0:
        return sessions
    random, splits = generator(f"training {draw}"), []
    for train, test in sessions.splits:
        ids, group = np.unique(sessions.groups[train], return_inverse=True)
        counts = np.zeros(1, int)
        while np.count_nonzero(counts) < 2:  # a penalty can't be chosen on one group
            counts = np.bincount(random.randint(len(ids), size=len(ids)), minlength=len(ids))
        splits.append((np.repeat(train, counts[group]), test))
    return replace(sessions, splits=splits)


def _explanation(
    name: str,
    title: str,
    table: pd.DataFrame,
    across: str,
    figure: Figure,
    apart: Sequence[Any] = (),
) -> Explanation:
    """`apart` are values of `across` that are shown, but left out of the spread."""
    keys = ["area", "metric", "row"]
    wide = table.pivot_table("score", across, keys, sort=False)
    wide.loc["SD"] = wide.drop(list(apart)).std()
    summary = f"{title}\n{wide.T.round(3).to_string()}"
    return Explanation(name, summary, table, {name: figure})
