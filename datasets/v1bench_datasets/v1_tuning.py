"""Tuning properties of macaque V1, from the classic recordings. v1_tuning.toml has the counts."""

import tomllib
from importlib.resources import files

from benchmark_core import Dataset, Histogram


def load() -> Dataset:
    tables = tomllib.loads(files(__package__).joinpath("v1_tuning.toml").read_text("utf-8"))
    return Dataset(histograms=[Histogram(name, **own, area="V1") for name, own in tables.items()])
