"""The two papers' analyses, each of which gives a table and figures. See docs/explain.md.

Installed plugins can add their own.
"""

from typing import Any

from benchmark_core.explain.drawing import plain, show_field
from benchmark_core.explain.fields import receptive_fields
from benchmark_core.explain.learning import learning_curve
from benchmark_core.explain.shares import partition
from benchmark_core.explain.study import Explanation
from benchmark_core.explain.units import best_units
from benchmark_core.explain.variation import resample, sweep
from benchmark_core.plugin_api.registry import Registry
from benchmark_core.plugin_api.specs import AnalysisSpec

__all__ = [
    "Explanation",
    "best_units",
    "learning_curve",
    "partition",
    "plain",
    "receptive_fields",
    "resample",
    "show_field",
    "sweep",
]


def _from_plugins() -> dict[str, Any]:
    entries = Registry.discover().all(AnalysisSpec).values()
    return {entry.spec.function: entry for entry in entries if entry.spec.function}


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in (entries := _from_plugins()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with entries[name].loaded() as spec:
        return spec.load_factory()


def __dir__() -> list[str]:
    return sorted([*__all__, *_from_plugins()])
