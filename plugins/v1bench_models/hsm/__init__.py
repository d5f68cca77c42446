"""The hierarchical structural model (Antolík et al. 2016). See docs/models/hsm.md."""

from v1bench_models.hsm.model import HSM

__all__ = ["HSM"]
