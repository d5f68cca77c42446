"""The rows of a leaderboard: stored scores with their ranks and paired statistics."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from benchmark_core.results.merge import grouped
from benchmark_core.results.result import BEST, NOT_APPLICABLE, OK, MetricInfo, Result, Score
from benchmark_core.scoring.across_subjects import compare_across_subjects
from benchmark_core.scoring.comparison import Comparison, compare, overall, reaches_band

Row = dict[str, Any]

ALL = "all"
INCOMPLETE = "incomplete"
STATISTICS = ("rank", "tier", "tied_with_best", "diff_best", "diff_low", "diff_high", "p_best")
ACROSS_SUBJECTS = (
    *("subjects", "subjects_diff_best", "subjects_diff_low", "subjects_diff_high"),
    *("subjects_p_best", "diff_best_by_subject"),
)
COLUMNS = (
    *("dataset", "area", "subset", "model", "metric", "score", "ci_low", "ci_high"),
    *("ceiling_low", "ceiling_high", "ceiling_kind", "normalised", "status", "reason", "simulated"),
    *STATISTICS,
    *("tied_with_best_layer", "reaches_band", "family", "layer", "groups", "n"),
    *ACROSS_SUBJECTS,
)
OVERALL_COLUMNS = (
    *("simulated", "metric", "model", "score", "ci_low", "ci_high", "status", "reason"),
    *STATISTICS,
    *("family", "datasets"),
)
# Not the tail of a URL, of a relative path or of a word such as "and/or".
_ABSOLUTE = re.compile(
    r"""(?<![^\s'"`(\[=,])(?:/|[A-Za-z]:[\\/])(?:[^\s'"`\\/]+(?: [^\s'"`\\/]+)?[\\/]+)+"""
)


class Cell(NamedTuple):
    dataset: str
    area: str
    subset: str
    metric: str


@dataclass(frozen=True)
class Contest:
    """The models that have a score in one cell, best first.

    With three subjects or more, `across` compares them over subjects as well as stimuli, and
    `by_subject` has each subject's scores, (model,).
    """

    results: Sequence[Result]
    scores: Sequence[Score]
    comparison: Comparison
    band: Sequence[str]
    across: Comparison | None
    by_subject: Mapping[str, np.ndarray]

    @property
    def models(self) -> list[str]:
        return [result.model.label for result in self.results]

    def statistics(self) -> dict[str, Row]:
        rows = _statistics(self.comparison)
        for row, verdict in zip(rows, self.band, strict=True):
            row["reaches_band"] = verdict
        for row, across in zip(rows, self._versus_best_across_subjects(), strict=False):
            row |= across
        layers = [k for k, r in enumerate(self.results) if r.model.layer not in ("", BEST)]
        for own in grouped(layers, lambda k: self.results[k].whole_model).values():
            for k, tier in zip(own, self.comparison.among(own).tiers.tolist(), strict=True):
                rows[k]["tied_with_best_layer"] = tier == 1 if len(own) > 1 else None
        return dict(zip(self.models, rows, strict=True))

    def difference(self, a: str, b: str) -> Row:
        i, j = self.models.index(a), self.models.index(b)
        row = self._test(self.comparison, i, j) | {"simulated": self.results[0].dataset.simulated}
        tested = self._test(self.across or self.comparison, i, j)
        across = tested if self.across else dict.fromkeys(tested, np.nan) | {"better": ""}
        row |= {f"subjects_{name}": value for name, value in across.items()}
        return row | {"by_subject": self._subject_differences(i, j)}

    def _test(self, comparison: Comparison, i: int, j: int) -> Row:
        a, b = self.models[i], self.models[j]
        gap, margin = comparison.differences[i, j], comparison.margins(j)[i]
        return {
            "difference": gap,
            "ci_low": gap - margin,
            "ci_high": gap + margin,
            "p": comparison.p[i, j],
            "p_adjusted": comparison.adjusted[i, j],
            "better": a if comparison.better[i, j] else b if comparison.better[j, i] else "",
        }

    def _subject_differences(self, i: int, j: int) -> dict[str, float]:
        return {name: round(float(own[i] - own[j]), 6) for name, own in self.by_subject.items()}

    def _versus_best_across_subjects(self) -> Iterator[Row]:
        if self.across is None:
            return
        best = int(np.argmax(self.comparison.scores))
        gaps, margins = self.across.differences[:, best], self.across.margins(best)
        columns = np.array([gaps, gaps - margins, gaps + margins, self.across.adjusted[best]])
        for k, numbers in enumerate(columns.T.tolist()):
            each = json.dumps(self._subject_differences(k, best), ensure_ascii=False)
            yield dict(zip(ACROSS_SUBJECTS, (len(self.by_subject), *numbers, each), strict=True))


def contests(results: Sequence[Result]) -> dict[Cell, Contest]:
    entries = [(r, score) for r in results for score in r.scores if _competes(score)]
    entries.sort(key=lambda entry: -(entry[1].score or 0))
    cells = grouped(entries, lambda entry: _cell(*entry))
    metrics = list(metric_infos(results))
    order = sorted(cells, key=lambda c: _order(c, cells[c][0][0].dataset.simulated, metrics))
    return {cell: _contest(cells[cell]) for cell in order}


def score_rows(results: Sequence[Result], cells: Mapping[Cell, Contest]) -> list[Row]:
    """One row for each dataset, area, subset, metric and model, best first."""
    statistics = {cell: contest.statistics() for cell, contest in cells.items()}
    rows, metrics = [], metric_infos(results)
    order = list(metrics)
    for result in results:
        model, simulated = result.model, result.dataset.simulated
        shared = dict.fromkeys(COLUMNS) | {"dataset": result.dataset.label, "simulated": simulated}
        shared |= {"model": model.label, "family": family(result), "layer": model.layer}
        for score in result.scores:
            cell = _cell(result, score)
            row = shared | vars(score) | {"reason": portable(score.reason, result)}
            row["title"] = metrics[score.metric].title
            row |= statistics[cell][model.label] if _competes(score) else {"reaches_band": ""}
            rows.append(((_order(cell, simulated, order), row["rank"] or np.inf, model.label), row))
    return [row for _, row in sorted(rows, key=lambda keyed: keyed[0])]


def overall_rows(results: Sequence[Result], cells: Mapping[Cell, Contest]) -> list[Row]:
    """For each metric, the mean over real datasets, and apart from it over simulated ones.

    Tuning histograms stay out: no stimulus is predicted there, and encoding models can't enter.
    """
    results = [result for result in results if not result.dataset.histograms]
    datasets = {result.dataset.label for result in results}
    whole = [cell for cell in cells if cell.subset == ALL and cell.dataset in datasets]
    boards = grouped(whole, lambda c: (cells[c].results[0].dataset.simulated, c.metric))
    rows: list[Row] = []
    order = list(metric_infos(results))
    for simulated, metric in sorted(boards, key=lambda key: (key[0], order.index(key[1]))):
        entries = entrants([r for r in results if r.dataset.simulated == simulated])
        rows += _overall(entries, {cell: cells[cell] for cell in boards[simulated, metric]})
    return rows


def metric_infos(results: Sequence[Result]) -> dict[str, MetricInfo]:
    """Every metric in these results, in the order in which they were asked for."""
    places, infos = defaultdict(list), dict[str, MetricInfo]()
    for result in results:
        for place, name in enumerate(dict.fromkeys(score.metric for score in result.scores)):
            places[name].append(place)
            known = [info for info in (result.metrics.get(name), infos.get(name)) if info]
            infos[name] = max(
                known,
                key=lambda info: (info != MetricInfo(name), info.description),
                default=MetricInfo(name),
            )
    return {name: infos[name] for name in sorted(infos, key=lambda k: (np.mean(places[k]), k))}


def related_datasets(results: Sequence[Result]) -> list[int]:
    """From a result on each dataset: one number for those that share stimuli or recordings."""
    kinds = "marks/stimuli", "marks/recordings"
    marks = [{kind: r.arrays.get(kind, np.empty(0)) for kind in kinds} for r in results]
    numbers = np.arange(len(results))
    for a, b in combinations(range(len(results)), 2):
        ours, theirs = (results[k].dataset.fingerprints for k in (a, b))
        same = any(ours.get(part, a) == theirs.get(part, b) for part in ("stimuli", "responses"))
        for kind in kinds:  # a blank image or two in common is no overlap
            least = min(len(marks[a][kind]), len(marks[b][kind]))
            same |= len(np.intersect1d(marks[a][kind], marks[b][kind])) > 0.05 * least
        if same:
            numbers[numbers == numbers[b]] = numbers[a]
    return numbers.tolist()


def entrants(results: Sequence[Result]) -> list[Result]:
    """Without the layers of a model that has a `:best` row: to pick the top one of those would be
    to choose on the data that scores the choice."""
    chosen = {r.whole_model for r in results if r.model.layer == BEST}
    return [r for r in results if r.model.layer == BEST or r.whole_model not in chosen]


def family(result: Result) -> str:
    return result.model.family or result.model.name


def portable(text: str, result: Result) -> str:
    """Without the folders of any absolute path, unless the user typed it."""
    typed = f"{result.model.label} {result.dataset.source} {result.provenance.command}"
    return _ABSOLUTE.sub(lambda match: match[0] if match[0] in typed else ".../", text)


def _overall(entries: Sequence[Result], cells: Mapping[Cell, Contest]) -> Iterator[Row]:
    places = {c: {m: k for k, m in enumerate(contest.models)} for c, contest in cells.items()}
    datasets, metric = grouped(cells, lambda cell: cell.dataset), next(iter(cells)).metric
    models = grouped(entries, lambda result: result.model.label)
    complete = [model for model in models if all(model in places[cell] for cell in cells)]
    pooled = overall(
        [
            [cells[cell].comparison.among([places[cell][m] for m in complete]) for cell in areas]
            for areas in datasets.values()
        ],
        related_datasets([cells[areas[0]].results[0] for areas in datasets.values()]),
    )
    statistics = dict(zip(complete, _statistics(pooled), strict=True)) if complete else {}
    for model, score, margin in zip(complete, pooled.scores, pooled.margins(), strict=True):
        statistics[model] |= {"score": score, "ci_low": score - margin, "ci_high": score + margin}
    firsts = {cell: contest.scores[0].reason for cell, contest in cells.items()}
    remarks = dict.fromkeys(f"on {cell.dataset}, {why}" for cell, why in firsts.items() if why)

    for model in sorted(models, key=lambda m: (statistics.get(m, {}).get("rank", np.inf), m)):
        own = models[model]
        row = dict.fromkeys(OVERALL_COLUMNS) | {"simulated": own[0].dataset.simulated}
        row |= {"metric": metric, "model": model, "family": family(own[0])}
        row |= {"status": OK, "reason": "; ".join(remarks), "datasets": ", ".join(datasets)}
        if lacking := dict.fromkeys(cell.dataset for cell in cells if model not in places[cell]):
            statuses = {s.status for r in own for s in r.scores if s.metric == metric}
            applies = OK in statuses or not any(
                r.dataset.label in datasets and r.status in (OK, NOT_APPLICABLE) for r in own
            )
            row["status"] = INCOMPLETE if applies else NOT_APPLICABLE
            row["reason"] = f"lacks {', '.join(lacking)}"
        yield row | statistics.get(model, {})


def _contest(entries: Sequence[tuple[Result, Score]]) -> Contest:
    results, scores = zip(*entries, strict=True)
    points = np.array([score.score for score in scores])
    draws = np.array([result.draws(score) for result, score in entries])
    rule = scores[0].groups, scores[0].inflation, scores[0].pairwise

    # The band's lower edge depends on a row's readout. Rows that share an edge are judged at once.
    band = np.full(len(entries), "", object)
    lows = {k: low for k, (r, s) in enumerate(entries) if (low := r.ceiling_draws(s)) is not None}
    for (low, _), own in grouped(
        lows, lambda k: (scores[k].ceiling_low, lows[k].tobytes())
    ).items():
        band[own] = reaches_band(points[own], draws[own], low, lows[own[0]], *rule)

    across, by_subject = None, {}
    models = [found for result, score in entries if (found := result.by_subject(score))]
    if len(models) == len(entries):
        across = compare_across_subjects(models, *rule)
        each = np.array([model.values[:, 0] for model in models], np.float64).T
        by_subject = dict(zip(models[0].names.tolist(), each, strict=True))
    comparison = compare(points, draws, *rule)
    return Contest(results, scores, comparison, band.tolist(), across, by_subject)


def _statistics(comparison: Comparison) -> list[Row]:
    best = int(np.argmax(comparison.scores))
    gaps, margins = comparison.differences[:, best], comparison.margins(best)
    columns = [comparison.ranks, comparison.tiers, comparison.tiers == 1]
    columns += [gaps, gaps - margins, gaps + margins, comparison.adjusted[best]]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [dict(zip(STATISTICS, row, strict=True)) for row in rows]


def _competes(score: Score) -> bool:
    return score.status == OK and score.ranked


def _cell(result: Result, score: Score) -> Cell:
    return Cell(result.dataset.label, score.area, score.subset, score.metric)


def _order(cell: Cell, simulated: bool, metrics: list[str]) -> tuple:
    subset = cell.subset != ALL, cell.subset
    return simulated, cell.dataset, cell.area, subset, metrics.index(cell.metric)
