"""One session's neurons under one model: how well each is predicted, and a screen to probe it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.data.view import WHOLE, View
from benchmark_core.errors import unknown
from benchmark_core.explain.study import Study
from benchmark_core.plugin_api.metric import Predicted
from benchmark_core.plugin_api.models import Input
from benchmark_core.protocol.evaluate import evaluate
from benchmark_core.protocol.fit import FittedModel, fit_model, sessions_for
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.results.scored import UNIT_LABELS
from benchmark_core.scoring.correlation import pearson
from benchmark_core.scoring.splits import spread

FRAME_PIXELS = 1 << 25  # held at once
SAMPLE = 100  # stimuli, for their usual grey and contrast


@dataclass(frozen=True)
class Neurons:
    """Use it while the model's plugin is imported. Its units are numbered as in `recorded`.

    recorded
        The session's units alone. `data` has all that their fits depend on.
    predicted
        Their held-out predictions, as `run` makes them.
    named
        The units that the user asked for, if any.
    """

    label: str
    model: RequestedModel
    data: PreparedDataset
    recorded: SessionGroup
    predicted: Predicted
    named: list[int]

    @classmethod
    def of(
        cls, label: str, model: RequestedModel, study: Study, session: Any, units: Any
    ) -> "Neurons":
        """`model` has one row. `session` is by default the first, and `units` are ids in it."""
        session = str(study.data.session_groups[0].session[0] if session is None else session)
        data = sessions_for(model, study.data, session)
        (sessions,) = data.session_groups
        recorded = sessions.with_units(own := np.flatnonzero(sessions.session == session))
        named = []
        for name in dict.fromkeys(map(str, np.atleast_1d(units))):
            if name not in recorded.unit:
                raise unknown(f"unit of session {session}", name, recorded.unit.tolist())
            named += np.flatnonzero(recorded.unit == name).tolist()
        (table,) = evaluate(model, data, {}, Workspace()).values()
        if table.predictions.problem:
            raise table.predictions.problem
        predicted = table.predictions.responses[0].select(np.arange(len(sessions.held_out)), own)
        return cls(label, model, data, recorded, predicted, named)

    @property
    def session(self) -> str:
        return str(self.recorded.session[0])

    @cached_property
    def r(self) -> np.ndarray:
        """Validation r, (unit,)."""
        return pearson(self.predicted.centred, self.recorded.responses[self.recorded.held_out])

    @cached_property
    def fitted(self) -> FittedModel:
        return fit_model(self.model, self.label, self.data, self.session)

    @cached_property
    def views(self) -> np.ndarray:
        """Those of `fitted`, (unit,)."""
        return self.recorded.views_in(-1)

    def labels(self, units: Sequence[int]) -> pd.DataFrame:
        labels = {key: getattr(self.recorded, key)[list(units)] for key in UNIT_LABELS}
        return pd.DataFrame(labels | {"r": self.r[list(units)]})

    def name(self, unit: int) -> str:
        """For a figure. It has the area too, if the session has several."""
        own, areas = f"unit {self.recorded.unit[unit]}", self.recorded.area
        return f"{own}\n{areas[unit]}" if len(set(areas)) > 1 else own

    def caption(self, unit: int) -> str:
        return f"{self.name(unit)}\nr = {self.r[unit]:.2f}"

    def choose(self, best: int, r: np.ndarray | None = None) -> list[int]:
        """The units that were named, or else the `best` by `r`, which is by default their own."""
        return self.named or np.argsort(-(self.r if r is None else r))[:best].tolist()

    def describe(self, units: Sequence[int]) -> str:
        """The end of a title: where these units are from, and how they were chosen."""
        views = set(self.views[list(units)])
        seen = f", in {min(views)}" if len(views) == 1 else ", each in its area's view"
        chosen = f". The {len(units)} best predicted of {len(self.r)} units"
        return f"session {self.session}" + seen * (views != {WHOLE}) + chosen * (not self.named)

    @property
    def note(self) -> str:
        """For a summary, since the r of units that were picked for it flatters."""
        typical = f"The mean of all {len(self.r)} units is {self.r.mean():.2f}."
        return f"r is validation r, as `run` scores it. {typical}"

    @cached_property
    def screens(self) -> dict[View, "Screen"]:
        return {view: Screen(self.fitted, self.data, view) for view in set(self.views)}


@dataclass(frozen=True)
class Screen:
    """Shows a fitted model grey pictures that fill one view, in the dataset's own pixels."""

    fitted: FittedModel
    data: PreparedDataset
    view: View

    @cached_property
    def place(self) -> tuple[slice, slice]:
        """The rows and columns of the dataset's frame that lie in the view."""
        height, width = frame = self.data.stimuli.shape
        top, left, side = (0, 0, max(frame)) if self.view == WHOLE else self.view.box(frame)
        return slice(max(top, 0), min(top + side, height)), slice(
            max(left, 0), min(left + side, width)
        )

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.place
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def batch(self) -> int:
        """How many pictures to hold at once."""
        return max(1, FRAME_PIXELS // math.prod(self.data.stimuli.shape))

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The stimuli's mean grey in the view, and the mean of their SDs there: their contrast."""
        (sessions,) = self.data.session_groups
        sample = [self.stimulus(row) for row in spread(sessions.stimuli, SAMPLE)]
        return float(np.mean(sample)), float(np.std(sample, axis=(1, 2)).mean())

    def stimulus(self, row: int) -> np.ndarray:
        """One of the dataset's stimuli as a picture."""
        return self.data.stimuli.batch(np.array([row]), Input(square=False))[0][self.place].copy()

    def frames(self, pictures: np.ndarray) -> np.ndarray:
        """Pictures, (picture, *shape), as whole images. The model sees nothing of the rest."""
        frames = np.full((len(pictures), *self.data.stimuli.shape), self.levels[0], np.float32)
        frames[:, *self.place] = pictures
        return frames

    def respond(self, pictures: np.ndarray) -> np.ndarray:
        """Every unit's prediction for pictures in [0, 1]: (picture, unit)."""
        responses = []
        for some in np.split(pictures, range(self.batch, len(pictures), self.batch)):
            rows = np.arange(len(some))
            stimuli = replace(
                self.data.stimuli, images=self.frames(some), order=rows, ranges={"float32": (0, 1)}
            )
            responses.append(self.fitted.predict_rows(stimuli, rows))
        return np.vstack(responses)
