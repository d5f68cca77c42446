"""A model fitted once and for all, to predict new images with: the protocol without its scoring."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmark_core.data.new_images import stimuli_like
from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.data.stimuli import Stimuli
from benchmark_core.data.view import WHOLE, View
from benchmark_core.devices import full_precision
from benchmark_core.errors import InputError, Unavailable, V1benchError, unknown
from benchmark_core.plugin_api.loaded_model import LoadedModel
from benchmark_core.protocol.feature_matrix import feature_matrices
from benchmark_core.protocol.layers import Layer, ReadoutInput
from benchmark_core.protocol.leaks import watch_for_leaks
from benchmark_core.protocol.maps import why_no_map
from benchmark_core.protocol.model_selection import least_error
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.training import Training
from benchmark_core.protocol.views import with_view
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.results.result import BEST
from benchmark_core.results.scored import UNIT_LABELS

NEW_IMAGES = 256  # predicted at once


@dataclass(frozen=True)
class _Part:
    """One fit, by which its units `won` are predicted. An encoding model has no `reader`."""

    name: str
    view: View
    loaded: LoadedModel
    reader: ReadoutInput | None
    training: Training
    won: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The training stimuli, among the layer's."""
        training = self.training
        return np.searchsorted(training.layer.stimuli, training.sessions.stimuli[training.train])

    def features(self, stimuli: Stimuli, rows: np.ndarray) -> np.ndarray:
        name, images = (
            self.training.layer.name,
            self.loaded.present(stimuli.through(self.view), rows),
        )
        if self.reader is None:
            return self.loaded.inputs(images)
        return np.concatenate([self.loaded.features(own, [name])[name].copy() for own in images])

    def predict(self, features: np.ndarray) -> np.ndarray:
        inputs: Any = features.copy()
        if self.reader is not None:
            inputs = self.reader.of_new(self.reader.matrix.like(features), self.rows)
        offset = self.training.sessions.offset[self.training.units]
        return (self.training.fit.predict(inputs) + offset)[:, self.won]

    def labels(self) -> pd.DataFrame:
        sessions, units = self.training.sessions, self.training.units[self.won]
        labels = {name: getattr(sessions, name)[units] for name in UNIT_LABELS}
        return pd.DataFrame(labels | {"chosen": self.name, "view": self.view})


@dataclass(frozen=True, repr=False)
class FittedModel:
    """What `benchmark_core.fit` returns. Its columns of predictions are the rows of `units`."""

    label: str
    _parts: Sequence[_Part]
    _order: np.ndarray  # puts the parts' units back in the dataset's order
    _stimuli: Stimuli
    _importable: Callable[[], AbstractContextManager[Any]] = field(default=nullcontext)

    def __repr__(self) -> str:
        return f"<{self.label}, fitted to {len(self.units)} units>"

    @cached_property
    def units(self) -> pd.DataFrame:
        """Each unit's subject, session, area and id, its `view`, and what was `chosen` for it."""
        table = pd.concat([part.labels() for part in self._parts])
        return table.iloc[self._order].reset_index(drop=True)

    def predict(self, images: Any, pixel_range: tuple[float, float] | None = None) -> np.ndarray:
        """Each unit's response to each image, (image, unit), in the recordings' own scale.

        images
            (image, y, x[, rgb]), or a list of images of any sizes. They are shown as the dataset's
            were: in the same frame and visual angle, and through each unit's view.
        pixel_range
            The values of black and white. By default the dataset's, for images of its number type.
        """
        if self._parts[0].loaded.stimulus_ids is not None:
            raise InputError(f"{self.label} is stored features, which can't be shown new images.")
        stimuli = stimuli_like(self._stimuli, images, pixel_range)
        return self.predict_rows(stimuli, np.arange(len(stimuli)))

    def predict_rows(self, stimuli: Stimuli, rows: np.ndarray) -> np.ndarray:
        """`predict`, for stimuli that are prepared already."""
        batches = []
        with self._importable(), full_precision():
            for some in np.split(rows, range(NEW_IMAGES, len(rows), NEW_IMAGES)):
                distinct = {(part.name, part.view): part for part in self._parts}
                shown = {key: part.features(stimuli, some) for key, part in distinct.items()}
                batches.append(np.hstack([p.predict(shown[p.name, p.view]) for p in self._parts]))
        return np.vstack(batches)[:, self._order]

    @property
    def model(self) -> Any:
        """The inner model: a fitted encoding model, or the feature model."""
        if self._parts[0].reader is None:
            return self.readout
        return self._only({str(p.loaded.setting): p.loaded.model for p in self._parts}, "model")

    @property
    def readout(self) -> Any:
        """The fitted readout, such as a scikit-learn estimator."""
        return self._only({id(p): p.training.fit.fitted for p in self._parts}, "fit")

    @cached_property
    def weights(self) -> np.ndarray:
        """A linear readout's weights on the layer's features: (unit, *the layer's shape).

        A prediction is their product with the features, plus a constant for each unit. Maps past
        the retinotopic readout's limit have weights on the maps as they were averaged down.
        """
        self._only({part.name: None for part in self._parts}, "layer")
        weights = []
        for part in self._parts:
            coef = getattr(part.training.fit.fitted, "coef_", None)
            if part.reader is None or coef is None:
                raise InputError(f"{self.label} has no linear readout. See .model and .readout.")
            coef = np.atleast_2d(coef)
            weights.append(part.reader.weights(coef[part.won], part.rows))
        return np.concatenate(weights)[self._order]

    def _only(self, options: dict[Any, Any], what: str) -> Any:
        if len(options) > 1:
            raise InputError(
                f"{self.label} has more than one {what} here; see .units. Fit one session=, or one "
                "area, as in dataset[area=V1], or name one layer."
            )
        return next(iter(options.values()))


