"""How much of the machine this process may use."""

import os
from pathlib import Path

import psutil

from benchmark_core.errors import InputError

GB = 1 << 30


def gigabytes(variable: str) -> int | None:
    """A size in bytes from an environment variable that gives it in GB."""
    if not (text := os.environ.get(variable)):
        return None
    try:
        return int(float(text) * GB)
    except ValueError:
        raise InputError(f"{variable} must be a number of gigabytes, not {text!r}.") from None


def threads() -> int:
    if (text := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(text) > 0:
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    """Bytes: V1BENCH_MEMORY_GB, or else the machine's memory, capped by a container's."""
    if (declared := gigabytes("V1BENCH_MEMORY_GB")) is not None:
        return declared
    cap = Path("/sys/fs/cgroup/memory.max")
    text = cap.read_text().strip() if cap.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else 1 << 62)
