"""What a printed leaderboard says, whatever its format: titled tables and their notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from benchmark_core.report.standings import ALL, INCOMPLETE, Row, metric_infos, portable
from benchmark_core.request import DEFAULT_METRICS
from benchmark_core.results.merge import grouped
from benchmark_core.results.result import (
    BEST,
    FAILED,
    NOT_APPLICABLE,
    OK,
    PROTOCOL_VERSION,
    UNAVAILABLE,
    VALIDATION_R,
    Result,
)

SIMULATED = "SIMULATED DATA"
MOST_CHOICES = 3
FEW_UNITS = 10  # too few to give a distribution


@dataclass(frozen=True)
class Section:
    """`ranked` maps each model, best first, to its row for each of `metrics`.

    `where` is the dataset, area and subset, if the section is about just one.
    """

    title: str
    about: str = ""
    metrics: Sequence[str] = ()
    ranked: dict[str, dict[str, Row]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    where: tuple[str, ...] = ()

    def scored(self, metric: str) -> list[Row]:
        return [own[metric] for own in self.ranked.values() if own[metric]["status"] == OK]

    def band(self, metric: str) -> str:
        row = with_usual_band(self.scored(metric))
        low, high = row.get("ceiling_low"), row.get("ceiling_high")
        if high is None:
            return "" if low is None else f"from {low:.3f}"
        return f"up to {high:.3f}" if low is None else f"{low:.3f} to {high:.3f}"

    def grid(self, entry: Callable[[Row], str], escape: Callable[[str], str]) -> list[list[str]]:
        """The header, the ceiling band if there is one, and a line for each model."""
        lines = [[escape(text) for text in ("#", "model", *self.metrics)]]
        if any(bands := [self.band(metric) for metric in self.metrics]):
            lines.append(["", "ceiling band", *(escape(band or "none") for band in bands)])
        for model, own in self.ranked.items():
            rank = own[self.metrics[0]].get("rank") or ""
            lines.append([str(rank), escape(model), *(entry(own[m]) for m in self.metrics)])
        return lines


def summarise(
    results: Sequence[Result],
    rows: Sequence[Row],
    overall: Sequence[Row],
    subset: str | None,
    notes: Sequence[str] = (),
) -> list[Section]:
    """A section for each dataset, area and subset (or just `subset`), the overall rankings, and
    what has no score."""
    sections, datasets = [], grouped(results, lambda result: result.dataset.label)
    wanted = [row for row in rows if subset in (None, row["subset"])]
    cells = grouped(wanted, lambda row: (row["dataset"], row["area"], row["subset"]))
    for (dataset, area, part), own in cells.items():
        if any(row["status"] == OK for row in own):
            sections.append(_dataset_section(datasets[dataset], area, part, own))
    for simulated, own in grouped(overall, lambda row: row["simulated"]).items():
        names = {r["dataset"] for r in rows if r["rank"] and r["simulated"] == simulated}
        names = {name for name in names if not datasets[name][0].dataset.histograms}
        if subset in (None, ALL) and len(names) > 1:
            sections.append(_overall_section(simulated, own))
    if absences := [*_absent(results), *notes]:
        sections.append(Section("Not scored", notes=absences))
    return sections


def with_usual_band(rows: Sequence[Row]) -> Row:
    """The lower ceiling depends on a row's readout. A table shows the one that most rows have."""
    return max(grouped(rows, _lower_ceiling).values(), key=len)[0]


def _lower_ceiling(row: Row) -> str:
    return "none" if row.get("ceiling_low") is None else f"{row['ceiling_low']:.3f}"


def _other_bands(scored: dict[str, list[Row]]) -> Iterator[str]:
    for metric, own in scored.items():
        for low, same in grouped(own, _lower_ceiling).items():
            if low != _lower_ceiling(with_usual_band(own)):
                models = ", ".join(row["model"] for row in same)
                yield f"The lower ceiling of {metric} is {low} under the readout of {models}."


def caveats(results: Sequence[Result]) -> Iterator[str]:
    """What a reader must know to compare these rows."""
    if (protocol := min(r.provenance.protocol for r in results)) < PROTOCOL_VERSION:
        yield f"Scored under protocol {protocol}, whose errors are too narrow for anything fitted."
    stored = {r.whole_model: None for r in results if r.model.stored_features and r.dataset.shown}
    if stored:
        yield f"Stored features are scored as they are, without the view: {', '.join(stored)}."


