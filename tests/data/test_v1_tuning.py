"""The counts that `v1-tuning` ships, against their sources."""

import json

import numpy as np
import pytest
from scipy.io import loadmat

import benchmark_core as bc
from benchmark_core.data.prepare import prepare
from benchmark_core.metrics.tuning_match import TuningMatch


@pytest.fixture(scope="module")
def shipped():
    return {own.name: own for own in prepare(bc.load_dataset("v1-tuning")).histograms}


def test_the_counts_are_those_of_ringachs_file(shipped, shared):
    db = loadmat(shared / "data/v1-tuning/ringach_2002_db.mat", simplify_cells=True)["db"]
    columns = {
        "circular_variance": db["orivar"],
        "orientation_bandwidth": np.where(db["bw"] > 90, np.nan, db["bw"]),
        "orthogonal_to_preferred": db["po"],
        "f1_to_f0": db["maxfirst"] / db["maxdc"],
    }
    for name, values in columns.items():
        own = shipped[name]
        animals = (
            values[(db["animal"] == a) & np.isfinite(values)] for a in np.unique(db["animal"])
        )
        assert np.array_equal(own.counts, [own.count(cells) for cells in animals]), name
    assert [shipped[name].totals.sum() for name in columns] == [308, 300, 308, 308]


def test_the_other_counts_are_brain_scores(shipped, shared):
    source = json.loads((shared / "data/v1-tuning/histograms.json").read_text())
    for name, study, prefix in (
        ("frequency_bandwidth", "schiller1976c", "sf_bandwidth"),
        ("suppression_index", "cavanaugh2002a", "suppression_index"),
        ("surround_to_summation", "cavanaugh2002a", "surround_to_summation"),
        ("field_size", "cavanaugh2002a", "summation_field"),
        ("peak_frequency", "devalois1982b", "peak_sf"),
    ):
        parts = [own for key, own in source[study].items() if key.startswith(prefix)]
        assert shipped[name].edges.tolist() == parts[0]["edges"]
        assert np.array_equal(shipped[name].counts, np.sum([own["counts"] for own in parts], 0))


def test_the_ceiling_is_near_that_of_the_unbinned_values(shipped):
    # SciPy's KS between random halves of the file's animals. Bins can only hide a gap.
    unbinned = {"circular_variance": 0.89, "orthogonal_to_preferred": 0.90, "f1_to_f0": 0.88}
    for name, expected in unbinned.items():
        assert 0 < TuningMatch().ceiling(shipped[name], np.ones((1, 26))).low[0] - expected < 0.025
