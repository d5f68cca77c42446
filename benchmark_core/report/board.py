"""A set of results, as tables and files. See docs/leaderboards.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from benchmark_core.errors import InputError, unknown
from benchmark_core.output import OutputFolder
from benchmark_core.report import formats, latex, records, standings
from benchmark_core.report.figures import files, plots
from benchmark_core.report.page import page
from benchmark_core.report.standings import ALL, Cell, Contest, Row
from benchmark_core.report.summary import Section, summarise
from benchmark_core.request import parse
from benchmark_core.results.folder import load_results
from benchmark_core.results.merge import merge
from benchmark_core.results.result import RDM_FITTED, RDM_FIXED, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = (
    *("scores.csv", "overall.csv", "sessions.csv"),
    *("leaderboard.md", "leaderboard.tex", "leaderboard.json", "index.html"),
)
_NUMBERS = ("score", "ci_low", "ci_high", "ceiling_low", "ceiling_high", "normalised")
_TYPES = {
    **dict.fromkeys((*_NUMBERS, "diff_best", "diff_low", "diff_high", "p_best"), "float64"),
    **dict.fromkeys(standings.ACROSS_SUBJECTS[1:-1], "float64"),
    **dict.fromkeys(("rank", "tier", "subjects"), "Int64"),
    **dict.fromkeys(("tied_with_best", "tied_with_best_layer"), "boolean"),
}


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """Results with their ranks and paired tests. Print it, read its tables, or `write` its files.

    Raises `NotComparable`, once it is read, if the results may not be ranked together. `notes` are
    printed with what has no score.
    """

    results: list[Result]
    notes: Sequence[str] = field(default=(), kw_only=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each dataset, area, subset, model and metric: scores.csv."""
        return _frame(self._rows, standings.COLUMNS)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Each metric's mean over datasets, for real and for simulated data: overall.csv."""
        return _frame(self._overall, standings.OVERALL_COLUMNS)

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """Validation r for each dataset, area, session and model: sessions.csv."""
        return pd.DataFrame(records.sessions(self._merged), columns=records.SESSION_COLUMNS)

    @cached_property
    def units(self) -> pd.DataFrame:
        """One row for each dataset, model and unit."""
        tables = [
            pd.DataFrame(
                {"dataset": r.dataset.label, "model": r.model.label}
                | {name[6:]: r.arrays[name] for name in r.arrays if name.startswith("units/")}
                | {"simulated": r.dataset.simulated}
            )
            for r in self._merged
            if "units/r" in r.arrays
        ]
        empty = pd.DataFrame(
            columns=["dataset", "model", "subject", "session", "area", "unit", "r"]
        )
        return pd.concat(tables or [empty], ignore_index=True)

    def text(self, subset: str = ALL) -> str:
        """The terminal's leaderboard, for one subset of the stimuli."""
        if subset not in (known := {ALL, *(row["subset"] for row in self._rows)}):
            raise unknown("subset", subset, known)
        return formats.terminal(
            summarise(self._merged, self._rows, self._overall, subset, self.notes)
        )

    def difference(self, a: str, b: str) -> pd.DataFrame:
        """Model `a` minus model `b` wherever both have a score, with its paired interval.

        `p` is for this pair alone, and `p_adjusted` is corrected for all pairs on the leaderboard.
        With three subjects or more, `by_subject` has each one's difference, and the columns that
        start with `subjects_` test their mean over subjects as well as stimuli.
        """
        a, b = self._label(a), self._label(b)
        rows = [
            cell._asdict() | contest.difference(a, b)
            for cell, contest in self._contests.items()
            if {a, b} <= {*contest.models}
        ]
        if not rows:
            raise InputError(f"{a} and {b} have no score in common. Run both on one dataset.")
        return pd.DataFrame(rows)

    @property
    def figure_names(self) -> list[str]:
        return [plot.name for plot in self._plots]

    def figure(self, name: str) -> "Figure":
        """One of `figure_names` as a matplotlib figure, to adjust or to save in another format."""
        if name not in self.figure_names:
            raise unknown("figure", name, self.figure_names)
        return _draw(self._plots[self.figure_names.index(name)])

    def plot_units(self, dataset: str, a: str, b: str) -> "Figure":
        """Each unit's validation r under model `a` against that under model `b`."""
        return _draw(plots.units(self._result(dataset, a), self._result(dataset, b)))

    def plot_rdms(self, dataset: str, model: str) -> "Figure":
        """The neural RDMs beside this model's."""
        result = self._result(dataset, model)
        return _draw(plots.rdms(dict.fromkeys((RDM_FIXED, RDM_FITTED), result)))

    def plot_histograms(self, dataset: str, *models: str) -> "Figure":
        """These models' tuning properties, over the neurons'."""
        if not models:
            raise InputError('Name a model, as in plot_histograms("v1-tuning", "alexnet:pool2").')
        return _draw(plots.histograms([self._result(dataset, model) for model in models]))

    def write(self, out: str | Path) -> None:
        """The tables as CSV, Markdown, LaTeX and JSON, then figures/ and index.html."""
        folder, results, sections = leaderboard_folder(out), self._merged, self._sections
        svgs = files.render(self._plots)
        tables = (
            *map(formats.csv, (self.table, self.overall, self.sessions)),
            formats.markdown(sections),
            latex.document(sections),
            records.document(results, self._rows, self._overall),
            page(results, sections, self._plots, svgs),
        )
        figures = {f"figures/{name}.svg": svg for name, svg in svgs.items()}
        folder.write(dict(zip(FILES, tables, strict=True)) | figures)
        for path in files.signed_figures(Path(out, "figures")):
            if path.stem not in svgs and folder.is_ours(path):
                path.unlink(missing_ok=True)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return formats.html(summarise(self._merged, self._rows, self._overall, ALL))

    @cached_property
    def _merged(self) -> list[Result]:
        return merge(self.results)

    @cached_property
    def _contests(self) -> dict[Cell, Contest]:
        return standings.contests(self._merged)

    @cached_property
    def _rows(self) -> list[Row]:
        return standings.score_rows(self._merged, self._contests)

    @cached_property
    def _overall(self) -> list[Row]:
        return standings.overall_rows(self._merged, self._contests)

    @cached_property
    def _sections(self) -> list[Section]:
        return summarise(self._merged, self._rows, self._overall, None, self.notes)

    @cached_property
    def _plots(self) -> list[plots.Plot]:
        return list(plots.plan(self._merged, self._rows, self._sections))

    def _label(self, model: str) -> str:
        """Parameters may be typed in any order, as after -m."""
        known = {result.model.label for result in self._merged}
        if model not in known and (model := str(parse(model))) not in known:
            raise unknown("model", model, known)
        return model

    def _result(self, dataset: str, model: str) -> Result:
        model = self._label(model)
        own = {r.dataset.label: r for r in self._merged if r.model.label == model}
        if dataset not in own:
            raise unknown(f"dataset of {model}", dataset, own)
        return own[dataset]


