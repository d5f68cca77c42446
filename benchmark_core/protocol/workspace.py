"""What the protocol is handed so that it needn't think of it: memory, a cache and a display."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from benchmark_core import machine

Arrays = Mapping[str, np.ndarray]
Progress = Callable[[str, int, int], None]  # what is being done, how much of it, and of how much


class Store:
    """Keeps arrays for later runs. This one keeps nothing; `running.cache.Cache` does."""

    def get(self, key: str) -> Arrays | None:
        return None

    def put(self, key: str, arrays: Arrays) -> None:
        pass


@dataclass
class Workspace:
    """`features` keeps one model's layers, and `ceilings` those of the metrics that it names.

    `fits_at_once` and `threads` are how many there is memory for. Spare threads help with the fits.
    """

    memory: int = field(default_factory=machine.memory)
    progress: Progress = lambda what, done, total: None
    features: Store = field(default_factory=Store)
    ceilings: Mapping[str, Store] = field(default_factory=dict)
    fits_at_once: int = 1
    threads: int | None = None
    seconds: dict[str, float] = field(default_factory=lambda: {"features": 0.0, "fit": 0.0})

    @property
    def feature_memory(self) -> int:
        """Bytes of features to hold in memory; the rest go to disk."""
        return min(3 * machine.GB, self.memory // 4)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] += time.perf_counter() - start
