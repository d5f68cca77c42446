"""The held-out variance that two models share, and that each explains alone."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.data.view import WHOLE, View
from benchmark_core.errors import ContractError, InputError, V1benchError
from benchmark_core.explain.drawing import panels, plain
from benchmark_core.explain.intervals import area_scores, validation_r, with_interval
from benchmark_core.explain.study import Explanation, Plugins, Study, imported, one_row
from benchmark_core.limits import refuse_past
from benchmark_core.plugin_api.metric import Predicted
from benchmark_core.protocol.extraction import extract
from benchmark_core.protocol.layers import Layer
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.results.scored import UNIT_LABELS
from benchmark_core.scoring.banded_ridge import banded_ridge
from benchmark_core.scoring.bootstrap import ratio, weighted_mean
from benchmark_core.scoring.comparison import ROUNDING
from benchmark_core.scoring.ridge import kernel_ridge

MAX_STIMULI = 10_000  # each fold decomposes about a dozen (stimulus, stimulus) matrices
FITS = ("A alone", "B alone", "joint")
# Each part as a sum of the three fits' explained variances.
PARTS = {
    **dict(zip(FITS, np.eye(3), strict=True)),
    "unique to A": np.array([0, -1, 1]),
    "shared": np.array([1, 1, -1]),
    "unique to B": np.array([-1, 0, 1]),
}

Kernels = dict[str, dict[tuple[int, View], Layer]]  # by candidate, then by session group and view


def partition(
    models: Any, dataset: Any, *, view: str = "auto", plugins: Plugins = ()
) -> Explanation:
    """Split the explained held-out variance between two feature models, by banded ridge.

    models
        Two, A and B, as `run` takes them. A layer or setting that is left open is chosen as `run`
        chooses it: for each fold and area, on training stimuli.

    The `table` has a row for each area and part: the mean R² over units, and its 95% interval.
    `arrays` has each unit's labels, and its value of each part, (unit,).

    >>> partition(["kay-wavelet", "bwt"], "simulated-macaque").table
    """
    study = Study.of_rows(models, dataset, plugins, view)
    if len(study.models) != 2:
        raise InputError(f"Give two different models, as in -m A -m B, not {len(study.models)}.")
    data, most = study.data, max(map(len, study.data.stimulus_sets))
    refuse_past("Stimuli for banded ridge", most, MAX_STIMULI, "Give a dataset with fewer.")
    names = []
    for choice in study.models:  # both are checked before either is run
        with imported(choice) as model:
            if model.first.encodes or choice.readout.label != choice.default_readout.label:
                raise InputError(
                    f"{choice.label} is fitted in its own way, and banded ridge takes the place of "
                    "the readout. Give two feature models with the default readout."
                )
            if model.first.stimulus_ids is not None and _has_views(data):
                raise InputError(
                    f"{choice.label} is stored features, which can't be shown the dataset's view. "
                    "Add --view full, so that both models see the same images."
                )
            names.append(one_row(choice, model)[0])
            readout = model.default_readout
    kernels = []
    for choice in study.models:
        with imported(choice) as model:
            kernels.append(_kernels(one_row(choice, model)[1], data))

    fits, chosen = [Predictions() for _ in FITS], [Counter[str](), Counter[str]()]
    for number, sessions in enumerate(data.session_groups):
        for fit, own in zip(fits, _cross_validate(kernels, number, sessions, chosen), strict=True):
            fit.responses[number] = own
    explained = area_scores(fits, data, explained_variance, readout)
    table = pd.DataFrame(
        [
            (area, *names, part, *own.interval(weights @ own.values))
            for (area, own), (part, weights) in product(explained.items(), PARTS.items())
        ],
        columns=["area", "A", "B", "part", "r2", "ci_low", "ci_high"],
    )
    for area, r in area_scores(fits, data, validation_r, readout).items():
        table.loc[(table.area == area) & table.part.isin(FITS), "validation_r"] = r.values[:, 0]

    title = f"A = {names[0]} and B = {names[1]}, on {study.title}"
    arrays = _by_unit(fits, data)
    figures = {"partition": _figure(title, table, arrays)}
    return Explanation("partition", _summary(title, table, chosen), table, figures, arrays)


def explained_variance(model: Predicted, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """R² of ridge's held-out predictions, in each draw: (draw, unit).

    It is about each fold's training mean, so a model that knows nothing scores 0. About the
    held-out mean it would score less, and that deficit would be counted as shared variance.
    """
    about_mean = responses - model.means[model.fold]
    total = weighted_mean(about_mean**2, weights)
    left = weighted_mean((about_mean - model.centred) ** 2, weights)
    return np.where(total[0] > 0, ratio(total - left, total), 0)


def _has_views(data: PreparedDataset) -> bool:
    return any(shown.view != WHOLE for shown in replace(data, rdm_sets=[]).presentations)


def _kernels(model: RequestedModel, data: PreparedDataset) -> Kernels:
    """Steps 1 and 2 of the protocol, with each candidate reduced to its inner products."""
    kernels: Kernels = defaultdict(dict)
    problems: dict[str, V1benchError] = {}
    learner, data = replace(model.readout, needs="kernel"), replace(data, rdm_sets=[])
    for setting in model.settings:
        loaded = model.load(setting)
        for shown in data.presentations:
            images = loaded.present(data.stimuli.through(shown.view), shown.stimuli)
            for layer in extract(model, loaded, learner, images, shown, data, {}, Workspace()):
                name = model.describe(layer.name, setting)
                if isinstance(layer.problem, ContractError):  # a search must not hide it
                    raise layer.problem
                if layer.problem:
                    problems[name] = layer.problem
                else:
                    kernels[name] |= {
                        (number, shown.view): layer for number in shown.session_groups
                    }
    if not kernels:
        raise next(iter(problems.values()))
    return kernels


def _cross_validate(
    models: list[Kernels], number: int, sessions: SessionGroup, chosen: list[Counter[str]]
) -> list[Predicted]:
    """The held-out predictions of each of `FITS`. `chosen` counts each model's candidates."""
    centred = np.zeros((len(FITS), len(sessions.held_out), len(sessions.unit)))
    means = np.array([sessions.responses[train].mean(0, float) for train, _ in sessions.splits])
    for fold, area in product(range(len(sessions.splits)), np.unique(sessions.area)):
        (train, test), views = sessions.splits[fold], sessions.views_in(fold)
        training, held_out = sessions.stimuli[train], sessions.stimuli[test]
        groups, in_area = sessions.groups[train], sessions.area == area
        units = {view: np.flatnonzero(in_area & (views == view)) for view in set(views[in_area])}
        responses = {view: sessions.responses[np.ix_(train, own)] for view, own in units.items()}

        best = []  # for each model, its layer and its fit alone, in each view
        for candidates, counts in zip(models, chosen, strict=True):
            least = np.inf
            for name, layers in candidates.items():
                fits = {}
                for view in units:
                    gram = layers[number, view].inputs(training, training)
                    fits[view] = layers[number, view], kernel_ridge(gram, responses[view], groups)
                if (error := sum(fit.error.sum() for _, fit in fits.values())) < least:
                    least, winner = error, (name, fits)
            counts[winner[0]] += 1
            best.append(winner[1])

        for view, columns in units.items():
            pair = [own[view] for own in best]
            grams = [layer.inputs(training, training) for layer, _ in pair]
            new = [layer.inputs(held_out, training) for layer, _ in pair]
            predictions = [fit.centred(own) for (_, fit), own in zip(pair, new, strict=True)]
            predictions.append(banded_ridge(grams, responses[view], groups).centred(new))
            centred[:, np.flatnonzero(sessions.fold == fold)[:, None], columns] = predictions
    return [Predicted(own, means, sessions.fold) for own in centred]


