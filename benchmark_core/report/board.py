"""A set of results, as tables and files."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from benchmark_core.paths import write_text
from benchmark_core.results import Result


@dataclass(frozen=True, repr=False)
class Leaderboard:
    results: list[Result]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each dataset, area, subset, model and metric."""
        rows = [
            {"dataset": r.dataset.label, "model": r.model.label, **asdict(score)}
            for r in self.results
            for score in r.scores
        ]
        return pd.DataFrame(rows)

    @cached_property
    def units(self) -> pd.DataFrame:
        """One row for each dataset, model and unit."""
        return pd.concat(
            pd.DataFrame(
                {"dataset": r.dataset.label, "model": r.model.label}
                | {name[6:]: r.arrays[name] for name in r.arrays if name.startswith("units/")}
            )
            for r in self.results
            if "units/r" in r.arrays
        )

    def write(self, out: str | Path) -> None:
        write_text(Path(out) / "scores.csv", self.table.to_csv(index=False))

    def __repr__(self) -> str:
        table = self.table[self.table.subset == "all"].drop(columns=["subset", "groups"])
        return table.round(3).to_string(index=False)
