"""A set of results, as tables and files. See docs/leaderboards.md."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from benchmark_core.errors import unknown
from benchmark_core.paths import write_text
from benchmark_core.report import formats, standings
from benchmark_core.report.merge import merge
from benchmark_core.report.standings import ALL, Cell, Contest, Row
from benchmark_core.report.summary import Section, summarise
from benchmark_core.results import Result

_NUMBERS = ("score", "ci_low", "ci_high", "ceiling_low", "ceiling_high", "normalised")
_TYPES = {
    **dict.fromkeys((*_NUMBERS, "diff_best", "diff_low", "diff_high", "p_best"), "float64"),
    **dict.fromkeys(("rank", "tier"), "Int64"),
    **dict.fromkeys(("tied_with_best", "tied_with_best_layer"), "boolean"),
}


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """Raises `NotComparable`, once it is read, if the results may not be ranked together."""

    results: list[Result]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each dataset, area, subset, model and metric: scores.csv."""
        return _frame(self._rows, standings.COLUMNS)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Each metric's mean over datasets, for real and for simulated data: overall.csv."""
        return _frame(self._overall, standings.OVERALL_COLUMNS)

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
        return formats.terminal(self._sections(subset))

    def write(self, out: str | Path) -> None:
        write_text(Path(out) / "scores.csv", formats.csv(self.table))
        write_text(Path(out) / "leaderboard.md", formats.markdown(self._sections(None)))

    def __repr__(self) -> str:
        return self.text()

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

    def _sections(self, subset: str | None) -> list[Section]:
        return summarise(self._merged, self._rows, self._overall, subset)


def _frame(rows: list[Row], columns: tuple[str, ...]) -> pd.DataFrame:
    types = {name: kind for name, kind in _TYPES.items() if name in columns}
    return pd.DataFrame(rows, columns=columns).astype(types)
