"""What an analysis starts from, and what it gives."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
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
from benchmark_core.request import label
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
            raise InputError(
                f"This analysis needs units' responses to images, and {info.label} has only what "
                "was made from them, such as RDMs. Choose another dataset."
            )
        return cls(selection.models, data, dataset_title(info))

    @classmethod
    def of_rows(cls, models: Any, dataset: Any, plugins: Plugins, view: str) -> "Study":
        """With the models in the order given, and two layers of one network kept apart."""
        if isinstance(models, Mapping):
            each: list[Any] = [{name: model} for name, model in models.items()]
        else:
            each = [[model] for model in models] if isinstance(models, list | tuple) else [[models]]
        rows = [select(own, [dataset], plugins=plugins).models[0] for own in each]
        names = [label(own.spec.name, "".join(own.layers or ()), own.params) for own in rows]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"{name!r} is given twice. Leave one out, or name them: {{'a': a}}.")
        return replace(cls.of(each[0] if each else [], dataset, plugins, view), models=rows)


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


def one_row(choice: ModelChoice, model: RequestedModel) -> tuple[str, RequestedModel]:
    """The layer that was named, or else `:best`: its label, and the model with that row alone."""
    row = model.rows[-1]
    return label(choice.spec.name, row, choice.params), replace(
        model, layers=[row] if row else None
    )


def within(what: str, value: Any, low: float, high: float) -> None:
    """Refuse an option that is out of its range. Whole limits ask for a whole number."""
    kind, words = (Integral, "a whole number") if isinstance(low, int) else (Real, "a number")
    if not isinstance(value, kind) or not low <= float(value) <= high:
        raise InputError(f"{what} must be {words} from {low:,} to {high:,}, not {value!r}.")


def chosen_layers(model: RequestedModel) -> list[str]:
    """Those that were named, or else all that are available."""
    loaded = model.first
    available = [layer for layer in loaded.layers if layer not in loaded.unavailable]
    for layer in set(model.layers or ()) - {*available, BEST}:
        raise unknown(f"available layer of {model.spec.name}", layer, available)
    return [layer for layer in (*available, BEST) if layer in (model.layers or available)]