def fit_model(
    model: RequestedModel, label: str, data: PreparedDataset, session: str | None
) -> FittedModel:
    """Fit to the declared training stimuli, or to all the stimuli where there is no split."""
    if len(model.rows) > 1 and BEST not in model.rows:
        raise InputError(f"Name one layer of {model.spec.name}, or none to have the best chosen.")
    parts, places = [], []
    for sessions in sessions_for(model, data, session).session_groups:
        candidates = _candidates(model, data.stimuli, sessions)
        labels = sessions.session if model.first.encodes else sessions.area
        best = dict.fromkeys(labels.tolist(), 0)
        if len(candidates) > 1:
            errors = np.empty((len(candidates), len(labels)))
            for k, training in ((k, p.training) for k, own in enumerate(candidates) for p in own):
                errors[k, training.units] = training.error()
            best = least_error(errors, labels)
        for k, part in ((k, part) for k, own in enumerate(candidates) for part in own):
            units = part.training.units
            won = np.array([best[name] == k for name in labels[units].tolist()])
            won &= session is None or sessions.session[units] == session
            if won.any() and part.training.fit:  # fitted now, while its plugin is importable
                parts.append(replace(part, won=won))
                places += [(data.given_order.index(sessions.session[u]), u) for u in units[won]]
    order = np.array(sorted(range(len(places)), key=places.__getitem__))
    return FittedModel(label, parts, order, data.stimuli)


def training_rows(sessions: SessionGroup) -> np.ndarray:
    return sessions.splits[0][0] if len(sessions.splits) == 1 else np.arange(len(sessions.stimuli))


def sessions_for(
    model: RequestedModel, data: PreparedDataset, session: str | None
) -> PreparedDataset:
    """The part of a dataset that one session's fits depend on; all of it, without a session.

    A readout shares its penalty and its choice of layer with other sessions of the same stimuli.
    """
    if not data.session_groups:
        raise InputError(
            f"The dataset has {data.in_place_of_units} only, so there are no responses to fit."
        )
    if model.first.stimulus_ids is not None:
        data = with_view(data, WHOLE)
    groups = [own for own in data.session_groups if session is None or session in own.session]
    if not groups:
        raise unknown("session", str(session), {s for g in data.session_groups for s in g.session})
    if session is not None and model.first.encodes:
        groups = [groups[0].with_units(np.flatnonzero(groups[0].session == session))]
    return replace(data, session_groups=groups, rdm_sets=[])


def _candidates(
    model: RequestedModel, stimuli: Stimuli, sessions: SessionGroup
) -> list[list[_Part]]:
    """Each layer under each setting, as its fits to each population."""
    problem: V1benchError | None = None
    found: dict[str, list[_Part]] = {}
    train, views = training_rows(sessions), sessions.views_in(-1)
    for setting, view in product(model.settings, sorted(set(views))):
        loaded, learner = model.load(setting), model.learner(setting)
        images = loaded.present(stimuli.through(view), sessions.stimuli)
        layers: list[tuple[Layer, ReadoutInput | None]] = []
        if loaded.encodes:
            layers.append((Layer("", sessions.stimuli, loaded.inputs(images)), None))
        else:
            names, memory = model.available_layers(loaded), Workspace().feature_memory
            problem = problem if names else Unavailable(loaded.unavailable[model.rows[0]])
            for name, matrix in feature_matrices(loaded, images, names, memory).items():
                if learner.needs == "maps" and (why := why_no_map(name, matrix.shape)):
                    problem = why
                    continue
                reader = ReadoutInput(matrix, learner.needs, loaded.standardize, model.device)
                layers.append((reader.layer(name, sessions.stimuli), reader))
        for layer, own in layers:
            if not learner.trusted and not found:
                with watch_for_leaks(Training.first(learner, layer, sessions)):
                    pass
            name = model.describe(layer.name, setting)
            for population in learner.populations(sessions):
                if len(units := population[views[population] == view]):
                    training = Training(learner, layer, sessions, train, units)
                    part = _Part(name, view, loaded, own, training, units)
                    found.setdefault(name, []).append(part)
    if problem and not found:
        raise problem
    return list(found.values())
