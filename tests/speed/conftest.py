"""Benchmarks. Those in one group do the same job, so the table's ratios are side by side."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT, RELEASED = Path(__file__).parents[2], "43f65cc"


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes many minutes; runs only with V1BENCH_SLOW=1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("V1BENCH_SLOW"):
        pytest.skip("takes many minutes: set V1BENCH_SLOW=1")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The environment in which `v1bench` is version 0.1.0, taken from this repository's history."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASED} in this clone")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(folder / own) for own in ("", "plugins", "datasets"))}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `v1bench` in an empty folder, and returns the peak memory of all its processes in GB."""
    monkeypatch.chdir(tmp_path)

    def call(*words, **environment):
        argv, env = (
            [sys.executable, "-m", "benchmark_core", *map(str, words)],
            os.environ | environment,
        )
        process, peak = psutil.Popen(argv, stdout=subprocess.DEVNULL, env=env), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        assert process.returncode == 0
        return peak / 2**30

    return call


@pytest.fixture
def once(benchmark):
    """Times one call, and notes the processor time of this process and its children beside it."""

    def run(function, *args, **kwargs):
        start = time.process_time() + sum(os.times()[2:4])
        result = benchmark.pedantic(function, args, kwargs)
        benchmark.extra_info["cpu seconds"] = time.process_time() + sum(os.times()[2:4]) - start
        return result

    return run
