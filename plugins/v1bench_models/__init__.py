"""The shipped models."""

from benchmark_core import ModelSpec, hookimpl
from v1bench_models import classical_specs, hierarchical_specs, v1max_spec

PRECOMPUTED = ModelSpec(
    "precomputed",
    "v1bench_models.precomputed:Precomputed",
    "Your own features, joined by stimulus id: precomputed[file=features.npz]",
)


@hookimpl
def v1bench_models() -> list[ModelSpec]:
    return [*classical_specs.SPECS, *hierarchical_specs.SPECS, v1max_spec.V1MAX, PRECOMPUTED]
