"""The six kinds of figure. `plots` gives each function its arguments."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmark_core.report.figures import canvas
from benchmark_core.report.figures.canvas import ACCENT, COLOURS, GREY, grid, label, short, strokes
from benchmark_core.report.figures.plots import Plot
from benchmark_core.report.standings import ALL
from benchmark_core.results.result import RDM_FITTED, RDM_FIXED
from benchmark_core.scoring.rdm import ranks

Series = Mapping[str, Any]
Style = dict[str, Any]

LINE = 0.145  # inches for each model
MOST_STIMULI = 150
MOST_VECTOR_POINTS = 2000
MARKS: list[Style] = [
    {"marker": marker, "color": colour} for marker, colour in product("osD", COLOURS)
]
OPEN: Style = {"marker": "o", "linestyle": "none", "markerfacecolor": "white"}
FILLED: Style = {"marker": "o", "linestyle": "none"}


def draw(plot: Plot) -> Figure:
    kinds = {own.__name__: own for own in (scores, layers, metrics, units, rdms, histograms)}
    with canvas.style():
        return canvas.settle(kinds[plot.kind](**plot.data))


def scores(title: str, models: Sequence[str], panels: Mapping[str, Series]) -> Figure:
    names, row = [short(model) for model in models], list(panels.values())
    keys = [
        (Line2D([], [], color=ACCENT, marker="o"), "best, or tied with it"),
        (Line2D([], [], color=GREY, marker="o", markerfacecolor="white"), "below the best"),
        *_band_key(row),
    ]
    size = (2.1 if len(row) > 1 else 3.2), LINE * len(names) + 0.75
    figure, cells = grid(title, [row], size, keys, left=canvas.inches(names))
    for axes, series in cells:
        axes.set(xlabel=label(series["name"]), ylim=(len(names) - 0.25, -0.75), yticks=[])
        if (place := axes.get_subplotspec()) and place.is_first_col():
            axes.set_yticks(range(len(names)), names, size=canvas.FONT_SIZE)
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
        across = axes.get_yaxis_transform()
        axes.hlines(range(len(names)), 0, 1, "#e5e5e5", linewidth=0.4, transform=across, zorder=1)
        axes.axvline(0, color=GREY, linewidth=0.6)
        _band(axes, series["band"], vertical=True)
        for tied, colour, marker in ((False, GREY, OPEN), (True, ACCENT, FILLED)):
            own = series["tied"] == tied
            at = np.array(series["at"])[own]
            intervals = strokes(series["ci_low"][own], series["ci_high"][own])
            axes.plot(intervals, strokes(at, at), color=colour, solid_capstyle="butt")
            axes.plot(series["score"][own], at, color=colour, **marker)
    return figure


def layers(
    title: str, names: Sequence[str], areas: Mapping[str, Mapping[str, Mapping[str, Series]]]
) -> Figure:
    names = [short(name, 24) for name in names]
    areas = {area: {m: c for m, c in areas[area].items() if ALL in c} for area in sorted(areas)}
    every = [curves for own in areas.values() for curves in own.values()]
    subsets = sorted({subset for curves in every for subset in curves} - {ALL})
    # Past the palette, curves couldn't be told apart; each subset has its figure of scores.
    colours = dict(zip(subsets, COLOURS[1:], strict=False)) if len(subsets) < len(COLOURS) else {}
    keys = [(Line2D([], [], color=ACCENT, **FILLED), "tied with top layer")]
    keys += [(Line2D([], [], color=ACCENT, linewidth=1.3), "all stimuli")] if colours else []
    keys += [(Line2D([], [], color=colour), subset) for subset, colour in colours.items()]
    keys += _band_key([curves[ALL] for curves in every])
    size = max(2.4, 0.6 + 0.125 * len(names)), 1.95 + canvas.inches(names)
    figure, cells = grid(title, _by_metric(areas), size, keys)
    for axes, (area, curves) in cells:
        whole = curves[ALL]
        axes.set(title=label(area), ylabel=label(whole["name"]))
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.axhline(0, color=GREY, linewidth=0.6)
        _band(axes, whole["band"], vertical=False)
        at, score, tied = np.array(whole["at"]), whole["score"], whole["tied"]
        axes.fill_between(at, whole["ci_low"], whole["ci_high"], color=ACCENT, alpha=0.18, lw=0)
        for subset, curve in curves.items():
            if subset in colours:
                axes.plot(curve["at"], curve["score"], color=colours[subset], linewidth=0.8)
        axes.plot(at, score, color=ACCENT, marker="o", markerfacecolor="white", linewidth=1.3)
        axes.plot(at[tied], score[tied], color=ACCENT, **FILLED)
    return figure


def metrics(title: str, areas: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Figure:
    counts = Counter(f for own in areas.values() for p in own.values() for f in p["families"])
    marks = dict(zip(sorted(counts, key=lambda f: (-counts[f], f)), MARKS, strict=False))
    other: Style = {"marker": ".", "color": GREY}
    named = marks | ({"other families": other} if len(counts) > len(marks) else {})
    keys = [(Line2D([], [], ls="none", **mark), name) for name, mark in named.items()]
    figure, cells = grid(title, _by_metric(areas), (2.9, 2.65), keys)
    for axes, (area, points) in cells:
        x, y, families = points["x"], points["y"], np.array(points["families"])
        axes.set(title=label(area), xlabel=label(x["name"]), ylabel=label(y["name"]))
        across = np.append(strokes(x["ci_low"], x["ci_high"]), strokes(x["score"], x["score"]))
        up = np.append(strokes(y["score"], y["score"]), strokes(y["ci_low"], y["ci_high"]))
        axes.plot(across, up, color="#c8c8c8", linewidth=0.6)
        for family in dict.fromkeys(points["families"]):
            own = families == family
            axes.plot(x["score"][own], y["score"][own], ls="none", **marks.get(family, other))
    return figure


def units(title: str, names: Sequence[str], areas: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    figure, cells = grid(title, [list(areas.items())], (2.9, 2.9))
    across, up = (label(f"r, {name}", 36) for name in names)
    for axes, (area, (x, y)) in cells:
        heading = label(f"{area}: {(y > x).sum()} of {len(x)} units above the line", 38)
        ends = min(0, *x, *y), max(0, *x, *y)
        axes.set(title=heading, xlabel=across, ylabel=up)
        axes.plot(ends, ends, color=GREY, linewidth=0.6)
        dots: Style = {"ms": 2.5, "mew": 0, "rasterized": len(x) > MOST_VECTOR_POINTS}
        axes.plot(x, y, color=ACCENT, alpha=0.55, **FILLED, **dots)
    return figure


def rdms(title: str, areas: Mapping[str, Mapping[str, Any]]) -> Figure:
    rows = []
    for area, panel in areas.items():
        groups, subsets, subjects = panel["groups"], panel["subsets"], len(panel["neural"])
        order = np.lexsort((groups, subsets))
        order = order[:: -(-len(order) // MOST_STIMULI)]
        shown = f"{len(order)} of {len(groups)}" if len(order) < len(groups) else len(order)
        heading = f"{short(area, 18)}, {subjects} subject{'s' * (subjects > 1)}\n{shown} stimuli"
        fitted = "fitted" if subjects > 1 else "fitted to own units"
        kinds = {RDM_FIXED: "fixed", RDM_FITTED: fitted}
        row = [(heading, _percentiles(panel["neural"], groups, order), subsets[order])]
        for model, kind, rdm in panel["models"]:
            name = f"{short(model, 30)}\n{kinds.get(kind, short(kind, 30))}"
            row.append((name, _percentiles(np.atleast_2d(rdm), groups, order), subsets[:0]))
        rows.append(row)
    figure, cells = grid(title, rows, (2.15, 2.35), left=0.85)
    colours = colormaps["viridis"].resampled(32).with_extremes(bad="#bbbbbb")
    for axes, (name, square, subsets) in cells:
        image = axes.imshow(square, colours, vmin=0, vmax=100, interpolation="none")
        axes.set(title=name, xticks=[], yticks=[], frame_on=False)
        _name_subsets(axes, subsets)
    bar: Style = {"ticks": [0, 50, 100], "shrink": 0.95 / len(rows), "pad": 0.02}
    figure.colorbar(image, ax=figure.axes, label="Dissimilarity percentile", **bar)
    return figure


def histograms(title: str, models: Sequence[str], panels: Mapping[str, Series]) -> Figure:
    colours, neurons = dict(zip(models, cycle(COLOURS))), "#d0d0d0"
    keys: list[tuple[Any, str]] = [(Patch(color=neurons), "neurons")]
    keys += [(Line2D([], [], color=colour), model) for model, colour in colours.items()]
    figure, cells = grid(title, [list(panels.values())], (2.2, 1.7), keys)
    for axes, panel in cells:
        # Bins are drawn equally wide, which puts octaves on a log axis.
        edges, total = panel["edges"], sum(panel["neurons"])
        axes.stairs(100 * np.divide(panel["neurons"], total), fill=True, color=neurons)
        for model, counts in panel["units"].items():
            if sum(counts):
                axes.stairs(100 * np.divide(counts, sum(counts)), color=colours[model])
        ticks = np.unique(np.linspace(0, len(edges) - 1, 3 if len(edges) > 6 else 6).round())
        axes.set_xticks(ticks, [f"{edges[int(k)]:g}" for k in ticks])
        heading = label(f"{panel['study']}: {total}", 32)
        axes.set(title=heading, xlabel=label(panel["title"], 32), ylabel="% of units")
    return figure


def _percentiles(rdms: np.ndarray, groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The mean of (subject, pair) ranks, ranked again, as a square over the stimuli in `order`."""
    first, second = np.triu_indices(len(groups), 1)
    keep = (groups[first] != groups[second]) & np.isin(first, order) & np.isin(second, order)
    pooled = ranks(np.sum([ranks(rdm[keep]) for rdm in rdms], axis=0))
    square = np.full((len(groups), len(groups)), np.nan)
    square[first[keep], second[keep]] = 100 * pooled / max(1, len(pooled)) + 50
    return np.fmax(square, square.T)[np.ix_(order, order)]


