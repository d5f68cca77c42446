"""Step 4: choose among layers and settings, never on the data that scores the choice."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

import numpy as np

from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.data.view import View
from benchmark_core.errors import ContractError, V1benchError
from benchmark_core.plugin_api.metric import Metric, Pairs, Predicted, RDMMetric
from benchmark_core.protocol.cross_validation import FoldFit
from benchmark_core.protocol.layers import Layer
from benchmark_core.protocol.subsets import neural_rdms, pairs_of
from benchmark_core.results.result import VALIDATION_R
from benchmark_core.scoring.splits import parts


@dataclass
class Candidate:
    """One layer under one setting: its `fits`, and its `rdms` as on `Layer` and then by view."""

    fits: list[FoldFit] = field(default_factory=list)
    rdms: dict[tuple[int, str], dict[View, np.ndarray]] = field(default_factory=dict)
    problem: V1benchError | None = None

    def add(self, layer: Layer, view: View) -> None:
        for key, rdm in layer.rdms.items():
            self.rdms.setdefault(key, {})[view] = rdm
        self.problem = self.problem or layer.problem


@dataclass
class Predictions:
    """What a leaderboard row is scored on, or else the `problem` that leaves it nothing.

    `responses` are by session group. `rdms` are by metric and then by the number of the subjects'
    RDMs: each is (pair,), or (subject, pair) where subjects chose differently. `choices` counts
    how often each candidate was chosen, for each metric and area. On a dataset of histograms
    there is only `tuning`: for each property, the values of the units that have it.
    """

    responses: dict[int, Predicted] = field(default_factory=dict)
    rdms: dict[str, dict[int, np.ndarray]] = field(default_factory=dict)
    choices: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    problem: V1benchError | None = None
    tuning: dict[str, np.ndarray] = field(default_factory=dict)


def select(
    candidates: Sequence[tuple[str, Candidate]],
    data: PreparedDataset,
    metrics: Mapping[str, Metric],
) -> Predictions:
    """One row's predictions and RDMs, put together from its named candidates."""
    problems = [own.problem for _, own in candidates if own.problem]
    broken = [problem for problem in problems if isinstance(problem, ContractError)]
    # What is missing can be passed over; what is broken must not be hidden by a search.
    if broken or (problems and len(problems) == len(candidates)):
        return Predictions(problem=(broken or problems)[0])

    row = Predictions()
    fitted = {name: own.fits for name, own in candidates if own.fits and not own.problem}
    for number, sessions in enumerate(data.session_groups):
        fits = [[fit for fit in own if fit.session_group == number] for own in fitted.values()]
        row.responses[number], chosen = pool_folds(fits, sessions)
        for label, k in chosen if len(fitted) > 1 else ():
            area = label if label in data.areas else ""
            row.choices[f"{VALIDATION_R} {area}".strip()][list(fitted)[k]] += 1

    fixed = {name: own.rdms for name, own in candidates if own.rdms and not own.problem}
    for name, metric in metrics.items() if fixed else ():
        if isinstance(metric, RDMMetric) and metric.needs == "rdms":
            row.rdms[name], chosen = _select_rdms(list(fixed.values()), data, metric)
            for area, k in chosen:
                row.choices[f"{name} {area}"][list(fixed)[k]] += 1
    return row


def least_error(errors: np.ndarray, labels: np.ndarray) -> dict[str, int]:
    """For the units of each label, the candidate with the least summed error, (candidate, unit)."""
    return {k: int(errors[:, labels == k].sum(axis=1).argmin()) for k in np.unique(labels).tolist()}


def pool_folds(
    candidates: Sequence[Sequence[FoldFit]], sessions: SessionGroup
) -> tuple[Predicted, list[tuple[str, int]]]:
    """Each fold's predictions from its best candidate; and each (area or session, candidate)."""
    centred = np.zeros((len(sessions.held_out), len(sessions.unit)), np.float32)
    means, choices = np.zeros((len(sessions.splits), len(sessions.unit))), list[tuple[str, int]]()
    for fold in range(len(sessions.splits)):
        fits = [[fit for fit in own if fit.fold == fold] for own in candidates]
        best: dict[str, int] = {}
        if len(fits) > 1:
            errors = [np.concatenate([np.asarray(fit.error) for fit in own]) for own in fits]
            best = least_error(np.array(errors), np.concatenate([f.choose_by for f in fits[0]]))
            choices += best.items()
        for k, fit in ((k, fit) for k, own in enumerate(fits) for fit in own):
            won = np.array([best.get(label, 0) == k for label in fit.choose_by.tolist()])
            if won.any():
                predictions, mean = fit.held_out()
                centred[np.ix_(sessions.fold == fold, fit.units[won])] = predictions[:, won]
                means[fold, fit.units[won]] = mean[won]
    return Predicted(centred, means, sessions.fold), choices


