"""Step 5: each metric's score, interval and ceiling, for each area and subset."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.errors import describe
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.metric import Metric, RDMMetric, TuningMetric
from benchmark_core.protocol.by_subject import SubjectScores
from benchmark_core.protocol.ceilings import Band, band, from_other_subjects, per_column
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.subsets import OtherSubjects, Part, rdm_parts, unit_parts
from benchmark_core.protocol.workspace import Store, Workspace
from benchmark_core.results.result import FAILED, NOT_APPLICABLE, Score
from benchmark_core.scoring.across_subjects import BySubject
from benchmark_core.scoring.bootstrap import MIN_GROUPS, draw_counts
from benchmark_core.scoring.comparison import compare
from benchmark_core.scoring.distances import rdm
from benchmark_core.scoring.variance import fit_inflation

OWN_UNITS = "model RDM from the subject's own units, as no other subject saw these stimuli"
TOO_FEW = f"under {MIN_GROUPS} groups of held-out stimuli, or under 3 units for an RDM"
RDMS_ONLY = "the dataset has RDMs only"
NO_FEATURES = "an encoding model has no fixed features"


@dataclass
class ScoreTable:
    """One leaderboard row's scores, their bootstrap `draws` by array name, and what was scored."""

    predictions: Predictions
    scores: list[Score] = field(default_factory=list)
    draws: dict[str, np.ndarray] = field(default_factory=dict)


def score(
    rows: Mapping[str, Predictions],
    data: PreparedDataset,
    metrics: Mapping[str, Metric],
    ceiling_readout: Learner,
    workspace: Workspace,
) -> dict[str, ScoreTable]:
    tables = {name: ScoreTable(row) for name, row in rows.items()}
    usable = [table for table in tables.values() if not table.predictions.problem]
    for table, (name, metric) in product(usable, metrics.items()):
        if isinstance(metric, RDMMetric) and metric.needs != "rdms" and data.session_groups:
            table.predictions.rdms[name] = _predicted_rdms(table.predictions, data, metric.distance)

    for step, cell in enumerate(cells(data, metrics, ceiling_readout, workspace) if usable else ()):
        workspace.progress("scores", step, len(data.areas) * len(data.subsets) * len(metrics))
        scored = [table for table in usable if not cell.why_not(table.predictions)]
        for table in (table for table in usable if cell.why_not(table.predictions)):
            table.scores.append(Score(*cell.where, NOT_APPLICABLE, cell.why_not(table.predictions)))
        try:
            results = cell.score([table.predictions for table in scored]) if scored else []
        except Exception as error:  # a broken metric costs the others nothing
            reason = f"The metric {cell.name} failed: {describe(error)}"
            results = [(Score(*cell.where, FAILED, reason), {})] * len(scored)
        for table, (own, draws) in zip(scored, results, strict=True):
            table.scores.append(own)
            table.draws |= draws
    return tables


def cells(
    data: PreparedDataset, metrics: Mapping[str, Metric], readout: Learner, workspace: Workspace
) -> Iterator["Cell"]:
    others = cache(partial(from_other_subjects, data, readout))
    for area, subset in product(data.areas, data.subsets):
        bands: dict[str, Band] = {}
        for name, metric in metrics.items():
            store = workspace.ceilings.get(name, Store())
            yield Cell(data, (area, subset, name), metric, others, store, bands)


