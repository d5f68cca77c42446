"""What an analysis starts from, and what it gives."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.errors import ContractError, InputError, V1benchError, describe, unknown
from benchmark_core.output import OutputFolder
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.report.formats import csv
from benchmark_core.results.result import BEST, VALIDATION_R, DatasetInfo
from benchmark_core.running.choices import ModelChoice
from benchmark_core.running.selection import select

Plugins = Sequence[str | Path]


@dataclass(frozen=True, repr=False)
class Explanation:
    """What an analysis gives. `arrays` hold what the figures show; `summary` is for a terminal."""

    name: str
    summary: str
    table: pd.DataFrame
    figures: dict[str, Figure]
    arrays: dict[str, Any] = field(default_factory=dict)

    def write(self, out: str | Path) -> list[Path]:
        """Write the table as CSV, the arrays as .npz, and each figure as SVG and PDF."""
        files: dict[str, str | bytes] = {f"{self.name}.csv": csv(self.table)}
        if self.arrays:
            np.savez(stream := io.BytesIO(), **self.arrays)
            files[f"{self.name}.npz"] = stream.getvalue()
        for name, figure in self.figures.items():
            for kind in ("svg", "pdf"):
                figure.savefig(stream := io.BytesIO(), format=kind)
                files[f"{name}.{kind}"] = stream.getvalue()
        return OutputFolder(out).write(files)

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class Study:
    """Models and one dataset of recorded units. `title` names the dataset in a figure."""

    models: list[ModelChoice]
    data: PreparedDataset
    title: str

    @classmethod
    def of(cls, models: Any, dataset: Any, plugins: Plugins, view: str) -> "Study":
        selection = select(models, [dataset], plugins=plugins, metrics=VALIDATION_R, view=view)
        data, info = selection.datasets[0].load()
        if not data.session_groups:
            raise InputError(f"{info.label} has RDMs only, and this analysis needs units.")
        return cls(selection.models, data, dataset_title(info))


def dataset_title(info: DatasetInfo) -> str:
    return info.label + " (simulated)" * info.simulated + " (full view)" * (info.view == "full")


@contextmanager
def imported(choice: ModelChoice) -> Iterator[RequestedModel]:
    """The model, with its plugin's own errors reported as such."""
    try:
        with choice.requested() as model:
            yield model
    except V1benchError:
        raise
    except Exception as error:
        raise ContractError(f"{choice.label} failed: {describe(error)}") from error


def chosen_layers(model: RequestedModel) -> list[str]:
    """Those that were named, or else all that are available."""
    loaded = model.first
    available = [layer for layer in loaded.layers if layer not in loaded.unavailable]
    for layer in set(model.layers or ()) - {*available, BEST}:
        raise unknown(f"available layer of {model.spec.name}", layer, available)
    return [layer for layer in (*available, BEST) if layer in (model.layers or available)]
