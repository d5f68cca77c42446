"""Progress on standard error: bars in a terminal or notebook, a line for each job elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


class Display:
    def __init__(self, total: int, show: bool, title: str = "jobs") -> None:
        console = Console(stderr=True, quiet=not show, markup=False, highlight=False)
        self._live = show and total > 0 and (console.is_terminal or console.is_jupyter)
        self._console, self._total, self._done = console, total, 0
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        self._bars = Progress(
            *columns, TimeElapsedColumn(), console=console, transient=True, disable=not self._live
        )
        self._all = self._bars.add_task(title, total=total)
        self._start = time.perf_counter()

    def __enter__(self) -> "Display":
        if self._live:
            self._bars.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._live:
            self._bars.stop()

    @contextmanager
    def job(self, name: str) -> Iterator[Callable[[str, int, int], None]]:
        bar = self._bars.add_task(name, total=None)

        def step(what: str, done: int, total: int) -> None:
            self._bars.update(bar, description=f"{name}: {what}", completed=done, total=total)

        try:
            yield step
        finally:
            self._bars.remove_task(bar)

    def advance(self, message: str = "") -> None:
        self._done += 1
        self._bars.advance(self._all)
        if message and not self._live:
            elapsed = time.perf_counter() - self._start
            line = f"[{self._done}/{self._total}, {elapsed:.0f} s] {message}"
            self._console.print(line, soft_wrap=True)
