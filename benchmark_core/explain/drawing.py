"""The analyses' figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


def plain(text: object) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    title: str, rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(6, 0.9 + size[0] * columns), 0.8 + size[1] * rows), layout="constrained")
    figure.suptitle(plain(title), fontsize=10, wrap=True)
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def show_field(axis: Any, field: np.ndarray | None) -> None:
    """A signed map, red above zero and blue below, or a signed colour picture about grey."""
    axis.set(xticks=[], yticks=[])
    axis.spines[:].set_visible(False)
    if field is None:
        return
    peak = np.abs(field).max() or 1
    if field.ndim == 3:
        axis.imshow(0.5 + field / (2 * peak), interpolation="nearest")
    else:
        axis.imshow(field, cmap="RdBu_r", vmin=-peak, vmax=peak, interpolation="nearest")


def field_grid(
    title: str,
    rows: Mapping[str, Sequence[np.ndarray | None]],
    columns: Sequence[str],
    captions: Mapping[tuple[int, int], str],
) -> Figure:
    figure, axes = panels(title, len(rows), len(columns), (1.25, 1.35))
    for r, (name, fields) in enumerate(rows.items()):
        for c, field in enumerate(fields):
            show_field(axes[r, c], field)
            axes[r, c].set_xlabel(plain(captions.get((r, c), "")), fontsize=7)
            axes[0, c].set_title(plain(columns[c]), fontsize=8)
        axes[r, 0].set_ylabel(plain(name), fontsize=8, rotation=0, ha="right", va="center")
    return figure


def layer_histogram(title: str, shares: pd.DataFrame) -> Figure:
    """`shares` has a row for each (area, subset) and a column for each layer."""
    areas = shares.index.unique(0)
    width = max(3.5, 0.5 * shares.shape[1])
    figure, axes = panels(title, 1, len(areas), (width, 3), sharey=True)
    for axis, area in zip(axes[0], areas, strict=True):
        own = shares.xs(area)
        step, at = 0.8 / len(own), np.arange(shares.shape[1])
        for k, (subset, row) in enumerate(own.iterrows()):
            axis.bar(at + (k + 0.5) * step - 0.4, row, step, label=plain(subset))
        axis.set_xticks(at, map(plain, shares.columns), rotation=45, ha="right")
        axis.set_title(plain(area), fontsize=10)
    axes[0, 0].set_ylabel("Share of neurons")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(),
        title="Stimuli",
        loc="outside right center",
        frameon=False,
    )
    return figure


def score_panels(
    title: str, table: pd.DataFrame, across: str, label: str, curves: bool = False
) -> Figure:
    """Scores against a setting, with their intervals: a panel for each area and metric.

    With `curves`, the column `across` holds numbers, and each `row` is a curve over them.
    """
    areas, metrics, rows = (list(table[key].unique()) for key in ("area", "metric", "row"))
    settings = list(table[across].unique())
    width = 3.4 if curves else max(3, 0.4 * len(settings))
    figure, axes = panels(title, len(areas), len(metrics), (width, 2.6))
    keys = {}
    for (area, metric), own in table.groupby(["area", "metric"]):
        axis = axes[areas.index(area), metrics.index(metric)]
        for row, line in own.groupby("row", sort=False):
            k = rows.index(row)
            style = {"color": f"C{k}", "marker": "osD^v"[k // 10 % 5], "markersize": 4}
            if curves:
                line = line.sort_values(across)
                axis.fill_between(
                    line[across], line.ci_low, line.ci_high, color=f"C{k}", alpha=0.15, lw=0
                )
                (keys[row],) = axis.plot(line[across], line.score, **style)
            else:
                at = np.array([settings.index(value) for value in line[across]]) + 0.03 * k
                errors = [line.score - line.ci_low, line.ci_high - line.score]
                keys[row] = axis.errorbar(at, line.score, errors, linestyle="none", **style)
        if curves:
            numeric_axis(axis, settings)
        else:
            tilt = {"rotation": 30, "ha": "right"} if max(len(str(s)) for s in settings) > 6 else {}
            axis.set_xticks(range(len(settings)), map(plain, settings), **tilt)
        axis.set(title=plain(area), ylabel=plain(metric), xlabel=plain(label))
    for axis in (axis for axis in axes.flat if not axis.has_data()):
        axis.set_visible(False)
    if len(keys) > 1:
        names = [plain(row) for row in keys]
        figure.legend(keys.values(), names, loc="outside lower center", ncols=2, frameon=False)
        figure.set_figheight(figure.get_figheight() + 0.12 * (len(keys) + 1))
    return figure


def numeric_axis(axis: Any, values: Sequence[float]) -> None:
    """An x axis that is linear or logarithmic, whichever spaces the values more evenly.

    A 0 beside logarithmic values, such as an untrained network's steps, gets a linear stretch.
    """
    distinct = np.unique(values).astype(float)
    positive = distinct[distinct > 0]
    places = distinct
    if len(positive) > 2 and distinct[0] >= 0:
        logs = np.log10(positive)
        logs = np.append([logs[0] - 1] * (len(distinct) - len(positive)), logs)
        if _closest(logs) > _closest(distinct):
            places = logs
            if distinct[0] > 0:
                axis.set_xscale("log")
            else:
                axis.set_xscale("symlog", linthresh=positive[0], linscale=0.9)
    if _closest(places) > 0.02 * max(len(f"{value:g}") + 1 for value in distinct):  # labels fit
        axis.set_xticks(distinct, [f"{value:g}" for value in distinct])
        axis.minorticks_off()


def _closest(places: np.ndarray) -> float:
    """The least gap between sorted places, as a share of their range."""
    return float(np.diff(places).min() / np.ptp(places)) if len(places) > 1 else 1.0