def _name_subsets(axes: Axes, subsets: np.ndarray) -> None:
    names = np.unique(subsets).tolist()
    for name in names if len(names) > 1 else ():
        rows = np.flatnonzero(subsets == name)
        if (letters := int(32 * len(rows) / len(subsets))) >= 4:
            place: Style = {"ha": "right", "va": "center", "transform": axes.get_yaxis_transform()}
            axes.text(-0.02, rows.mean(), short(name, letters), rotation=90, size=7, **place)


def _band(axes: Axes, band: Sequence[float | None], vertical: bool) -> None:
    span, line = (axes.axvspan, axes.axvline) if vertical else (axes.axhspan, axes.axhline)
    low, high = band
    if low is not None and high is not None:
        span(low, high, color=canvas.BAND, linewidth=0, zorder=0)
    for edge, dashes in ((low, "--"), (high, "-")):
        if edge is not None:
            line(edge, color=canvas.EDGE, linewidth=0.7, linestyle=dashes, zorder=1)


def _band_key(panels: Sequence[Series]) -> list[tuple[Any, str]]:
    keys: list[tuple[Any, str]] = []
    for edge, (dashes, name) in enumerate((("--", "another subject"), ("-", "upper ceiling"))):
        if any(panel["band"][edge] is not None for panel in panels):
            keys.append((Line2D([], [], color=canvas.EDGE, linewidth=0.7, ls=dashes), name))
    if any(panel["partial"] for panel in panels):
        keys.append((Line2D([], [], ls="none"), "(a ceiling covers only part of the data)"))
    return keys


def _by_metric(areas: Mapping[str, Mapping[str, Any]]) -> list[list[tuple[str, Any] | None]]:
    """A row of (area, data) for each area, with a column for each metric that any area has."""
    columns = dict.fromkeys(metric for own in areas.values() for metric in own)
    return [[(area, own[m]) if m in own else None for m in columns] for area, own in areas.items()]
