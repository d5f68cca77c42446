"""index.html: one file that holds its data, style, script and figures, and requests nothing."""

import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from benchmark_core.report import records
from benchmark_core.report.figures.plots import Plot
from benchmark_core.report.formats import no_score
from benchmark_core.report.standings import STATISTICS, Row, entrants, metric_infos
from benchmark_core.report.summary import Section, with_usual_band
from benchmark_core.request import format_value
from benchmark_core.results.merge import grouped
from benchmark_core.results.result import OK, Result

FIELDS = ("score", "ci_low", "ci_high", "normalised", "reaches_band", *STATISTICS)
MOST_UNITS = 1000  # of each dataset, for the scatter plot
UNIT_SCALE = 10_000


def page(
    results: Sequence[Result],
    sections: Sequence[Section],
    plots: Sequence[Plot],
    svgs: Mapping[str, str],
) -> str:
    content = {
        "metrics": [
            [name, info.title, info.description] for name, info in metric_infos(results).items()
        ],
        "fields": FIELDS,
        "unitScale": UNIT_SCALE,
        "datasets": records.datasets(results),
        "models": _models(results),
        "runs": [
            [r.dataset.label, r.model.label, r.provenance.command, _round(r.seconds.get("total"))]
            for r in results
        ],
        "sections": [_section(section) for section in sections],
        "units": _units(results),
        "histograms": _histograms(results),
        "figures": [_figure(plot, svgs[plot.name]) for plot in plots],
    }
    html, css, js = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    # With no "<" in it, no name can end the element that holds the data.
    data = records.to_json(content).replace("<", r"\u003c")
    return Template(html).substitute(css=css, js=js, data=data)


def _models(results: Sequence[Result]) -> Iterator[Row]:
    entries = {result.model.label for result in entrants(results)}
    for model in records.models(results):
        params = model["defaults"] | model["params"]
        yield {
            name: model[name] for name in ("label", "layer", "family", "description", "citation")
        } | {
            "params": ", ".join(f"{key}={format_value(value)}" for key, value in params.items()),
            "descriptive": model["label"] not in entries,
        }


def _section(section: Section) -> Row:
    def cell(row: Row) -> Any:
        return [_round(row.get(name)) for name in FIELDS] if row["status"] == OK else no_score(row)

    firsts = [with_usual_band(section.scored(metric)) for metric in section.metrics]
    return vars(section) | {
        "bands": [[_round(r.get("ceiling_low")), _round(r.get("ceiling_high"))] for r in firsts],
        "bandTexts": [section.band(metric) for metric in section.metrics],
        "ranked": [
            [model, *(cell(own[metric]) for metric in section.metrics)]
            for model, own in section.ranked.items()
        ],
    }


def _units(results: Sequence[Result]) -> Iterator[Row]:
    with_units = (result for result in results if "units/r" in result.arrays)
    for dataset, own in grouped(with_units, lambda result: result.dataset.label).items():
        areas = own[0].arrays["units/area"]
        shown = np.linspace(0, len(areas) - 1, min(len(areas), MOST_UNITS)).round().astype(int)
        scores = [np.rint(result.arrays["units/r"][shown] * UNIT_SCALE) for result in own]
        yield {
            "dataset": dataset,
            "total": len(areas),
            "areas": areas[shown].tolist(),
            "models": [result.model.label for result in own],
            "r": [b64encode(r.astype("<i2").tobytes()).decode() for r in scores],
        }


def _histograms(results: Sequence[Result]) -> Iterator[Row]:
    with_any = (result for result in results if result.histograms)
    for dataset, own in grouped(with_any, lambda result: result.dataset.label).items():
        for name, first in {k: h for r in own for k, h in r.histograms.items()}.items():
            units = [[r.model.label, r.histograms[name].units] for r in own if name in r.histograms]
            yield vars(first) | {"dataset": dataset, "subset": name, "units": units}


def _figure(plot: Plot, svg: str) -> Row:
    packed = b64encode(zlib.compress(svg.encode())).decode()
    return {name: getattr(plot, name) for name in ("name", "kind", "about", "caption")} | {
        "svg": packed
    }


def _round(value: Any) -> Any:
    """Enough digits that rounding again for display all but never changes the last one."""
    return float(f"{value:.6g}") if isinstance(value, float) else value
