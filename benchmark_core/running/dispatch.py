"""Where jobs execute: in this process, in local worker processes, or on a Dask cluster."""

import queue
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial

from benchmark_core import machine
from benchmark_core.errors import InputError, V1benchError
from benchmark_core.protocol.workspace import Progress
from benchmark_core.running.execute import execute, take_fingerprint
from benchmark_core.running.job import JobResult
from benchmark_core.running.plan import Task
from benchmark_core.running.progress import Display
from benchmark_core.worker import Worker

LEAST_SHARE = 3 * machine.GB  # of memory, for each of the jobs that run at once by default


@dataclass(frozen=True)
class Dispatcher:
    """`jobs` is how many run at once. By default, it is one for each core, of shipped plugins only:
    what another plugin needs of memory, a GPU or its own files is unknown."""

    jobs: int | None = None
    scheduler: str | None = None
    timeout: float | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be at least 1, not {self.jobs}.")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"timeout is in seconds and must be above 0, not {self.timeout}.")

    def results(
        self, tasks: Sequence[Task], display: Display
    ) -> Generator[tuple[Task, JobResult], None, None]:
        """Each task's result, as it finishes."""
        here = [task for task in tasks if self._stays_here(task)]
        for_cluster = []
        for task, result in self._together_then_alone(
            [t for t in tasks if not self._stays_here(t)], display
        ):
            if result is None:
                for_cluster.append(task)
            else:
                yield task, result
        if self.scheduler and for_cluster:
            from benchmark_core.running.remote import execute_remotely

            yield from execute_remotely(self.scheduler, for_cluster, self.timeout)
        for task in here:
            assert task.data is not None
            with display.job(str(task.job)) as progress:
                result = execute(task.job, task.data, progress, self.dry_run)
            yield task, result

    def _stays_here(self, task: Task) -> bool:
        """Objects stay with the state they were made in, unless the job needs a process."""
        origins = task.job.origins
        safe = None in origins and all(origin is None or origin.shipped for origin in origins)
        return safe and self.jobs in (None, 1) and self.timeout is None and not self.scheduler

    def _together_then_alone(
        self, tasks: Sequence[Task], display: Display
    ) -> Iterator[tuple[Task, JobResult | None]]:
        """A job that needs more than its share of the memory waits to have it all."""
        together = [t for t in tasks if self.jobs or (t.job.shipped and t.job.device == "cpu")]
        count = self.jobs or min(machine.threads(), machine.memory() // LEAST_SHARE)
        count, done = min(count, len(together)), set()
        if count > 1:
            share = machine.memory() // count
            for task, result in self._in_workers(together, display, count, share):
                if not (result and result.estimate and result.estimate.memory > share):
                    done.add(id(task))
                    yield task, result
        yield from self._in_workers([task for task in tasks if id(task) not in done], display)

    def _in_workers(
        self, tasks: Sequence[Task], display: Display, count: int = 1, memory: int | None = None
    ) -> Iterator[tuple[Task, JobResult | None]]:
        # Shipped jobs' threads never wait for one another, so each may have twice its share of the
        # cores. The last jobs then use those that the others have left.
        cores, spare = machine.threads(), all(task.job.shipped for task in tasks)
        workers = [Worker(max(1, min(cores, (1 + spare) * cores // count))) for _ in range(count)]
        idle: queue.SimpleQueue[tuple[Worker, object]] = queue.SimpleQueue()
        for worker in workers:
            idle.put((worker, None))

        def work(task: Task) -> tuple[Task, JobResult | None]:
            worker, last = idle.get()
            task.job = replace(task.job, memory=memory)
            if last != task.job.origins or None in task.job.origins:
                worker.stop()  # plugins share no state
            try:
                with display.job(str(task.job)) as progress:
                    return task, self._work(task, worker, progress)
            except V1benchError as error:
                return task, task.job.failure(error)
            finally:
                idle.put((worker, task.job.origins))

        pool = ThreadPoolExecutor(count)
        try:
            for future in as_completed(pool.submit(work, task) for task in tasks):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()
            pool.shutdown()
            for worker in workers:
                worker.stop()

    def _work(self, task: Task, worker: Worker, progress: Progress) -> JobResult | None:
        """A task's result, or None if it is left for the cluster."""
        remote = bool(self.scheduler) and not self.dry_run
        if task.job.fingerprint is None and (task.job.model.origin or remote):
            local = replace(task.job, device="cpu") if remote else task.job
            task.look_up(
                worker.call(partial(take_fingerprint, local), task.data, progress, self.timeout)
            )
            if task.result:
                return task.result
            # A model that is the same in a second process has no unseeded part, wherever made.
            worker.stop()
        if remote:
            return None
        job = partial(execute, task.job, dry_run=self.dry_run)
        return worker.call(job, task.data, progress, self.timeout)
