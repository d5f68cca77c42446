"""Run a selection's jobs, and store each one's results as it finishes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark_core.devices import check_device
from benchmark_core.errors import InputError, Unavailable
from benchmark_core.results.folder import store
from benchmark_core.results.result import FAILED, UNAVAILABLE, Result, load_result
from benchmark_core.running.dispatch import Dispatcher
from benchmark_core.running.job import JobResult
from benchmark_core.running.plan import Task, plan
from benchmark_core.running.progress import Display
from benchmark_core.running.selection import Selection


@dataclass(frozen=True)
class Finished:
    """A run's results, the command line's exit code, and the tracebacks of failed jobs."""

    results: list[Result]
    exit_code: int
    traces: dict[str, str]


def run_selection(
    selection: Selection,
    dispatcher: Dispatcher,
    folder: Path | None = None,
    device: str = "cpu",
    cache: bool = True,
    progress: bool = True,
) -> Finished:
    """A run that is cut short loses none of its finished jobs."""
    tasks = plan_tasks(selection, dispatcher, device, cache, folder)
    pending = [task for task in tasks if not task.result]
    finished = [(task, _keep(task, task.result, folder)) for task in tasks if task.result]
    with (
        Display(len(pending), progress) as display,
        closing(dispatcher.results(pending, display)) as results,
    ):
        for task, result in results:
            task.remember(result)
            finished.append((task, rows := _keep(task, result, folder)))
            failed = any(row.status == FAILED for row in rows)
            display.advance(f"{task.job}{' failed' * failed}{' (cached)' * result.cached}")

    traces = {
        str(task.job): task.result.trace
        for task, rows in finished
        if task.result and task.result.trace and rows[0].status == FAILED
    }
    rows = [row for _, own in finished for row in own]
    return Finished(rows, _exit_code(finished, selection), traces)


def plan_tasks(
    selection: Selection,
    dispatcher: Dispatcher,
    device: str,
    cache: bool,
    folder: Path | None = None,
) -> list[Task]:
    if not dispatcher.scheduler:  # a cluster's workers check their own
        check_device(device)
    return plan(selection, device, cache, folder)


def _keep(task: Task, result: JobResult, folder: Path | None) -> list[Result]:
    task.result, model = replace(result, files=()), task.job.model
    if folder is None or result.misuse:
        return [load_result(file) for file in result.files]
    return store(folder, model.label, result.files, every_layer=model.layers is None)


def _exit_code(finished: Sequence[tuple[Task, list[Result]]], selection: Selection) -> int:
    if any(task.result and task.result.misuse for task, _ in finished):
        return InputError.exit_code
    for task, rows in finished:
        model, absent = (
            task.job.model,
            {row.model.layer for row in rows if row.status == UNAVAILABLE},
        )
        if not task.loads:
            missed = task.dataset.named
        else:
            wholly = len(absent) == len(rows)
            missed = model.named and (wholly or not absent.isdisjoint(model.named_layers))
        if missed or any(row.status == FAILED for row in rows):
            return Unavailable.exit_code
    return 1 if selection.broken_files else 0
