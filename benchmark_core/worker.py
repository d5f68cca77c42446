"""A process to call functions in, so that a plugin's crash, hang or side effect harms nothing else.

A process pool such as loky's won't do: a timeout must end one call and no other, and a busy worker
must die, with all that it started, even when the run is killed outright.

The pipes carry pickles between two processes of one run; no file is ever unpickled.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import IO, Any

import cloudpickle

from benchmark_core.errors import ContractError, V1benchError, describe
from benchmark_core.paths import cache_dir

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
TUNING = {
    # Idle BLAS threads would spin on the cores that torch needs next.
    "OPENBLAS_THREAD_TIMEOUT": "18",
    # Nor may torch's spin while they wait for one that another program has displaced.
    "GOMP_SPINCOUNT": "1000",
    "KMP_BLOCKTIME": "0",
    # Keep each batch's freed buffers, instead of faulting them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 29),
}
_START = "import sys; sys.path[:] = sys.argv[1:]; import benchmark_core.worker as w; w.serve()"
# Its input closes when we die, however we die. A thread in the worker couldn't act on that while
# compiled code holds the interpreter's lock.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class Worker:
    """Starts its process at the first call, and again at the first call after `stop`."""

    def __init__(self, threads: int | None = None, folder: Path | None = None) -> None:
        self.threads, self.folder = threads, folder
        self._processes: list[subprocess.Popen[bytes]] = []  # the worker, then its watchdog
        self._data: Any = None
        self._closed = False

    def call(
        self,
        function: Callable[..., Any],
        data: Any = None,
        progress: Callable[..., None] = lambda *step: None,
        timeout: float | None = None,
    ) -> Any:
        """`function(data, progress)` in the worker. `data` travels only when it is another object.

        Raises `V1benchError` if the function raises, crashes or takes over `timeout` seconds.
        """
        try:
            request = cloudpickle.dumps(function)
            process = self._processes[0] if self._processes else self._start()
            assert process.stdin is not None and process.stdout is not None
            _send(process.stdin, (request, [] if data is self._data else [data]))
        except (pickle.PicklingError, TypeError) as error:
            self.stop()
            raise ContractError(
                f"It can't be sent to another process ({error}). Make it a --plugin file."
            ) from error
        except BrokenPipeError:
            pass  # reading the reply tells why
        if self._closed:
            _kill(process)
        self._data, late = data, threading.Event()

        def expire() -> None:
            late.set()
            _kill(process)

        timer = threading.Timer(timeout or 0, expire)
        try:
            assert process.stdout is not None
            while True:
                kind, value = pickle.load(process.stdout)
                if kind == "started" and timeout:
                    timer.start()
                elif kind == "progress":
                    progress(*value)
                elif kind == "returned":
                    return value
                elif kind == "raised":
                    raise value
        except (EOFError, pickle.UnpicklingError):
            code = process.wait()
            self.stop()
            reason = (
                f"It passed the time limit of {timeout:g} s." if late.is_set() else _crash(code)
            )
            raise ContractError(reason) from None
        finally:
            timer.cancel()
            if late.is_set():
                self.stop()

    def close(self) -> None:
        """End the call that another thread is waiting for, and refuse any later one."""
        self._closed = True
        for process in self._processes:
            _kill(process)

    def stop(self) -> None:
        processes, self._processes, self._data = self._processes, [], None
        for process in processes:
            _kill(process)
            with suppress(BrokenPipeError), process:
                pass

    def _start(self) -> subprocess.Popen[bytes]:
        threads = dict.fromkeys(THREAD_VARIABLES, str(self.threads)) if self.threads else {}
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "start_new_session": True}
        process = subprocess.Popen(
            [sys.executable, "-B", "-c", _START, *(str(Path(p).absolute()) for p in sys.path)],
            stdout=subprocess.PIPE,
            cwd=self.folder,
            env=TUNING | os.environ | threads | {"V1BENCH_CACHE": str(cache_dir().absolute())},
            **options,
        )
        self._processes = [process]
        if os.name == "posix":
            watchdog = ["/bin/sh", "-c", _WATCHDOG, str(process.pid)]
            self._processes.append(subprocess.Popen(watchdog, stderr=subprocess.DEVNULL, **options))
        # After a crash, the processes that a plugin started would hold the pipe open.
        threading.Thread(target=lambda: _kill(process, after_exit=True), daemon=True).start()
        return process


def call_apart(function: Callable[[], Any], timeout: float | None = None) -> Any:
    """`function()` in a process of its own."""
    worker = Worker()
    try:
        return worker.call(lambda data, progress: function(), timeout=timeout)
    finally:
        worker.stop()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plugin prints must not enter the pipe
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    data = None
    while requests.peek(1):
        request, sent = pickle.load(requests)
        data = sent[0] if sent else data
        try:
            function = pickle.loads(request)
            _send(replies, ("started", None))
            with chdir(Path.cwd()):  # back again, if a plugin moved
                value = function(data, lambda *step: _send(replies, ("progress", step)))
            reply = cloudpickle.dumps(("returned", value))
        except (Exception, SystemExit) as error:
            ours = isinstance(error, V1benchError)
            reply = cloudpickle.dumps(("raised", error if ours else ContractError(describe(error))))
        replies.write(reply)
        replies.flush()


def _send(pipe: IO[bytes], message: Any) -> None:
    cloudpickle.dump(message, pipe)
    pipe.flush()


def _kill(process: subprocess.Popen[bytes], after_exit: bool = False) -> None:
    """End a process and all that it started."""
    if after_exit:
        process.wait()
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _crash(code: int) -> str:
    if code >= 0:
        return f"Its process exited with code {code}."
    hint = " The system may have run out of memory." if -code == 9 else ""
    return f"Its process crashed with {signal.Signals(-code).name}.{hint}"