def title(dataset: str, area: str, subset: str, simulated: bool) -> str:
    parts = [dataset, area, "" if subset == ALL else f"subset {subset}"]
    return ", ".join(filter(None, parts)) + (f" [{SIMULATED}]" if simulated else "")


def _absent(results: Sequence[Result]) -> Iterator[str]:
    """Each reason once, with the models and datasets that it holds for."""
    scoreless = (result for result in results if result.status != OK)
    causes = grouped(scoreless, lambda result: (result.status, portable(result.reason, result)))
    everyone = grouped(results, lambda result: result.dataset.label)
    for status, reason in sorted(causes, key=lambda c: (c[0] != FAILED, c[0] != UNAVAILABLE, c)):
        who = {
            dataset: _models(own, everyone[dataset])
            for dataset, own in grouped(causes[status, reason], lambda r: r.dataset.label).items()
        }
        places = grouped(who, who.__getitem__).items()
        where = "; ".join(f"{models} on {', '.join(names)}" for models, names in places)
        yield f"{where} ({status}): {reason}"


def _choices(result: Result, area: str) -> str:
    """What the row's search chose in this area, and in how many folds or subjects."""
    parts = []
    for metric in dict.fromkeys([VALIDATION_R, *(score.metric for score in result.scores)]):
        if counts := result.choices.get(f"{metric} {area}") or result.choices.get(metric):
            order = sorted(counts, key=lambda option: (-counts[option], option))
            total = sum(counts.values())
            shown = [f"{option} ({counts[option]}/{total})" for option in order[:MOST_CHOICES]]
            parts.append(f"{', '.join(shown)} for {metric}")
    return "; ".join(parts)


def _not_applicable(rows: Sequence[Row], shown: Sequence[str]) -> Iterator[str]:
    """A metric that was asked for by name, and that no model has here."""
    absent = (r for r in rows if r["metric"] not in (*shown, *DEFAULT_METRICS))
    for metric, reason in {
        r["metric"]: r["reason"] for r in absent if r["status"] == NOT_APPLICABLE
    }.items():
        yield f"No {metric}: {reason}."


def _left_out(result: Result) -> str:
    counts = ", ".join(f"{count} {why}" for why, count in result.dataset.excluded.items() if count)
    return counts and f"Units left out of the dataset: {counts}."


def _dataset_section(results: Sequence[Result], area: str, subset: str, rows: list[Row]) -> Section:
    metrics, ranked = _side_by_side(rows)
    tiers = grouped((row for row in rows if row["status"] == OK), lambda row: row["metric"])
    sample = {metric: with_usual_band(own) for metric, own in tiers.items()}
    scored = max((r for r in results if r.has_scores), key=lambda r: r.provenance.created)
    first = sample[metrics[0]]
    size = f"{first['n']} {metric_infos(results)[metrics[0]].averages}"
    # A mean over studies resamples each one's own animals or neurons, so it has no one count.
    several = scored.dataset.histograms and subset == ALL
    groups = first["resampled"] if several else f"{first['groups']} {first['resampled']}"
    order = f"ranked by {metrics[0]}" if first["ranked"] else "not ranked, and not part of the mean"
    about = f"{size}; intervals over {groups}; {order}."
    about = f"{about} {_left_out(scored)}".strip()

    kinds = grouped(metrics, lambda metric: sample[metric]["ceiling_kind"])
    notes = [f"Warning: {warning}" for warning in scored.dataset.warnings]
    notes += ["Ceiling: " + "; ".join(f"{k} for {', '.join(m)}" for k, m in kinds.items()) + "."]
    notes += _other_bands(tiers)
    if shown := scored.dataset.shown:
        notes.append(f"Models were shown a part of each image: {shown}.")
    notes += caveats([result for result in results if result.has_scores])
    notes += _about_tuning(results, subset)
    notes += [*_remarks(rows), *_not_applicable(rows, metrics)]
    if flat := [m for m, own in tiers.items() if own[1:] and all(r["tier"] == 1 for r in own)]:
        notes.append(f"These data can't tell any model from the best by {' or '.join(flat)}.")
    if subset == ALL:
        notes += [f"{r.model.label} chose {c}." for r in results if (c := _choices(r, area))]
        notes += _best_layers(results, rows)
    name = title(scored.dataset.label, area, subset, scored.dataset.simulated)
    return Section(name, about, metrics, ranked, notes, (scored.dataset.label, area, subset))


