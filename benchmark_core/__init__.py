"""v1bench: score models of early visual cortex against recordings.

Start with `run`, `fit`, `load_dataset`, `Features` and `explain`. docs/plugin-reference.md covers
the rest, and docs/architecture.md how a score is made.
"""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

from benchmark_core.errors import (
    ContractError,
    InputError,
    NotComparable,
    Unavailable,
    did_you_mean,
    some,
)
from benchmark_core.paths import atomic
from benchmark_core.plugin_api.hookspecs import API_VERSION, hookimpl
from benchmark_core.plugin_api.specs import (
    AnalysisSpec,
    DatasetSpec,
    Download,
    MetricSpec,
    ModelSpec,
    ReadoutSpec,
)

if TYPE_CHECKING:
    from benchmark_core import explain, limits
    from benchmark_core.api import fit, load_dataset, load_stimuli, run
    from benchmark_core.data.dataset import Dataset, Session, SubjectRDM
    from benchmark_core.data.downloads import data_folders, locate
    from benchmark_core.data.stimuli import present
    from benchmark_core.data.view import View
    from benchmark_core.gate.check import check
    from benchmark_core.parallel import side_by_side
    from benchmark_core.plugin_api.check import check_plugin
    from benchmark_core.plugin_api.layer_axes import channels_last_layers
    from benchmark_core.plugin_api.metric import (
        Ceiling,
        Metric,
        Pairs,
        Population,
        Predicted,
        RDMMetric,
        Recorded,
        RecordedRDMs,
    )
    from benchmark_core.plugin_api.models import EncodingModel, FeatureModel, Features, Input
    from benchmark_core.plugin_api.readout import FeatureRows, Readout
    from benchmark_core.plugin_api.sklearn_estimator import SklearnModel
    from benchmark_core.plugin_api.torch_module import TorchModel
    from benchmark_core.plugin_api.untrained import seeded
    from benchmark_core.protocol.fit import FittedModel
    from benchmark_core.report.board import leaderboard
    from benchmark_core.results.folder import load_results
    from benchmark_core.scoring.reliability import Trials
    from benchmark_core.scoring.retinotopic import fit_retinotopic, retinotopic_bytes
    from benchmark_core.scoring.ridge import kernel_ridge
    from benchmark_core.scoring.splits import folds

# Imported on first use, so that listing plugins loads neither pandas nor torch.
_LAZY = {
    "api": "run fit load_dataset load_stimuli",
    "data.dataset": "Dataset Session SubjectRDM",
    "data.downloads": "data_folders locate",
    "data.stimuli": "present",
    "data.view": "View",
    "gate.check": "check",
    "parallel": "side_by_side",
    "plugin_api.check": "check_plugin",
    "plugin_api.layer_axes": "channels_last_layers",
    "plugin_api.metric": "Ceiling Metric Pairs Population Predicted RDMMetric "
    "Recorded RecordedRDMs",
    "plugin_api.models": "EncodingModel FeatureModel Features Input",
    "plugin_api.readout": "FeatureRows Readout",
    "plugin_api.sklearn_estimator": "SklearnModel",
    "plugin_api.torch_module": "TorchModel",
    "plugin_api.untrained": "seeded",
    "protocol.fit": "FittedModel",
    "report.board": "leaderboard",
    "results.folder": "load_results",
    "scoring.reliability": "Trials",
    "scoring.retinotopic": "fit_retinotopic retinotopic_bytes",
    "scoring.ridge": "kernel_ridge",
    "scoring.splits": "folds",
}

__all__ = [
    *("API_VERSION", "AnalysisSpec", "ContractError", "DatasetSpec", "Download", "InputError"),
    *("MetricSpec", "ModelSpec", "NotComparable", "ReadoutSpec", "Unavailable"),
    *("atomic", "did_you_mean", "explain", "hookimpl", "limits", "some"),
    *" ".join(_LAZY.values()).split(),
]


def __getattr__(name: str) -> Any:
    if name in ("explain", "limits"):
        return import_module(f"{__name__}.{name}")
    for module, names in _LAZY.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
