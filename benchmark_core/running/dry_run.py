"""What a run would do, without doing it."""

from tabulate import tabulate

from benchmark_core import machine
from benchmark_core.errors import V1benchError
from benchmark_core.machine import GB
from benchmark_core.results.result import load_result
from benchmark_core.running.dispatch import Dispatcher
from benchmark_core.running.progress import Display
from benchmark_core.running.runner import plan_tasks
from benchmark_core.running.selection import Selection


def describe_jobs(selection: Selection, dispatcher: Dispatcher, device: str, cache: bool) -> str:
    """Each model that is not cached is built and shown an image, to learn its layers' widths."""
    tasks = plan_tasks(selection, dispatcher, device, cache)
    pending = [task for task in tasks if not task.result]
    with Display(len(pending), show=False) as display:
        for task, result in dispatcher.results(pending, display):
            task.result = result

    rows = []
    notes: dict[str, None] = {}
    for task in tasks:
        assert task.result is not None
        state, sizes = "cached", ["", ""]
        if estimate := task.result.estimate:
            state = "to run"
            sizes = [
                f"{size / GB:.1f} GB" if size else "" for size in (estimate.memory, estimate.disk)
            ]
            try:
                estimate.refuse_past(machine.memory())
            except V1benchError as error:
                state = "too large"
                notes[f"{task.job}: {error}"] = None
        elif not task.result.cached:
            row = load_result(task.result.files[0])
            state, notes[row.reason] = row.status, None
        rows.append([task.job.dataset.label, task.job.model.label, state, *sizes])
    headers = ["dataset", "model", "state", "memory", "scratch disk"]
    return "\n\n".join([tabulate(rows, headers, disable_numparse=True), *notes])
