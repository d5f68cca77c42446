"""Every model and command, through the command line and Python, and the largest inputs."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import benchmark_core as bc
from benchmark_core.plugin_api.registry import Registry

MODELS = sorted(
    {*Registry.discover().all(bc.ModelSpec)} - {"alexnet-caffe", "hf", "precomputed", "timm"}
)
SIZES = {"small": "simulated-macaque", "large": "cowley2023[session=190923]"}
WIDE = """
import numpy as np
import benchmark_core as bc

def build(width):
    random = np.random.default_rng(0)
    picks, gains = random.integers(2000, size=width), random.random(width, np.float32)
    filters = random.normal(size=(64, 2000)).astype(np.float32)
    return lambda x: np.abs((x.reshape(len(x), -1) - 0.5) @ filters)[:, picks] * gains

def load(stimuli, units):
    random = np.random.default_rng(1)
    images = random.random((stimuli, 8, 8), np.float32)
    filters = random.standard_normal((64, units), np.float32)
    drive = np.abs((images.reshape(stimuli, -1) - 0.5) @ filters)
    sessions = [bc.Session(drive + random.standard_normal(drive.shape, np.float32))]
    split = np.where(np.arange(stimuli) < 0.9 * stimuli, "train", "validation")
    return bc.Dataset(images, sessions, split=split, group="none", aligned=True)

@bc.hookimpl
def v1bench_models():
    return [bc.ModelSpec("wide", build)]

@bc.hookimpl
def v1bench_datasets():
    return [bc.DatasetSpec("big", load, simulated=True)]
"""


@pytest.mark.parametrize("interface", ["python", "command"])
@pytest.mark.parametrize("size", ["small", pytest.param("large", marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", MODELS)
def test_model(mirror, benchmark, once, command, model, size, interface):
    benchmark.group = f"models, cold, on {SIZES[size]}"
    if interface == "command":
        once(command, "run", "-m", model, "-d", SIZES[size])
    else:
        assert once(bc.run, model, SIZES[size], progress=False).exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "dataset"),
    [
        *((model, "simulated-macaque[session=monkey1]") for model in MODELS),
        ("v1like", "simulated-mouse"),
    ],
)
@pytest.mark.benchmark(group="with one core taken")
def test_busy_machine(mirror, benchmark, once, command, model, dataset):
    words, start = ("run", "-m", model, "-d", dataset, "--no-cache", "--out"), time.perf_counter()
    command(*words, "alone")
    benchmark.extra_info["alone"] = time.perf_counter() - start
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            once(command, *words, "busy")
        finally:
            other.kill()
    assert Path("alone/scores.csv").read_text() == Path("busy/scores.csv").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "--help",
        "list",
        "cache",
        "new-plugin other",
        "check-plugin mine.py",
        "inspect simulated-mouse",
        "run --dry-run",
        "leaderboard v1bench-results --out merged",
        "baseline v1bench-results --out again.json",
        "check scores.json",
        "check scores.json --no-cache",
        "explain units -m bwt -d simulated-macaque",
    ],
)
@pytest.mark.benchmark(group="commands")
def test_command(once, command, words):
    command("new-plugin", "mine")
    if "v1bench-results" in words or "scores.json" in words:
        command("run", "--plugin", "mine.py", "-m", "mine", "-m", "bwt", "-d", "simulated-macaque")
        command("baseline", "v1bench-results", "--out", "scores.json")
    once(command, *words.split())


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize("suite", ["quickstart", pytest.param("public", marks=pytest.mark.slow)])
@pytest.mark.benchmark(group="suites")
def test_suite(mirror, once, command, suite, cache):
    if cache == "warm":
        command("run", suite)
    once(command, "run", suite)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stimuli", "units", "width"),
    [(5000, 8000, 800_000), (12_500, 100, 5000), (25_000, 100, 5000), (50_000, 100, 5000)],
)
@pytest.mark.benchmark(group="large simulated inputs")
def test_large(benchmark, once, command, stimuli, units, width):
    Path("wide.py").write_text(WIDE)
    data = f"big[stimuli={stimuli},units={units}]"
    peak = once(command, "run", "--plugin", "wide.py", "-m", f"wide[width={width}]", "-d", data)
    benchmark.extra_info["peak GB"] = peak
    print(f"peak memory: {peak:.2f} GB")
    assert np.mean(bc.load_results("v1bench-results")[0].arrays["units/r"]) > 0.05