class Cell:
    """One metric on one area and subset. Every model gets the same parts and the same draws."""

    def __init__(
        self,
        data: PreparedDataset,
        where: tuple[str, str, str],
        metric: Metric,
        others: OtherSubjects,
        store: Store,
        bands: dict[str, Band],
    ) -> None:
        self.data, self.where, self.metric, self.store, self.bands = (
            data,
            where,
            metric,
            store,
            bands,
        )
        area, subset, self.name = where
        if isinstance(metric, RDMMetric):
            parts = list(rdm_parts(data, area, subset, metric))
        elif isinstance(metric, TuningMetric):
            parts = []
        else:
            parts = list(unit_parts(data, area, subset, metric, others))
        self.enough_stimuli, self.parts = bool(parts), [p for p in parts if p.counted.any()]
        self.groups = np.setdiff1d([group for part in self.parts for group in part.groups], -1)

    def why_not(self, row: Predictions) -> str:
        """Why this row can have no score here, or "" if it can."""
        if isinstance(self.metric, TuningMetric):
            return f"it needs {self.metric.requires}"
        if self.metric.needs != "rdms" and not self.data.session_groups:
            return RDMS_ONLY
        if not self.parts:
            return f"it needs {self.metric.requires}" if self.enough_stimuli else TOO_FEW
        return NO_FEATURES if self.metric.needs == "rdms" and self.name not in row.rdms else ""

    def weights(self, part: Part, first: int | None = None) -> np.ndarray:
        """How often each draw holds each of the part's stimuli, (1 + draw, stimulus)."""
        counts = draw_counts(len(self.groups))[:first, np.searchsorted(self.groups, part.groups)]
        return counts * np.isin(part.groups, self.groups).astype(np.int32)

    @cached_property
    def inflation(self) -> float:
        """How much the training stimuli, which the draws hold fixed, add to the variance.

        A subset gets the whole dataset's, since its stimuli may be what its own fits learn from.
        """
        if self.metric.needs == "rdms":
            return 1.0
        numbers = {part.number for part in self.parts}
        if self.metric.needs != "predictions":
            members = (own for number in numbers for own in self.data.rdm_sets[number].members)
            numbers = {member.session_group for own in members for member in own}
        fitted = (self.data.session_groups[number] for number in numbers)
        return max(fit_inflation(sessions.groups, sessions.splits) for sessions in fitted)

    def band(self) -> Band:
        shared = self.metric.shares_ceiling or self.name
        key = digest(*self.where[:2], shared)
        if shared not in self.bands and (stored := self.store.get(key)):
            self.bands[shared] = Band(**json.loads(str(stored["band"])))
        elif shared not in self.bands:
            ceilings = [self.metric.ceiling(part.data, self.weights(part)) for part in self.parts]
            self.bands[shared] = band(ceilings, self.parts, len(self.groups), things(self.metric))
            self.store.put(key, {"band": np.array(json.dumps(asdict(self.bands[shared])))})
        return self.bands[shared]

    def score(self, rows: Sequence[Predictions]) -> list[tuple[Score, dict[str, np.ndarray]]]:
        """Each row's score: the mean over units or subjects, in the data and in each draw."""
        points: list[list[np.ndarray]] = [[] for _ in rows]
        sums, counts = np.zeros((2, len(rows), len(draw_counts(len(self.groups)))))
        subjects = SubjectScores(self.parts, len(rows))

        def score_all(part: Part, which: Iterable[int], first: int | None = None) -> Iterable[Any]:
            models = (self._model(part, rows[k]) for k in which)
            return self.metric.score_all(models, part.data, self.weights(part, first))

        for part in self.parts:
            several, pooled = len(set(part.subjects)) > 1, []
            for k, own in enumerate(score_all(part, range(len(rows)))):
                values = per_column(own, part)
                if several and np.shape(own)[1:] != part.counted.shape:
                    pooled.append(k)
                subjects.add(k, part, values, k in pooled)
                points[k].append(values[0].copy())
                sums[k] += values.sum(axis=1, where=np.isfinite(values))
                counts[k] += np.isfinite(values).sum(axis=1)
            subjects.add_apart(part, pooled, score_all)
        draws = sums / np.where(counts > 0, counts, np.nan)
        return [
            self._score(np.concatenate(p), draws[k], subjects.of(k)) for k, p in enumerate(points)
        ]

    def _model(self, part: Part, row: Predictions) -> Any:
        if self.metric.needs == "predictions":
            return row.responses[part.number].select(part.rows, part.columns)
        own = row.rdms[self.name][part.number]
        return (own if own.ndim == 1 else own[part.columns])[..., part.rows]

    def _score(
        self, values: np.ndarray, draws: np.ndarray, subjects: BySubject | None
    ) -> tuple[Score, dict[str, np.ndarray]]:
        if not np.isfinite(values).all() or np.isfinite(draws).mean() < 0.5:
            # Leaving such units out would score each model on its own choice of them.
            reason = (
                f"The metric {self.name} gave NaN or infinity. Give every unit a number, such as 0 "
                "for a constant prediction, or say in `applies` which units count."
            )
            return Score(*self.where, FAILED, reason), {}
        band, groups = self.band(), len(self.groups)
        pairwise = isinstance(self.metric, RDMMetric)
        from_zero = compare(draws[:1], draws[None, 1:], groups, self.inflation, pairwise)
        point, margin = float(draws[0]), float(from_zero.margins()[0])
        alone = any(len(self.data.rdm_sets[p.number].subjects) == 1 for p in self._rdm_parts)
        own_units = self.metric.needs == "predicted rdms" and alone
        own = Score(
            *self.where,
            reason=OWN_UNITS if own_units else self._remark(len(values)),
            score=point,
            ci_low=point - margin,
            ci_high=point + margin,
            ceiling_low=band.low,
            ceiling_high=band.high,
            ceiling_kind=band.kind,
            groups=groups,
            n=len(values),
            ceiling_partial=band.partial,
            own_units=own_units,
            inflation=self.inflation,
            pairwise=pairwise,
        )
        if band.covered and band.high:
            own = replace(own, normalised=float(values[band.covered].mean() / band.high))
        arrays = {"draws": draws[1:], "ceiling_draws": np.array(band.low_draws)}
        arrays |= {f"subjects/{k}": v for k, v in vars(subjects).items()} if subjects else {}
        return own, {f"{kind}/{own.key}": array for kind, array in arrays.items() if len(array)}

    @property
    def _rdm_parts(self) -> list[Part]:
        return [] if self.metric.needs == "predictions" else self.parts

    def _remark(self, counted: int) -> str:
        requires = self.metric.requires
        return f"over the {counted} {requires}" if requires and not self._rdm_parts else ""


def things(metric: Metric) -> str:
    """What a metric's score is the mean over."""
    return {"predictions": "units", "tuning": "neurons"}.get(metric.needs, "RDMs")


def _predicted_rdms(
    row: Predictions, data: PreparedDataset, distance: str
) -> dict[int, np.ndarray]:
    """For each subject, the RDM of the predictions for the other subjects' units."""
    rdms = {}
    for number, own in enumerate(data.rdm_sets):
        patterns = [
            np.hstack(
                [row.responses[m.session_group].select(m.rows, m.columns).centred for m in of]
            )
            for of in own.members
        ]
        others = [patterns[:s] + patterns[s + 1 :] or patterns for s in range(len(patterns))]
        rdms[number] = np.array([rdm(np.hstack(parts), distance) for parts in others])
    return rdms