def _about_tuning(results: Sequence[Result], subset: str) -> Iterator[str]:
    if not (results := [result for result in results if result.histograms]):
        return
    names = [subset]
    if subset == ALL:
        names = [*{s.subset: None for s in results[0].scores if s.ranked and s.subset != ALL}]
        yield f"The mean over the subsets {', '.join(names)}. It stays out of the overall ranking."
        if any(result.choices for result in results):
            yield "A layer or setting is chosen on one half of the neurons and scored on the other."
    else:
        own = next(r.histograms[subset] for r in results if subset in r.histograms)
        yield f"{own.title}. The neurons are those of {own.study}."

    def scarce(result: Result) -> str:
        few = [k for k, h in result.histograms.items() if k in names and sum(h.units) < FEW_UNITS]
        return "any property" if len(few) == len(names) > 1 else " or ".join(few)

    for what, same in grouped(filter(scarce, results), scarce).items():
        models = ", ".join(result.model.label for result in same)
        yield f"Fewer than {FEW_UNITS} units give {what} in {models}."


def _best_layers(results: Sequence[Result], rows: Sequence[Row]) -> Iterator[str]:
    whole = {result.model.label: result.whole_model for result in results}
    tied = [row for row in rows if row["tied_with_best_layer"]]
    for model, own in grouped(tied, lambda row: whole[row["model"]]).items():
        parts = [
            f"{', '.join(row['layer'] for row in layers)} for {metric}"
            for metric, layers in grouped(own, lambda row: row["metric"]).items()
        ]
        yield f"As good as the top layer of {model}: {'; '.join(parts)}."


def _overall_section(simulated: bool, rows: list[Row]) -> Section:
    metrics, ranked = _side_by_side(rows)
    covers = {row["metric"]: row["datasets"] for row in rows}
    parts = [f"{d} for {', '.join(m)}" for d, m in grouped(covers, covers.__getitem__).items()]
    about = f"Mean over {'; '.join(parts)}."
    if any(f":{BEST}" in row["model"] for row in rows):
        about += " A model with layers enters as its :best row."
    name = f"Overall [{SIMULATED}]" if simulated else "Overall, real recordings"
    return Section(name, about, metrics, ranked, [*_remarks(rows), *_unranked(rows)])


def _remarks(rows: Sequence[Row]) -> list[str]:
    reasons = {row["metric"]: row["reason"] for row in rows if row["status"] == OK}
    return [f"{metric}: {reason}." for metric, reason in reasons.items() if reason]


def _unranked(overall: Sequence[Row]) -> Iterator[str]:
    incomplete = [row for row in overall if row["status"] == INCOMPLETE]
    lacks = {
        model: "; ".join(
            f"{reason} for {', '.join(row['metric'] for row in same)}"
            for reason, same in grouped(own, lambda row: row["reason"]).items()
        )
        for model, own in grouped(incomplete, lambda row: row["model"]).items()
    }
    for what, models in grouped(lacks, lacks.__getitem__).items():
        yield f"Not ranked: {', '.join(models)} ({what})."


def _side_by_side(rows: Sequence[Row]) -> tuple[list[str], dict[str, dict[str, Row]]]:
    """Rows come by metric and rank, so models are in the order of the first metric they have."""
    scored = [row for row in rows if row["status"] == OK]
    metrics = list(dict.fromkeys(row["metric"] for row in scored))
    ranked = {row["model"]: {m: {"status": INCOMPLETE} for m in metrics} for row in scored}
    for row in rows:
        if row["model"] in ranked:
            ranked[row["model"]][row["metric"]] = row
    return metrics, ranked


def _models(some: Iterable[Result], everyone: Sequence[Result]) -> str:
    """Their labels, in short where they are all of a model's layers, or all the models."""
    own, layers = (
        grouped(some, lambda result: result.whole_model),
        grouped(everyone, lambda result: result.whole_model),
    )
    if len(own) > 1 and sum(map(len, own.values())) == len(everyone):
        return "every model"
    return ", ".join(
        model
        if len(results) == len(layers[model]) > 1
        else ", ".join(r.model.label for r in results)
        for model, results in own.items()
    )
