"""Which figures a leaderboard has, and the numbers in each. Matplotlib is not needed here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmark_core.errors import InputError
from benchmark_core.fingerprint import digest
from benchmark_core.report.standings import ALL, Row, entrants
from benchmark_core.report.summary import Section, title, with_usual_band
from benchmark_core.results.merge import grouped
from benchmark_core.results.result import BEST, OK, RDM_FITTED, RDM_FIXED, VALIDATION_R, Result

MIN_POINTS = 3  # fewer layers or models make no curve or cloud
MOST_HISTOGRAMS = 3  # more would hide one another; the page has them all


@dataclass(frozen=True)
class Plot:
    """`kind` names the function in `drawing` that takes `data` as its keywords.

    `about` is the dataset, then whatever else sets the figure apart from others of its kind.
    """

    kind: str
    about: tuple[str, ...]
    caption: str
    data: dict[str, Any]

    @property
    def name(self) -> str:
        """Safe on any file system, and distinct even where that ignores case."""
        text = "_".join((self.kind, *self.about))
        if all(re.fullmatch(r"[a-z0-9-]{1,40}|[A-Z0-9]{2,8}", part) for part in self.about):
            return text
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', text)[:100]}_{digest(self.about)[:8]}"


def plan(
    results: Sequence[Result], rows: Sequence[Row], sections: Sequence[Section]
) -> Iterator[Plot]:
    ranked = (own for own in sections if own.where and own.scored(own.metrics[0])[0]["ranked"])
    yield from map(_scores, ranked)
    scored = grouped((row for row in rows if row["status"] == OK), lambda row: row["dataset"])
    for dataset, own in scored.items():
        models = {r.model.label: r for r in results if r.dataset.label == dataset}
        whole = [row for row in own if row["subset"] == ALL]
        yield from _layers(models, own)
        yield from _metrics(whole)
        entries = {result.model.label for result in entrants(list(models.values()))}
        leaders = grouped((r for r in whole if r["model"] in entries), lambda r: r["metric"])
        top = {m: list(dict.fromkeys(r["model"] for r in ranked)) for m, ranked in leaders.items()}
        if len(pair := top.get(VALIDATION_R, [])[:2]) == 2:
            yield units(models[pair[0]], models[pair[1]])
        if shown := {m: models[top[m][0]] for m in (RDM_FIXED, RDM_FITTED) if m in top}:
            yield rdms(shown)
        if first := [models[m] for m in next(iter(top.values()), []) if models[m].histograms]:
            yield histograms(first[:MOST_HISTOGRAMS])


def units(a: Result, b: Result) -> Plot:
    for result in (a, b):
        if "units/r" not in result.arrays:
            raise InputError(f"{result.model.label} has no unit scores on {result.dataset.label}.")
    area, y, x = a.arrays["units/area"], a.arrays["units/r"], b.arrays["units/r"]
    data = {"title": _title(a), "names": [b.model.label, a.model.label]}
    areas = {name: [x[area == name], y[area == name]] for name in np.unique(area).tolist()}
    caption = f"Each unit's validation r under {a.model.label} and under {b.model.label}."
    return Plot("units", (a.dataset.label,), caption, data | {"areas": areas})


def rdms(models: Mapping[str, Result]) -> Plot:
    """The first set of stimuli of each area, with one model for each RDM metric."""
    first = next(iter(models.values()))
    arrays, areas = first.arrays, {}
    for prefix in (
        name.removesuffix("area") for name in arrays if re.match(r"panel/.*/area", name)
    ):
        if (area := str(arrays[f"{prefix}area"])) not in areas:
            shown = {m: r.arrays[prefix + m] for m, r in models.items() if prefix + m in r.arrays}
            areas[area] = {
                "neural": arrays[f"{prefix}neural"],
                "models": [[models[m].model.label, m, rdm] for m, rdm in shown.items()],
                "groups": arrays[f"{prefix}groups"],
                "subsets": arrays[f"{prefix}subsets"],
            }
    if not areas:
        raise InputError(f"{first.model.label} has no RDMs on {first.dataset.label}.")
    caption = (
        "Neural and model RDMs as percentiles, averaged over subjects, for each area's first set "
        "of stimuli. Pairs within a stimulus group are not scored, and are grey."
    )
    return Plot("rdms", (first.dataset.label,), caption, {"title": _title(first), "areas": areas})


def histograms(results: Sequence[Result]) -> Plot:
    """Each tuning property: the neurons' histogram, and those of these models."""
    panels: dict[str, dict[str, Any]] = {}
    for result in results:
        if not result.histograms:
            raise InputError(f"{result.model.label} has no histograms on {result.dataset.label}.")
        for name, own in result.histograms.items():
            panels.setdefault(name, vars(own) | {"units": {}})["units"][result.model.label] = (
                own.units
            )
    data = {
        "title": _title(results[0]),
        "models": [r.model.label for r in results],
        "panels": panels,
    }
    caption = "The leading models' tuning properties, over the neurons'."
    return Plot("histograms", (results[0].dataset.label,), caption, data)


