"""Run the same jobs on a Dask cluster. Each task starts a worker process, as a local run does."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmark_core.errors import ContractError, InputError, Unavailable, V1benchError
from benchmark_core.running.execute import execute
from benchmark_core.running.job import Job, JobResult
from benchmark_core.running.model_fingerprint import code_of, harness_digest
from benchmark_core.running.plan import Task
from benchmark_core.worker import Worker

log = logging.getLogger("v1bench")


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise Unavailable('--scheduler needs Dask: pip install ".[dask]" in the clone.') from error
    try:
        return Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Can't reach a Dask scheduler at {address}: {error}") from error


def execute_remotely(
    address: str, tasks: Sequence[Task], timeout: float | None
) -> Iterator[tuple[Task, JobResult]]:
    """Results as they finish. Dask reruns the jobs of a worker that dies."""
    with connect(address) as client:
        # As tasks and not scattered, so that a dead worker's copy can be made again.
        data = {id(task.data): task.data for task in tasks}
        held = {key: client.submit(_hold, _Opaque(own), pure=False) for key, own in data.items()}
        waiting = {}
        for task in tasks:
            job = replace(task.job, memory=None, remote=True)
            parcel = _Opaque((job, _plugin_files(job), harness_digest(), timeout, Path.cwd()))
            waiting[client.submit(_execute, parcel, held[id(task.data)], pure=False)] = task
        while waiting:
            try:
                finished = _wait(client, list(waiting), timeout)
            except V1benchError as error:
                yield from ((task, task.job.failure(error)) for task in waiting.values())
                return
            for future in finished:
                task = waiting.pop(future)
                try:
                    result = future.result()
                except Exception as error:  # Dask gave up on the job, or lost the scheduler
                    result = task.job.failure(error)
                yield task, result


def _wait(client: Any, futures: list[Any], timeout: float | None) -> list[Any]:
    """Those that are done. A queue may take hours to start workers, so only `timeout` gives up."""
    from distributed import wait

    staffed, said = time.monotonic(), -1
    while not (done := [future for future in futures if future.done()]):
        with suppress(OSError):  # a lost scheduler fails the futures
            if client.nthreads():
                staffed, said = time.monotonic(), -1
            elif timeout and time.monotonic() - staffed > timeout:
                raise V1benchError(
                    f"The scheduler had no workers for {timeout:g} s. Start one: `dask worker URL`."
                )
            elif said < (minutes := int(time.monotonic() - staffed) // 60):
                log.warning("The scheduler has no workers. Waiting for one; Ctrl-C stops.")
                said = minutes
        with suppress(Exception):  # a second has passed, or a future was lost and so is done
            wait(futures, timeout=1, return_when="FIRST_COMPLETED")
    return done


class _Opaque:
    """Keeps Dask from searching dataclasses for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hold(parcel: _Opaque) -> _Opaque:
    return parcel


def _plugin_files(job: Job) -> dict[Path, dict[str, bytes]]:
    """By folder: each plugin file, with the modules and declared files beside it."""
    folders: dict[Path, dict[str, bytes]] = {}
    for origin in job.origins:
        if origin is not None and origin.file is not None:
            folder, paths = origin.file.parent, set(code_of(None, origin).modules.values())
            if job.fingerprint:
                paths |= {*job.fingerprint.modules.values(), *job.fingerprint.files}
            paths |= {init for path in paths for init in path.parent.glob("__init__.py")}
            beside = [path for path in paths if path.is_relative_to(folder) and path.is_file()]
            own = {path.relative_to(folder).as_posix(): path.read_bytes() for path in beside}
            folders[folder] = folders.get(folder, {}) | own
    return folders


def _execute(parcel: _Opaque, data: _Opaque) -> JobResult:
    job, folders, harness, timeout, working = parcel.value
    if harness != harness_digest():
        return job.failure(ContractError("The cluster has another v1bench. Install the same one."))
    with tempfile.TemporaryDirectory() as scratch:
        for number, (folder, files) in enumerate(folders.items()):
            if not all(
                (folder / k).is_file() and (folder / k).read_bytes() == files[k] for k in files
            ):
                copy = Path(scratch, str(number))
                for name, content in files.items():
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    (copy / name).write_bytes(content)
                job, working = _moved(job, folder, copy), copy if number == 0 else working
        worker = Worker(folder=working if working.is_dir() else None)
        try:
            return worker.call(partial(execute, job), data.value, timeout=timeout)
        except V1benchError as error:
            return job.failure(error)
        finally:
            worker.stop()


def _moved(job: Job, folder: Path, copy: Path) -> Job:
    """The job, with the plugin files of one folder taken from a copy of it."""

    def moved(entry: Any) -> Any:
        file = entry.origin and entry.origin.file
        if not file or file.parent != folder:
            return entry
        return replace(entry, origin=replace(entry.origin, file=copy / file.name))

    metrics = list(map(moved, job.model.metrics))
    model = replace(moved(job.model), readout=moved(job.model.readout), metrics=metrics)
    return replace(job, model=model)
