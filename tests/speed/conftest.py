"""Benchmarks. Those in one group do the same job, so the table's ratios are side by side."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes many minutes; runs only with V1BENCH_SLOW=1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("V1BENCH_SLOW"):
        pytest.skip("takes many minutes: set V1BENCH_SLOW=1")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `v1bench` in an empty folder, and returns the peak memory of all its processes in GB."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        argv = [sys.executable, "-m", "benchmark_core", *map(str, words)]
        process, peak = psutil.Popen(argv, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05)
        assert process.returncode == 0
        return peak / 1e9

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
