"""100 restarts of `hsm` against one restart of the paper's recipe, at the paper's size.

The paper's side takes over ten minutes, so it runs only if V1BENCH_SLOW is set.
"""

import os
import time

import pytest

from v1bench_models.cnn.model import CNN
from v1bench_models.hsm import HSM

from ..models.known_cells import known_hsm, mean_r

pytestmark = pytest.mark.benchmark(group="hsm", timer=time.process_time)


@pytest.fixture(scope="module")
def cells():
    return known_hsm()


def score(model, cells):
    return mean_r(model.predict(cells.test_images), cells.test_responses)


def timed_fit(benchmark, model, cells):
    benchmark.pedantic(model.fit, (cells.images, cells.responses))
    benchmark.extra_info.update(r=score(model, cells), true_r=cells.true_r)
    return benchmark.extra_info["r"]


def test_hsm_100_restarts(benchmark, cells):
    assert timed_fit(benchmark, HSM(), cells) > 0.92 * cells.true_r


@pytest.mark.skipif(not os.environ.get("V1BENCH_SLOW"), reason="slow: set V1BENCH_SLOW=1")
def test_one_restart_of_the_papers_recipe(benchmark, cells):
    model = HSM(optimizer="tnc", restarts=1)
    r = timed_fit(benchmark, model, cells)
    benchmark.extra_info["evaluations"] = model.evaluations_[0]
    assert score(HSM().fit(cells.images, cells.responses), cells) >= r


@pytest.mark.slow
@pytest.mark.parametrize("longer", [1, 2])
@pytest.mark.parametrize("model", ["hsm", "cnn"])
def test_thousands_of_units_and_images(benchmark, model, longer):
    """One restart or member, for its usual number of steps and for twice as many."""
    benchmark.group = "5,000 images x 2,000 simulated units"
    fitted = HSM(1, steps=2000 * longer) if model == "hsm" else CNN(15 * longer, members=1, size=31)
    cells = known_hsm(n=5000, units=2000)
    assert timed_fit(benchmark, fitted, cells) > 0.7 * cells.true_r