def _scores(section: Section) -> Plot:
    panels = {}
    for metric in section.metrics:
        places = [k for k, own in enumerate(section.ranked.values()) if own[metric]["status"] == OK]
        panels[metric] = _series(section.scored(metric), "tied_with_best") | {"at": places}
    data = {"title": section.title, "models": list(section.ranked), "panels": panels}
    caption = "Scores with 95% intervals, against the ceiling band."
    return Plot("scores", section.where, caption, data)


def _layers(models: Mapping[str, Result], rows: Sequence[Row]) -> Iterator[Plot]:
    layered = [row for row in rows if row["layer"] not in ("", BEST)]
    layered.sort(key=lambda row: (models[row["model"]].model.depth, row["model"]))
    for model, own in grouped(layered, lambda row: models[row["model"]].whole_model).items():
        layers = list(dict.fromkeys(row["layer"] for row in own))
        if len(layers) < MIN_POINTS:
            continue
        areas: dict[str, dict[str, dict[str, Any]]] = {}
        for (area, metric, subset), line in grouped(own, _curve).items():
            at = [layers.index(row["layer"]) for row in line]
            curves = areas.setdefault(area, {}).setdefault(metric, {})
            curves[subset] = _series(line, "tied_with_best_layer") | {"at": at}
        result = models[own[0]["model"]]
        data = {"title": f"{model} on {_title(result)}", "names": layers, "areas": areas}
        caption = f"{model}, layer by layer, with 95% intervals and the band for all stimuli."
        yield Plot("layers", (result.dataset.label, model), caption, data)


def _metrics(rows: Sequence[Row]) -> Iterator[Plot]:
    predicted = {(r["area"], r["model"]): r for r in rows if r["metric"] == VALIDATION_R}
    matched = [
        r for r in rows if r["metric"] != VALIDATION_R and (r["area"], r["model"]) in predicted
    ]
    areas: dict[str, dict[str, Any]] = {}
    for (area, metric, _), own in grouped(matched, _curve).items():
        if len(own) >= MIN_POINTS:
            areas.setdefault(area, {})[metric] = {
                "x": _series([predicted[area, row["model"]] for row in own], "tied_with_best"),
                "y": _series(own, "tied_with_best"),
                "families": [row["family"] for row in own],
            }
    if areas:
        dataset = rows[0]["dataset"]
        data = {"title": title(dataset, "", ALL, rows[0]["simulated"]), "areas": areas}
        caption = (
            "Validation r against each other metric: a point for each model, with 95% intervals."
        )
        yield Plot("metrics", (dataset,), caption, data)


def _series(rows: Sequence[Row], flag: str) -> dict[str, Any]:
    series = {
        name: np.array([row[name] for row in rows]) for name in ("score", "ci_low", "ci_high")
    }
    first = with_usual_band(rows)
    return series | {
        "tied": np.array([bool(row[flag]) for row in rows]),
        "band": [first["ceiling_low"], first["ceiling_high"]],
        "partial": first["ceiling_partial"],
        "name": first["title"].removesuffix(", fitted") + ", own units"
        if first["own_units"]
        else first["title"],
    }


def _curve(row: Row) -> tuple[str, str, str]:
    return row["area"], row["metric"], row["subset"]


def _title(result: Result) -> str:
    return title(result.dataset.label, "", ALL, result.dataset.simulated)
