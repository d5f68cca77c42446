"""100 restarts of `hsm` against one restart of the paper's recipe, at the paper's size.

The paper's side takes over ten minutes, so it runs only if V1BENCH_SLOW is set.
"""

import os
import time

import pytest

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
