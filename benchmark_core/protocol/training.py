"""One fit of a readout or an encoding model, to some stimuli and units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmark_core.data.prepared import SessionGroup
from benchmark_core.plugin_api.learner import IMAGES, Fit, Learner
from benchmark_core.protocol.layers import Layer
from benchmark_core.scoring.correlation import centre, pearson
from benchmark_core.scoring.ridge_path import CHUNK_ROWS
from benchmark_core.scoring.splits import N_FOLDS


@dataclass(frozen=True)
class Training:
    """`train` are rows of `sessions.responses`, and `units` its columns. No other row is seen."""

    learner: Learner
    layer: Layer
    sessions: SessionGroup
    train: np.ndarray
    units: np.ndarray

    @classmethod
    def first(cls, learner: Learner, layer: Layer, sessions: SessionGroup) -> "Training":
        """That of the first fold and the first population."""
        return cls(
            learner, layer, sessions, sessions.splits[0][0], learner.populations(sessions)[0]
        )

    @property
    def responses(self) -> np.ndarray:
        return self.sessions.responses[np.ix_(self.train, self.units)]

    @property
    def fit(self) -> Fit:
        # Not a cached_property, whose one lock in Python 3.11 would let only one fit run at once.
        if "fit" not in self.__dict__:
            self.__dict__["fit"] = self.fit_to(self.responses)
        return self.__dict__["fit"]

    def fit_to(self, responses: np.ndarray) -> Fit:
        groups, areas = self.sessions.groups[self.train], self.sessions.area[self.units]
        return self.learner.fit(self.inputs(self.train), responses, groups, areas)

    def inputs(self, rows: np.ndarray) -> Any:
        return self.layer.inputs(self.sessions.stimuli[rows], self.sessions.stimuli[self.train])

    def centred_predictions(self, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the rows `test`, less the mean prediction for the training stimuli; and that mean."""
        held_out = self.fit.predict(self.inputs(test)).copy()  # a model may reuse its buffer
        # In parts, since the inputs are copied, and may be most of the memory.
        parts = np.array_split(self.train, -(-len(self.train) // CHUNK_ROWS))
        fitted = [self.fit.predict(self.inputs(rows)).copy() for rows in parts]
        centred, mean = centre(held_out, np.concatenate(fitted))
        del self.__dict__["fit"]  # it may be large
        return centred.astype(np.float32), mean

    def error(self) -> np.ndarray:
        """Each unit's cross-validated error within the training stimuli.

        It is a readout's own, or else 1 - r on the last fifth of the groups, fitted to the rest.
        """
        if self.learner.needs != IMAGES and self.fit.error is not None:
            return np.broadcast_to(self.fit.error, len(self.units))
        groups = self.sessions.groups[self.train]
        ids = np.unique(groups)
        last = np.isin(groups, ids[-max(1, len(ids) // N_FOLDS) :])
        rest = replace(self, train=self.train[~last])
        return 1 - pearson(rest.fit.predict(rest.inputs(self.train[last])), self.responses[last])