def _select_rdms(
    candidates: Sequence[Mapping[tuple[int, str], Mapping[View, np.ndarray]]],
    data: PreparedDataset,
    metric: RDMMetric,
) -> tuple[dict[int, np.ndarray], list[tuple[str, int]]]:
    """For each subject, the candidate that best matches other subjects, or other stimuli."""
    sets = list(enumerate(data.rdm_sets))
    groups = [data.table.groups[own.stimuli] for _, own in sets]
    options = [  # (candidate, 1 or subject, pair)
        np.array(
            [_in_view(c[n, metric.distance], own.views, groups[n], metric) for c in candidates]
        )
        for n, own in sets
    ]
    if len(candidates) == 1:
        return {n: _squeezed(options[n][0]) for n, _ in sets}, []

    neural = [neural_rdms(data, n, metric) for n, _ in sets]
    matches: dict[tuple[int, str], np.ndarray] = {}
    for n, own in sets:
        pairs, shared = pairs_of(groups[n]), options[n].shape[1] == 1
        for subjects in [[*neural[n]]] if shared else [[subject] for subject in neural[n]]:
            mine = options[n][:, 0 if shared else own.subjects.index(subjects[0])]
            found = _match(metric, mine, [neural[n][subject] for subject in subjects], pairs)
            matches |= {(n, subject): match for subject, match in zip(subjects, found, strict=True)}
    rdms, choices = {}, []
    for n, own in sets:
        every = np.broadcast_to(options[n], (len(candidates), *own.rdms.shape))
        each = every[0].copy()
        for subject, rdm in neural[n].items():
            s = own.subjects.index(subject)
            others = [
                match
                for (other, name), match in matches.items()
                if data.rdm_sets[other].area == own.area
                and (name != subject or not np.isin(groups[other], groups[n]).any())
            ]
            if others:
                chosen = [int(np.argmax(np.mean(others, axis=0)))]
                each[s] = every[chosen[0], s]
            else:
                each[s], chosen = _select_on_other_stimuli(metric, every[:, s], rdm, groups[n])
            choices += [(own.area, k) for k in chosen]
        rdms[n] = _squeezed(each)
    return rdms, choices


def _squeezed(rdms: np.ndarray) -> np.ndarray:
    return rdms[0] if (rdms == rdms[0]).all() else rdms


def _in_view(
    rdms: Mapping[View, np.ndarray], views: np.ndarray, groups: np.ndarray, metric: RDMMetric
) -> np.ndarray:
    """Each subject's RDM, with each pair as seen in its own view: (subject, pair), or (1, pair)."""
    if len(rdms) == 1:
        return np.array([*rdms.values()])
    chosen = np.vectorize(list(rdms).index)(views)
    return np.array([_mix(metric, np.array([*rdms.values()]), own, groups) for own in chosen])


def _select_on_other_stimuli(
    metric: RDMMetric, options: np.ndarray, neural: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """With one subject only: the pairs between two parts of the stimuli come from the candidate
    that best matches the remaining parts."""
    part, chosen = parts(groups), {}
    table = np.zeros((part.max() + 1,) * 2, int)
    for a, b in combinations_with_replacement(np.unique(part).tolist(), 2):
        rest = pairs_of(groups, (part != a) & (part != b))
        best = int(np.argmax(_match(metric, options, [neural], rest))) if len(rest.keep) else 0
        table[a, b] = table[b, a] = chosen[a, b] = best
    return _mix(metric, options, table, groups), list(chosen.values())


def _mix(
    metric: RDMMetric, options: np.ndarray, chosen: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """One RDM from several, (option, pair): `chosen`, (part, part), says which gives each pair.

    They are standardised first, so that their pairs are on one scale.
    """
    every, part = pairs_of(np.arange(len(groups))), parts(groups)
    source = chosen[part[every.first], part[every.second]]
    rdm = np.empty(len(source), np.float32)
    for option in np.unique(source):
        rdm[source == option] = metric.standardise(options[option], every)[source == option]
    return rdm


def _match(
    metric: RDMMetric, options: np.ndarray, subjects: Sequence[np.ndarray], pairs: Pairs
) -> np.ndarray:
    """The cosine of each subject's RDM with each candidate's, once standardised."""

    def unit_rows(rdms: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        rows = np.array([metric.standardise(rdm[pairs.keep], pairs) for rdm in rdms], np.float64)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)

    return unit_rows(subjects) @ unit_rows(options).T if len(subjects) else np.empty(0)
