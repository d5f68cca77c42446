"""Each neuron's best-matching network unit, chosen on training stimuli and scored on the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.data.stimuli import Stimuli
from benchmark_core.errors import ContractError, InputError
from benchmark_core.explain.drawing import field_grid, layer_histogram
from benchmark_core.explain.study import Explanation, Plugins, Study, imported
from benchmark_core.plugin_api.loaded_model import LoadedModel
from benchmark_core.protocol.feature_matrix import FeatureMatrix, feature_matrices
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.scoring.bootstrap import MIN_GROUPS
from benchmark_core.scoring.correlation import pearson

BLOCK_COLUMNS = 4096


@dataclass
class _Best:
    """Each neuron's best unit so far on one training set, and its z-scored held-out activity."""

    train: np.ndarray
    test: np.ndarray
    targets: np.ndarray  # (neuron, training stimulus), centred and of unit norm
    r: np.ndarray
    layer: np.ndarray
    column: np.ndarray
    top: np.ndarray  # the training stimulus that drives the unit most
    held_out: np.ndarray  # (held-out stimulus, neuron)

    @classmethod
    def start(cls, responses: np.ndarray, train: np.ndarray, test: np.ndarray) -> "_Best":
        neurons = responses.shape[1]
        centred = responses[train] - responses[train].mean(axis=0)
        targets = (centred / _norms(centred)).T.astype(np.float32)
        layer, column, top = np.zeros((3, neurons), int)
        return cls(
            train,
            test,
            targets,
            np.full(neurons, -2.0),
            layer,
            column,
            top,
            np.zeros((len(test), neurons)),
        )

    def meet(self, features: np.ndarray, layer: int, first: int) -> None:
        centred = features[self.train]
        mean = centred.mean(axis=0)
        centred -= mean
        norms = _norms(centred, 1e-5 * np.abs(mean) * len(centred) ** 0.5)
        centred /= norms
        r = self.targets @ centred
        columns = r.argmax(axis=1)
        top = r[np.arange(len(r)), columns]
        better = (
            top > self.r + 1e-6
        )  # a tie, as of a pooled unit with its source, goes to the first
        columns = columns[better]
        self.r[better], self.layer[better], self.column[better] = (
            top[better],
            layer,
            first + columns,
        )
        self.top[better] = self.train[centred[:, columns].argmax(axis=0)]
        activity = features[np.ix_(self.test, columns)] - mean[columns]
        self.held_out[:, better] = activity / norms[columns] * len(centred) ** 0.5


def best_units(
    model: Any, dataset: Any, *, pictures: int = 6, plugins: Plugins = ()
) -> Explanation:
    """A row for each neuron and stimulus subset, the histogram of layers, and deconvnet pictures.

    Under folds each fold chooses its own unit: `r` pools them, the histogram counts them all, and
    the row names the unit that was chosen most often. `pictures` is how many neurons to draw.

    >>> best_units("alexnet", "simulated-macaque").table
    """
    study = Study.of([model], dataset, plugins, "full")  # a network unit has its own field
    (choice,), data = study.models, study.data
    rows: list[dict[str, Any]] = []
    votes: list[tuple[str, str, str]] = []
    with imported(choice) as requested:
        loaded, layers = requested.first, requested.available_layers(requested.first)
        if requested.settings[1:] or choice.readout_key in choice.params or not layers:
            raise InputError(
                f"This analysis matches single units of a model's layers, so {choice.label} must "
                "have layers, one setting and no readout."
            )
        for sessions in data.session_groups:
            images = loaded.present(data.stimuli, sessions.stimuli)
            matrices = feature_matrices(loaded, images, layers, Workspace().feature_memory)
            for subset, bests in _search(sessions, data, matrices).items():
                rows += _rows(data, sessions, subset, bests, matrices)
                votes += [
                    (area, subset, layers[k])
                    for best in bests
                    for area, k in zip(sessions.area, best.layer, strict=True)
                ]
            for matrix in matrices.values():
                matrix.close()
        table = pd.DataFrame(rows)
        if table.empty:
            raise InputError(f"{study.title} has too few training stimuli to choose units on.")
        counts = pd.DataFrame(votes, columns=["area", "subset", "layer"]).value_counts()
        shares = counts.unstack().reindex(columns=layers).fillna(0)
        shares = shares.div(shares.sum(axis=1), axis=0)
        title = f"{choice.label} on {study.title}"
        figures = {"best-layers": layer_histogram(f"Best-matching layers: {title}", shares)}
        arrays: dict[str, np.ndarray] = {}
        if pictures > 0 and hasattr(loaded.model, "deconvolve"):
            figures["deconvnet"] = _pictures(loaded, data, table, pictures, title, arrays)
    means = table.groupby(["area", "subset"])[["training_r", "r"]].mean()
    summary = f"{title}: the share of neurons that each layer matches best, and the units' mean r\n"
    summary += shares.join(means).round(2).to_string()
    summary += (
        "\nThese are not the leaderboard's scores: r is held out, but is of one network unit, with "
        "no readout, on the whole images.\n"
        "training_r is on the stimuli that chose the unit, and flatters it."
    )
    return Explanation("best-units", summary, table, figures, arrays)


