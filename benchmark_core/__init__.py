"""v1bench's harness. The names here are the public API; see docs/plugin-reference.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from benchmark_core.errors import ContractError, InputError, Unavailable
from benchmark_core.hookspecs import API_VERSION, hookimpl
from benchmark_core.paths import atomic
from benchmark_core.specs import DatasetSpec, Download, ModelSpec

if TYPE_CHECKING:
    from benchmark_core.adapters.sklearn_estimator import SklearnModel
    from benchmark_core.adapters.torch_module import TorchModel
    from benchmark_core.authoring.check import check_plugin
    from benchmark_core.dataset import Dataset, Session, SubjectRDM
    from benchmark_core.downloads import locate
    from benchmark_core.gate.check import check
    from benchmark_core.loading import load_stimuli
    from benchmark_core.models import EncodingModel, FeatureModel, Features, Input
    from benchmark_core.report.board import leaderboard
    from benchmark_core.results import load_results
    from benchmark_core.running.runner import run
    from benchmark_core.scoring.retinotopic import fit_retinotopic
    from benchmark_core.scoring.ridge import kernel_ridge
    from benchmark_core.scoring.splits import folds
    from benchmark_core.stimuli import present

# Imported on first use, so that listing plugins loads neither pandas nor torch.
_LAZY = {
    "check": "gate.check",
    "SklearnModel": "adapters.sklearn_estimator",
    "TorchModel": "adapters.torch_module",
    "check_plugin": "authoring.check",
    "load_stimuli": "loading",
    "Dataset": "dataset",
    "Session": "dataset",
    "SubjectRDM": "dataset",
    "locate": "downloads",
    "EncodingModel": "models",
    "FeatureModel": "models",
    "Features": "models",
    "Input": "models",
    "kernel_ridge": "scoring.ridge",
    "fit_retinotopic": "scoring.retinotopic",
    "folds": "scoring.splits",
    "present": "stimuli",
    "leaderboard": "report.board",
    "load_results": "results",
    "run": "running.runner",
}

__all__ = [
    "API_VERSION",
    "ContractError",
    "Dataset",
    "DatasetSpec",
    "Download",
    "EncodingModel",
    "FeatureModel",
    "Features",
    "Input",
    "InputError",
    "ModelSpec",
    "Session",
    "SklearnModel",
    "SubjectRDM",
    "TorchModel",
    "Unavailable",
    "atomic",
    "check",
    "check_plugin",
    "fit_retinotopic",
    "folds",
    "hookimpl",
    "kernel_ridge",
    "leaderboard",
    "load_results",
    "load_stimuli",
    "locate",
    "present",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
