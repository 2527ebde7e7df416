"""Put cases to a runtime in a worker process, so that a crash or a hang is only a result."""

import contextlib
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import IO, Any

from ort_treeop.conformance.case import Case, Status, Verdict
from ort_treeop.errors import TreeOpError

_START_TIME_LIMIT = 120.0


@dataclass(frozen=True)
class Results:
    """One runtime's verdicts, by case name."""

    runtime: str
    version: str
    verdicts: dict[str, Verdict]

    @property
    def failed(self) -> bool:
        return any(verdict.status.is_failure for verdict in self.verdicts.values())


def run_side_by_side(
    runtimes: Sequence[str],
    cases: Sequence[Case],
    *,
    time_limit: float,
    on_progress: Callable[[int], None] = lambda done: None,
) -> list[Results]:
    """Check the runtimes at the same time. `on_progress` is told of the verdicts so far, in all."""
    lock, stopping, counter = threading.Lock(), threading.Event(), itertools.count(1)

    def step() -> None:
        if stopping.is_set():
            raise CancelledError
        with lock:
            on_progress(next(counter))

    with ThreadPoolExecutor(len(runtimes)) as pool:
        try:
            jobs = [
                pool.submit(run_cases, runtime, cases, time_limit=time_limit, after_each=step)
                for runtime in runtimes
            ]
            for job in as_completed(jobs):
                job.result()  # A runtime that cannot load stops the others.
            return [job.result() for job in jobs]
        finally:
            stopping.set()


def run_cases(
    runtime: str,
    cases: Sequence[Case],
    *,
    time_limit: float,
    after_each: Callable[[], None] = lambda: None,
) -> Results:
    """Judge each case. `runtime` is plugin, builtin, reference or an onnx.backend's import path."""
    verdicts: dict[str, Verdict] = {}
    version = ""
    pending = list(cases)[::-1]
    while pending:
        with _start_worker(runtime, time_limit) as worker:
            version = worker.version
            while pending and worker.is_alive:
                case = pending.pop()
                verdicts[case.name] = worker.judge(case)
                after_each()
    return Results(runtime, version, verdicts)


class _Worker:
    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes], time_limit: float) -> None:
        self._process, self._log, self._time_limit = process, log, time_limit
        self._timed_out = False
        self._log_start = 0
        self.is_alive = True
        self.version = self._exchange(None, _START_TIME_LIMIT)

    def judge(self, case: Case) -> Verdict:
        answer = self._exchange((case.model.SerializeToString(), case.X), self._time_limit)
        if answer is not None:
            return case.judge(answer)
        status = Status.HUNG if self._timed_out else Status.CRASHED
        return Verdict(status, case.expectation(), self.cause_of_death(), is_error=True)

    def cause_of_death(self) -> str:
        if self._timed_out:
            return "no answer within the time limit"
        self._log.seek(self._log_start)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        code = self._process.returncode
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return " ".join([*last_words, f"({ending})"]) if last_words else str(ending)

    def _exchange(self, request: Any, time_limit: float) -> Any:
        """Send a request, if any, and return the reply. None means that the worker has died."""
        assert self._process.stdin and self._process.stdout
        timer = threading.Timer(time_limit, self._time_out)
        timer.start()
        try:
            if request is not None:
                self._log_start = os.fstat(self._log.fileno()).st_size
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.is_alive = False
            self._process.wait()
            return None
        finally:
            timer.cancel()
            timer.join()

    def _time_out(self) -> None:
        self._timed_out, self.is_alive = True, False
        self._process.kill()


@contextlib.contextmanager
def _start_worker(runtime: str, time_limit: float) -> Iterator[_Worker]:
    # The worker imports what we would: -P keeps stray files in this folder from shadowing it.
    command = [
        sys.executable,
        "-P",
        "-m",
        "ort_treeop.conformance.worker",
        runtime,
        str(time_limit),
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        contextlib.suppress(BrokenPipeError),  # Closing flushes what a dead worker left unread.
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment) as process,
    ):
        try:
            worker = _Worker(process, log, time_limit)
            if not worker.is_alive:
                raise TreeOpError(f"cannot load the runtime {runtime!r}: {worker.cause_of_death()}")
            yield worker
        finally:
            process.kill()
