"""The protocol on a dataset of histograms. Nothing is fitted. See docs/tuning.md."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np

from benchmark_core.data.histograms import Histogram, neurons_in
from benchmark_core.data.prepared import ALL, PreparedDataset
from benchmark_core.errors import ContractError, NotApplicable, V1benchError, describe
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.metric import Ceiling, Metric, TuningMetric
from benchmark_core.protocol.ceilings import Band
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.scores import ScoreTable
from benchmark_core.protocol.unit_tuning import SAMPLED, Tuning, layer_tuning, why_untestable
from benchmark_core.protocol.workspace import Store, Workspace
from benchmark_core.results.result import FAILED, NOT_APPLICABLE, Score
from benchmark_core.scoring.bootstrap import average, draw_counts, generator, halves
from benchmark_core.scoring.comparison import compare

HISTOGRAMS_ONLY = "the dataset has only histograms of tuning properties"
NO_DEGREES = "the model declares no degrees; give them as in NAME[degrees=8]"
CHOOSING_SPLITS, UNIT_DRAWS = 10, 100

Values = dict[str, np.ndarray]  # by property, its score in the data and each draw: (1 + draw,)


def evaluate_tuning(
    model: RequestedModel,
    data: PreparedDataset,
    metrics: Mapping[str, Metric],
    workspace: Workspace,
) -> dict[str, ScoreTable]:
    """A table for each of the model's rows, as from `evaluate`."""
    if why := why_unscorable(model, metrics):
        return {row: ScoreTable(Predictions(problem=why)) for row in model.rows}

    # Show gratings to each layer under each setting, and measure its units' properties.
    found: dict[tuple[str, str], Tuning | V1benchError] = {}
    for setting in model.settings:
        loaded = model.load(setting)
        for layer, tuning in layer_tuning(loaded, model.needed_layers(loaded), workspace).items():
            found[layer, model.describe(layer, setting)] = tuning

    # Choose among each row's candidates, and score each property and their mean.
    scorers = {
        name: Scorer(name, metric, data.histograms, workspace.ceilings.get(name))
        if isinstance(metric, TuningMetric)
        else None
        for name, metric in metrics.items()
    }
    return {row: _table(dict(model.candidates_of(row, found)), scorers, data) for row in model.rows}


def why_unscorable(model: RequestedModel, metrics: Mapping[str, Metric]) -> NotApplicable | None:
    """What can be told without showing an image."""
    if not any(isinstance(metric, TuningMetric) for metric in metrics.values()):
        return NotApplicable(f"{HISTOGRAMS_ONLY.capitalize()}. Leave out --metric to score those.")
    return why_untestable(model.first)


def _table(
    candidates: Mapping[str, Tuning | V1benchError],
    scorers: Mapping[str, "Scorer | None"],
    data: PreparedDataset,
) -> ScoreTable:
    usable = {name: own for name, own in candidates.items() if not isinstance(own, V1benchError)}
    problems = [own for own in candidates.values() if isinstance(own, V1benchError)]
    # What is missing can be passed over; what is broken must not be hidden by a search.
    if (broken := [own for own in problems if isinstance(own, ContractError)]) or not usable:
        return ScoreTable(Predictions(problem=(broken or problems)[0]))

    table, (area,) = ScoreTable(row := Predictions()), data.areas
    for name, scorer in scorers.items():
        status, reason = NOT_APPLICABLE, HISTOGRAMS_ONLY
        if scorer:
            try:
                values, chosen = scorer.of_best(usable)
                scored = list(scorer.scores(values))
            except Exception as error:  # a broken metric costs the others nothing
                status, reason = FAILED, f"The metric {name} failed: {describe(error)}"
            else:
                usual = {k: usable[own.most_common(1)[0][0]][k] for k, own in chosen.items()}
                row.tuning = row.tuning or usual
                for own in scorer.subsets[ALL] if len(usable) > 1 else ():
                    row.choices[f"{name} {area}"] += chosen[own.name]
                table.scores += [own for own, _ in scored]
                table.draws |= {key: array for _, own in scored for key, array in own.items()}
                continue
        table.scores += [Score(area, subset, name, status, reason) for subset in data.subsets]
    return table