def _search(
    sessions: SessionGroup, data: PreparedDataset, matrices: Mapping[str, FeatureMatrix]
) -> dict[str, list[_Best]]:
    """For each subset that is large enough, the best units of each fold."""
    searches = {}
    for subset in data.subsets:
        inside = data.table.in_subset(subset, sessions.stimuli)
        splits = [(train[inside[train]], test[inside[test]]) for train, test in sessions.splits]
        splits = [(train, test) for train, test in splits if len(test)]
        if splits and min(len(train) for train, _ in splits) >= MIN_GROUPS:
            searches[subset] = [_Best.start(sessions.responses, *split) for split in splits]
    for layer, (name, matrix) in enumerate(matrices.items()):
        for first in range(0, matrix.width, BLOCK_COLUMNS):
            features = matrix.read(None, slice(first, first + BLOCK_COLUMNS))
            if not np.isfinite(features).all():
                raise ContractError(f"Layer {name!r} has NaN or infinite values.")
            for bests in searches.values():
                for best in bests:
                    best.meet(features, layer, first)
    return searches


def _rows(
    data: PreparedDataset,
    sessions: SessionGroup,
    subset: str,
    bests: list[_Best],
    matrices: Mapping[str, FeatureMatrix],
) -> Iterator[dict[str, Any]]:
    test = np.concatenate([best.test for best in bests])
    r = pearson(np.concatenate([best.held_out for best in bests]), sessions.responses[test])
    ids = data.stimuli.ids[sessions.stimuli]
    for n in range(len(sessions.unit)):
        chosen = Counter((best.layer[n], best.column[n]) for best in bests)
        (layer, column), folds = chosen.most_common(1)[0]
        name, matrix = list(matrices.items())[layer]
        top = next(
            best.top[n] for best in bests if (best.layer[n], best.column[n]) == (layer, column)
        )
        yield {
            **{
                key: str(getattr(sessions, key)[n])
                for key in ("subject", "session", "area", "unit")
            },
            "subset": subset,
            "layer": name,
            "position": matrix.position(column),
            "top_stimulus": str(ids[top]),
            "share_of_folds": folds / len(bests),
            "training_r": np.mean([best.r[n] for best in bests]),
            "r": r[n],
        }


def _pictures(
    loaded: LoadedModel,
    data: PreparedDataset,
    table: pd.DataFrame,
    count: int,
    title: str,
    arrays: dict[str, np.ndarray],
) -> Figure:
    """For each area's best-matched neurons, each subset's unit in its top stimulus."""
    keys, subsets = ["area", "session", "unit"], list(table.subset.unique())
    ranked = table.groupby(keys).r.mean().sort_values(ascending=False)
    neurons = (
        ranked.groupby("area")
        .head(-(-count // table.area.nunique()))
        .sort_index(level=0, sort_remaining=False)
        .index
    )
    rows: dict[str, list[np.ndarray | None]] = {}
    captions = {}
    for k, neuron in enumerate(neurons):
        own = table[(table[keys] == np.array(neuron)).all(axis=1)].set_index("subset")
        rows[name := "\n".join(neuron)] = [None] * len(subsets)
        for subset, unit in own.iterrows():
            picture = _picture(loaded, data.stimuli, unit)
            arrays["/".join([*neuron[1:], subset])] = rows[name][subsets.index(subset)] = picture
            captions[k, subsets.index(subset)] = f"{unit.layer}, r = {unit.r:.2f}"
    return field_grid(
        f"Deconvnet pictures: {title}. The best-matched neurons, so r is not typical.",
        rows,
        subsets,
        captions,
    )


def _picture(loaded: LoadedModel, stimuli: Stimuli, unit: Any) -> np.ndarray:
    """Cropped to the pixels that reach the unit."""
    image = stimuli.batch(np.flatnonzero(stimuli.ids == unit.top_stimulus), loaded.input)[0]
    picture = loaded.model.deconvolve(image, unit.layer, unit.position)
    y, x = np.nonzero(np.abs(picture).sum(axis=2))
    return picture[y.min() : y.max() + 1, x.min() : x.max() + 1] if len(y) else picture


def _norms(centred: np.ndarray, rounding: np.ndarray | float = 0) -> np.ndarray:
    """Infinite for a constant column, which then correlates 0."""
    norms = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return np.where(norms > rounding, norms, np.inf)
