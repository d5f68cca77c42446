"""Datasets of today's sizes, against version 0.1.0 and himalaya. All but Cowley's are simulated."""

import numpy as np
import pandas as pd
import pytest

from benchmark_core.scoring.correlation import pearson
from v1bench_datasets.simulated.neurons import Population, spikes, true_rates

from .test_notebook_speed import cross_predict

pytestmark = pytest.mark.slow
KINDS = {"simple": 0.35, "complex": 0.25, "normalised": 0.25, "conjunction": 0.15}


def simulate(stimuli, side, counts, repeats=1):
    """Images with the spectrum of photographs and some edges, and the shipped kinds of neuron."""
    rng = np.random.RandomState(0)
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side

    def images(count):
        field = np.fft.irfft2(np.fft.rfft2(rng.randn(count, side, side)) / frequency)
        field /= field.std()
        return (128 + 30 * field + 25 * np.tanh(5 * field)).clip(0, 255).astype(np.uint8)

    shown = np.concatenate([images(500) for _ in range(stimuli // 500)])
    population = Population(counts, (side / 7, side / 3), scatter=side / 4, signal=(0.1, 0.6))
    return shown, spikes(rng, true_rates(rng, shown, population), repeats)


def scores():
    table = pd.read_csv("v1bench-results/scores.csv")
    return table[table.metric == "validation_r"].set_index("model").score


@pytest.fixture(scope="module")
def ours():
    return {}


@pytest.mark.parametrize("side", ["v1bench", "0.1.0", "himalaya"])
@pytest.mark.parametrize(("stimuli", "units"), [(9500, 4), (9500, 1000), (20_000, 100)])
def test_wide_layer(benchmark, once, command, released, ours, stimuli, units, side):
    if stimuli > 10_000 and side != "v1bench":
        pytest.skip("the others would take hours")
    benchmark.group = f"{stimuli} stimuli x 16,384 pixels x {units} units, five folds"
    images, responses = simulate(stimuli, 128, {"simple": units})
    np.savez("wide.npz", images=images, responses=responses)
    words = "run", "-m", "pixels", "-d", "wide.npz"
    if side == "himalaya":
        features, groups = images.reshape(stimuli, -1) / np.float32(255), np.arange(stimuli)
        r = pearson(once(cross_predict, features, responses[0], groups), responses[0]).mean()
    else:
        options = (
            (("--view", "full"), {"V1BENCH_MEMORY_GB": "16"})
            if side == "v1bench"
            else ((), released)
        )
        benchmark.extra_info["peak GB"] = once(command, *words, *options[0], **options[1])
        r = scores()["pixels"]
    benchmark.extra_info["r"] = r
    assert 0.2 < r == pytest.approx(ours.setdefault(benchmark.group, r), abs=0.002)


@pytest.mark.parametrize("model", ["alexnet", "v1max"])
@pytest.mark.benchmark(group="5,000 stimuli x 8,000 units, with a declared split")
def test_a_whole_scan(mirror, benchmark, once, command, ours, model):
    images, responses = simulate(
        5000, 48, {kind: int(8000 * share) for kind, share in KINDS.items()}
    )
    split = np.where(np.arange(5000) < 4500, "train", "validation")
    np.savez("scan.npz", images=images, responses=responses, split=split)
    del images, responses
    benchmark.extra_info["peak GB"] = once(command, "run", "-m", model, "-d", "scan.npz")
    benchmark.extra_info["r"] = ours[model] = scores().max()
    assert ours[model] >= ours.get("alexnet", 0.1)


@pytest.mark.parametrize("side", ["v1bench", "0.1.0"])
@pytest.mark.benchmark(group="v1max on a Cowley session")
def test_v1max(mirror, benchmark, once, command, released, ours, side):
    words = "run", "-m", "v1max", "-d", "cowley2023[session=201025]"
    options = (("--view", "full"), {}) if side == "v1bench" else ((), released)
    benchmark.extra_info["peak GB"] = once(command, *words, *options[0], **options[1])
    benchmark.extra_info["r"] = r = scores()["v1max"]
    assert ours.setdefault(benchmark.group, r) > max(r - 0.005, 0.6)