def _by_unit(fits: list[Predictions], data: PreparedDataset) -> dict[str, np.ndarray]:
    groups = data.session_groups

    def of_units(fit: Predictions, number: int) -> np.ndarray:
        responses = groups[number].responses[groups[number].held_out]
        return explained_variance(fit.responses[number], responses, np.ones((1, len(responses))))[0]

    explained = np.array(
        [np.hstack([of_units(fit, k) for k in range(len(groups))]) for fit in fits]
    )
    labels = {key: np.hstack([getattr(own, key) for own in groups]) for key in UNIT_LABELS}
    return labels | {part: weights @ explained for part, weights in PARTS.items()}


def _summary(title: str, table: pd.DataFrame, chosen: list[Counter[str]]) -> str:
    shown = table.set_index(["area", "part"])
    shown["R²"] = list(map(with_interval, shown.r2, shown.ci_low, shown.ci_high))
    shown["r"] = shown.validation_r.map(lambda r: "" if np.isnan(r) else f"{r:.3f}")
    lines = [f"Held-out variance explained: {title}", shown[["R²", "r"]].to_string()]
    for letter, counts in zip("AB", chosen, strict=True):
        if any(counts):
            fits = ", ".join(f"{name} in {n}" for name, n in counts.most_common())
            lines.append(f"Of {counts.total()} fits, {letter} was {fits}.")
    unused = table[table.part.str.startswith("unique") & (table.ci_high - table.ci_low < ROUNDING)]
    for area, part in zip(unused.area, unused.part, strict=True):
        lines.append(
            f"In {area}, no joint fit gave {part[-1]} any weight. Its 0 says that these training "
            "data found no use for it."
        )
    lines += [
        "R² is the mean over units, with its 95% interval, and is not corrected for noise.",
        "r is validation r, which for a model alone is `run`'s score.",
        "A part can fall below 0, since each fit is scored on stimuli that it didn't see.",
    ]
    return "\n".join(lines)


def _figure(title: str, table: pd.DataFrame, arrays: dict[str, np.ndarray]) -> Figure:
    figure, axes = panels(f"Variance partition: {title}", table.area.nunique(), 2, (3.4, 2.8))
    colours = ["0.75"] * len(FITS) + ["C0", "C2", "C1"]
    for (bars, dots), (area, own) in zip(axes, table.groupby("area"), strict=True):
        errors = [own.r2 - own.ci_low, own.ci_high - own.r2]
        bars.barh(own.part, own.r2, xerr=errors, color=colours)
        bars.axvline(0, color="0.3", linewidth=0.6)
        bars.invert_yaxis()
        bars.set(title=plain(area), xlabel="Held-out R², with 95% intervals")
        x, y = (arrays[part][arrays["area"] == area] for part in ("unique to A", "unique to B"))
        dots.axhline(0, color="0.7", linewidth=0.6)
        dots.axvline(0, color="0.7", linewidth=0.6)
        dots.plot(x, y, "o", markersize=3, markeredgewidth=0, alpha=0.6, color="0.2")
        dots.set(title=f"Each of {len(x)} units", xlabel="Unique to A", ylabel="Unique to B")
    return figure
