from dataclasses import replace

import numpy as np
import pytest

from benchmark_core.paths import atomic
from benchmark_core.request import DEFAULT_METRICS, label
from benchmark_core.results.folder import result_path
from benchmark_core.results.result import (
    DatasetInfo,
    Histograms,
    MetricInfo,
    ModelInfo,
    Provenance,
    Result,
    Score,
)
from benchmark_core.scoring.bootstrap import generator, half_width

GROUPS, UNITS, STIMULI = 30, 24, 12
METRICS = {
    "validation_r": MetricInfo("Validation r"),
    "rdm_fixed": MetricInfo("RDM match, fixed", "RDMs"),
    "rdm_fitted": MetricInfo("RDM match, fitted", "RDMs"),
}
LAYERS = ("one", "two", "three", "best")


def make_result(
    name,
    scores,
    dataset="cats",
    *,
    layer="",
    family="",
    simulated=False,
    cells=(("V1", "all"),),
    status="ok",
    reason="",
    **provenance,
):
    """A result with the given score for each metric (None: not applicable).

    Its draws have an SD of 0.05 that all models share, and 0.005 of their own. The band is 0.6-0.8.
    """
    model = ModelInfo(label(name, layer, {}), name, layer, family=family, citation="Hubel (1959)")
    model = replace(model, depth=LAYERS.index(layer) if layer else 0, defaults={"size": 31})
    random, rows, arrays = generator(f"{model.label} {dataset}"), [], {}
    shared = generator(dataset).normal(0, 0.05, 1000)
    for area, subset in cells:
        for metric, point in zip(DEFAULT_METRICS, np.broadcast_to(scores, 3).tolist(), strict=True):
            if status != "ok" or point is None:
                state = ("not-applicable", "no features") if status == "ok" else (status, reason)
                rows.append(Score(area, subset, metric, *state))
                continue
            draws = point + shared + random.normal(0, 0.005, 1000)
            margin = float(half_width(draws, GROUPS))
            numbers = point, point - margin, point + margin, 0.6, 0.8, "inter-subject", point / 0.8
            rows.append(Score(area, subset, metric, "ok", "", *numbers, GROUPS, UNITS))
            arrays |= {f"draws/{rows[-1].key}": draws}
            arrays |= {f"ceiling_draws/{rows[-1].key}": 0.6 + shared}
    if arrays and rows[0].score is not None:
        arrays |= {
            "units/subject": np.repeat(["a", "b"], UNITS // 2),
            "units/session": np.repeat(["a1", "a2", "b1"], [6, 6, 12]),
            "units/area": np.repeat(cells[0][0], UNITS),
            "units/unit": np.arange(UNITS).astype(str),
            "units/r": rows[0].score + np.linspace(-0.115, 0.115, UNITS),
        }
    if arrays:
        pairs = STIMULI * (STIMULI - 1) // 2
        arrays |= {
            "panel/0/area": np.array(cells[0][0]),
            "panel/0/groups": np.arange(STIMULI) // 2,
            "panel/0/subsets": np.repeat("", STIMULI),
            "panel/0/neural": generator(dataset).rand(2, pairs),
            "panel/0/rdm_fixed": random.rand(pairs),
            "panel/0/rdm_fitted": random.rand(2, pairs),
        }
    origin = {"code": {"plugin": "c0de"}, "weights": {"w.pt": "beef"}} if arrays else {}
    origin |= {"command": f"v1bench run -m {model.label} -d {dataset}"} | provenance
    data = DatasetInfo(
        dataset,
        dataset,
        simulated,
        fingerprints={"stimuli": "aa", "responses": "bb"}
        if dataset == "cats"
        else dict.fromkeys(("stimuli", "responses"), dataset),
    )
    return Result(model, data, rows, Provenance(**origin), {"total": 12.3}, {}, arrays, METRICS)


@pytest.fixture(scope="session")
def result():
    return make_result


@pytest.fixture(scope="session")
def tuned():
    """A result on a dataset of histograms, with these counts of units for its one property."""

    def make(name, score, units, study="Ours"):
        result = make_result(name, score, "tuning", cells=(("V1", "all"), ("V1", "f1_to_f0")))
        histograms = {"f1_to_f0": Histograms("F1 / F0", study, [0, 1, 2], [30, 10], units)}
        dataset = replace(result.dataset, histograms=True)
        return replace(result, dataset=dataset, histograms=histograms)

    return make


@pytest.fixture(scope="session")
def store():
    def write(folder, results):
        for one in results:
            with atomic(result_path(folder, one.dataset.label, one.model.label)) as path:
                path.write_bytes(one.to_bytes())
        return str(folder)

    return write


@pytest.fixture(scope="session")
def awkward():
    """Names that mean something to a browser, a spreadsheet, Markdown, LaTeX or matplotlib."""
    return [
        "<script>alert(1)</script>",
        "</script><img src=x onerror=alert(1)>",
        "=1+1",
        "@SUM(A1)",
        "a_b|c&d",
        r"$\frac{$ 100% #1 ^~ \input{x}",
        "[x](y) *z* _w_ `v` &amp;",
        "__proto__",
        "Hénaff \N{GREEK SMALL LETTER GAMMA} 猫",
    ]