class Scorer:
    """One metric on each property. Every model gets the same draws."""

    def __init__(
        self,
        name: str,
        metric: TuningMetric,
        histograms: Sequence[Histogram],
        store: Store | None = None,
    ) -> None:
        self.name, self.metric, self.histograms = name, metric, histograms
        self.store = store or Store()
        # The histograms that each subset is the mean over.
        self.subsets = {ALL: [own for own in histograms if own.ranked]}
        self.subsets |= {own.name: [own] for own in histograms}

    def of_best(self, candidates: Mapping[str, Tuning]) -> tuple[Values, dict[str, Counter[str]]]:
        """The scores of a row that chooses among candidates, and its choices, by property.

        Each half of the animals or neurons scores the candidate that the other half chose. A half
        matches anything less well than the whole sample does, so each candidate gets back what
        halving costs it on average. If one is always chosen, the row has just its score.
        """
        names = list(candidates)
        measured = [h for h in self.histograms if all(h.name in c for c in candidates.values())]
        on_halves = {  # (candidate, half); halves 2k and 2k + 1 make up the whole
            h.name: np.array([self._score(own, h, _halves(h)) for own in candidates.values()])
            for h in measured
        }

        def held_out(h: Histogram, voters: Sequence[Histogram]) -> tuple[np.ndarray, Counter[str]]:
            votes = np.stack([on_halves[voter.name] for voter in voters or [h]], axis=-1)
            half, own = np.arange(votes.shape[1]), on_halves[h.name]
            chosen = average(votes).argmax(axis=0)[half ^ 1]  # by the other half
            whole = {k: self._in_draws(candidates[names[k]], h) for k in set(chosen)}
            optimism = average(average(own)[chosen] - own[chosen, half])
            draws = np.mean([whole[k] for k in chosen], axis=0) - optimism
            return draws, Counter(names[k] for k in chosen)

        values, choices, ranked = {}, {}, self.subsets[ALL]
        for h in measured:
            # Another histogram of its study may hold the same neurons in the other half. Without
            # those votes it could gain from a layer of its own, so it takes the worse of the two.
            apart = [own for own in ranked if own.study != h.study or own.sample == h.sample]
            ways = [apart] if len(apart) == len(ranked) else [ranked, apart]
            found = (held_out(h, voters) for voters in ways)
            values[h.name], choices[h.name] = min(found, key=lambda own: own[0][0])
        return values, choices

    def scores(self, values: Values) -> Iterator[tuple[Score, dict[str, np.ndarray]]]:
        """Each subset's score, with its draws by their arrays' names."""
        for subset, members in self.subsets.items():
            blank = Score(members[0].area, subset, self.name, ranked=members[0].ranked)
            if members[0].name not in values:
                yield replace(blank, status=NOT_APPLICABLE, reason=NO_DEGREES), {}
                continue
            draws, band = np.mean([values[h.name] for h in members], axis=0), self.bands[subset]
            # The study with the fewest groups gives the degrees of freedom, to be safe.
            point, groups = float(draws[0]), min(len(own.groups) for own in members)
            margin = float(compare(draws[:1], draws[None, 1:], groups).margins()[0])
            if not np.isfinite(point + margin):
                raise ContractError("It gave NaN. Return a number even if no unit has a property.")
            kinds = {"animals" if own.by_animal else "neurons" for own in members}
            score = replace(
                blank,
                score=point,
                ci_low=point - margin,
                ci_high=point + margin,
                ceiling_low=band.low,
                ceiling_high=band.high,
                ceiling_kind=band.kind,
                normalised=point / band.high if band.high else None,
                groups=groups,
                n=neurons_in(members),
                resampled=" or ".join(sorted(kinds)),
            )
            arrays = {"draws": draws[1:], "ceiling_draws": np.array(band.low_draws)}
            yield score, {f"{kind}/{score.key}": own for kind, own in arrays.items() if len(own)}

    @cached_property
    def bands(self) -> dict[str, Band]:
        if stored := self.store.get(digest(self.name)):
            return {name: Band(**own) for name, own in json.loads(str(stored["bands"])).items()}
        each = {own.name: self.metric.ceiling(own, _draws(own)) for own in self.histograms}
        bands = {name: _band([each[h.name] for h in own]) for name, own in self.subsets.items()}
        text = json.dumps({name: asdict(own) for name, own in bands.items()})
        self.store.put(digest(self.name), {"bands": np.array(text)})
        return bands

    def _in_draws(self, tuning: Tuning, histogram: Histogram) -> np.ndarray:
        """Where the units are only a sample of the layer's, the draws resample them too."""
        weights, values = _draws(histogram), tuning[histogram.name]
        if SAMPLED not in tuning or not len(values):
            return self._score(tuning, histogram, weights)
        random, scores = generator(digest(values)), [self._score(tuning, histogram, weights[:1])]
        for some in np.array_split(weights[1:], UNIT_DRAWS):
            drawn = {histogram.name: random.choice(values, len(values))}
            scores.append(self._score(drawn, histogram, some))
        return np.concatenate(scores)

    def _score(self, tuning: Tuning, histogram: Histogram, weights: np.ndarray) -> np.ndarray:
        values = np.asarray(self.metric.score(tuning[histogram.name], histogram, weights), float)
        if values.shape != (len(weights),):
            raise ContractError(
                f"It returned shape {values.shape} for {len(weights)} rows of weights. "
                "Return a number for each."
            )
        return values


def _draws(histogram: Histogram) -> np.ndarray:
    return draw_counts(len(histogram.groups), name=histogram.sample).astype(np.int32)


def _halves(histogram: Histogram) -> np.ndarray:
    return halves(len(histogram.groups), CHOOSING_SPLITS, histogram.sample)


def _band(ceilings: Sequence[Ceiling]) -> Band:
    """The mean of several properties' ceilings. An edge that one lacks is left out."""
    band, kinds = Band(), []
    if len(lows := [own.low for own in ceilings if own.low is not None]) == len(ceilings):
        point, *draws = np.mean(lows, axis=0).tolist()
        band = replace(band, low=point, low_draws=draws)
        kinds += [own.low_kind for own in ceilings]
    if len(highs := [own.high for own in ceilings if own.high is not None]) == len(ceilings):
        band = replace(band, high=float(np.mean(np.hstack(highs))))
        kinds += [own.high_kind for own in ceilings]
    return replace(band, kind=" + ".join(dict.fromkeys(kinds)) or "none")
