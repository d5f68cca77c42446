"""Several sets of held-out predictions on the protocol's bootstrap draws, so that they pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.errors import InputError
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.metric import Ceiling, Metric, Predicted, Recorded
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.scores import score
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.results.result import OK
from benchmark_core.scoring.comparison import LEVEL
from benchmark_core.scoring.correlation import weighted_pearson
from benchmark_core.scoring.variance import variances

# From predictions, responses (stimulus, unit) and weights (draw, stimulus) to (draw, unit).
Measure = Callable[[Predicted, np.ndarray, np.ndarray], np.ndarray]


def validation_r(model: Predicted, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weighted_pearson(model.centred, responses, weights)


@dataclass(frozen=True)
class AreaScores:
    """`values`, (set of predictions, 1 + draw), are means over an area's units: first in the data,
    and then in each draw of its `groups` of held-out stimuli. `inflation` is `fit_inflation`'s.
    """

    values: np.ndarray
    groups: int
    inflation: float

    def interval(self, values: np.ndarray) -> tuple[float, float, float]:
        """The estimate and 95% interval of any sum or difference of `self.values`, (1 + draw,).

        With (repeat, 1 + draw), it is of the mean over repeats, each with its own random training
        set. The variance of that mean is added, with Welch and Satterthwaite's degrees of freedom.
        """
        repeats = np.atleast_2d(values)
        mean, n = repeats.mean(axis=0), len(repeats)
        held_out = variances(mean[None, 1:], self.groups, self.inflation)[0, 1]
        training = repeats[:, 0].var(ddof=1) / n if n > 1 else 0.0
        total, margin = held_out + training, 0.0
        if total > 0:
            share = held_out / total
            freedom = 1 / (share**2 / (self.groups - 1) + (1 - share) ** 2 / max(n - 1, 1))
            margin = stdtrit(freedom, 1 - LEVEL / 2) * np.sqrt(total)
        return float(mean[0]), float(mean[0] - margin), float(mean[0] + margin)


def area_scores(
    rows: Sequence[Predictions], data: PreparedDataset, measure: Measure, readout: Learner
) -> dict[str, AreaScores]:
    """Step 5 of the protocol, for each area, over all the held-out stimuli."""
    whole = replace(data.table, subsets=np.full(len(data.stimuli), ""))
    named = {str(k): row for k, row in enumerate(rows)}
    data = replace(data, table=whole, rdm_sets=[])
    tables = score(named, data, {"own": _NoCeiling(measure)}, readout, Workspace()).values()
    areas = {}
    for scores in zip(*(table.scores for table in tables), strict=True):
        for own in (own for own in scores if own.status != OK):
            raise InputError(f"Area {own.area} can't be scored: {own.reason}.")
        values = [
            [own.score, *table.draws[f"draws/{own.key}"]]
            for own, table in zip(scores, tables, strict=True)
        ]
        first = scores[0]
        areas[first.area] = AreaScores(np.array(values), first.groups, first.inflation)
    return areas


def with_interval(estimate: float, low: float, high: float) -> str:
    return f"{estimate:.3f} [{low:.3f}, {high:.3f}]"


@dataclass
class _NoCeiling(Metric):
    measure: Measure

    def score(self, model: Predicted, data: Recorded, weights: np.ndarray) -> np.ndarray:
        return self.measure(model, data.responses, weights)

    def ceiling(self, data: Recorded, weights: np.ndarray) -> Ceiling:
        return Ceiling()