def leaderboard(*dirs: str | Path, out: str | Path | None = None) -> Leaderboard:
    """Merge the results that runs stored in `dirs`, and write the leaderboard to `out` if given.

    Nothing is refitted. Raises `NotComparable` if results differ in data, protocol or model code.

    >>> board = leaderboard("mine", "theirs", out="paper")
    >>> board.difference("alexnet:best", "pixels")
    """
    if not dirs:
        raise InputError("Name at least one folder that `run --out` wrote.")
    board = Leaderboard(merge(load_results(*dirs)))
    if out is not None:
        board.write(out)
    return board


def leaderboard_folder(out: str | Path) -> OutputFolder:
    """Refuses a folder in which the tables would replace a user's files.

    One that holds a leaderboard but no ledger was written by v1bench 0.1, or copied without it.
    """
    record = Path(out, "leaderboard.json")
    ours = record.is_file() and b'\n"datasets": [' in record.read_bytes()[:64]
    earlier = [*(Path(out, name) for name in FILES), *files.signed_figures(Path(out, "figures"))]
    folder = OutputFolder(out, earlier if ours else ())
    folder.refuse_theirs(FILES)
    return folder


def _draw(plot: plots.Plot) -> "Figure":
    from benchmark_core.report.figures.drawing import draw

    return draw(plot)


def _frame(rows: list[Row], columns: tuple[str, ...]) -> pd.DataFrame:
    types = {name: kind for name, kind in _TYPES.items() if name in columns}
    return pd.DataFrame(rows, columns=columns).astype(types)
