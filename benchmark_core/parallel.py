"""Use the cores for independent work, each piece on one thread.

A library's own threads wait for one another at every step, so they stall when another program takes
a core, and they gain little on small matrices. Independent pieces lose only that core's share, and
their results don't depend on the number of threads.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from benchmark_core import machine

Item = TypeVar("Item")
Out = TypeVar("Out")

# Inside a piece of work: the pool that it runs in, and that pool's size.
_within: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def side_by_side(
    function: Callable[[Item], Out],
    items: Iterable[Item],
    threads: int | None = None,
    at_once: int | None = None,
) -> Iterator[Out]:
    """`map`, on at most `threads` threads; by default, one for each core.

    `function` may call this again. Its items then go to whichever of those threads are idle.
    `at_once` limits how many of `items` are under way, and leaves the other threads for that.
    """
    if within := _within.get():
        yield from _in_order(*within, function, items, at_once, helps=True)
        return
    threads = min(threads or sys.maxsize, machine.threads())
    with _libraries_on_one_thread(), ThreadPoolExecutor(threads) as pool:
        yield from _in_order(pool, threads, function, items, at_once, helps=False)


def _in_order(
    pool: ThreadPoolExecutor,
    threads: int,
    function: Callable[[Item], Out],
    items: Iterable[Item],
    at_once: int | None,
    helps: bool,
) -> Iterator[Out]:
    """A caller that is one of the pool's threads `helps`: were it only to wait, so might all."""

    def work(item: Item) -> Out:
        _within.set((pool, threads))
        return function(item)

    def submit(item: Item) -> tuple[list[Callable[[], Out]], Future[Out]]:
        # A cancelled call stays in a busy pool's queue, so that gets only a box that we can empty.
        box: list[Callable[[], Out]] = [partial(copy_context().run, work, item)]
        return box, pool.submit(_call_from, box)

    # Only a few run ahead, so that their results don't pile up.
    ahead, items = at_once if at_once and at_once < threads else 2 * threads, iter(items)
    queue: deque[tuple[list[Callable[[], Out]], Future[Out]]] = deque()
    try:
        while True:
            queue.extend(map(submit, islice(items, ahead - len(queue))))
            if not queue:
                return
            for k in range(len(queue) if helps else 0):
                if not queue[0][1].done() and queue[k][1].cancel():
                    queue[k] = [], _finished(_call_from(queue[k][0]))
            yield queue.popleft()[1].result()
    finally:
        for box, future in queue:
            if future.cancel():
                box.clear()


def _call_from(box: list[Callable[[], Out]]) -> Out:
    return box.pop()()


def _finished(result: Out) -> Future[Out]:
    future: Future[Out] = Future()
    future.set_result(result)
    return future


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them is slow, so it is done again only when more modules have been imported."""
    return ThreadpoolController()


@contextmanager
def _libraries_on_one_thread() -> Iterator[None]:
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"), ExitStack() as undo:
        torch: Any = sys.modules.get("torch")
        if torch:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
