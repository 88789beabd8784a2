"""One long-lived process per library, stopped except during its turn, since idle pools spin."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from armcore._bench.cases import Case, UnavailableError
from armcore._bench.contenders import Entrant, Prepared, check
from armcore.runtime.system import allowed_cpus

SHORTEST_SAMPLE = 50e-6  # quicker calls are timed in batches, to hide the clock's own cost
SETTLING = 0.02  # seconds of work, after which the system has chosen a core for it
PATIENCE = 600  # seconds without an answer, beyond those of the turn

# Where OpenMP binds threads, importing armcore pins the importing thread, and a new process
# inherits that. So a worker takes back every CPU: before the import, and after it for a peer.
_PROGRAM = """
import os, sys
sys.path[:] = {path!r}
unpin = lambda: hasattr(os, "sched_setaffinity") and os.sched_setaffinity(0, {cpus!r})
unpin()
from armcore._bench.workers import serve
if {is_peer}: unpin()
serve({descriptor})
"""


class FailedError(RuntimeError):
    """A contender raised, crashed, hung or gave a wrong answer."""


class _Worker:
    def __init__(self, entrant: Entrant) -> None:
        self.connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  Peers chatter, on both streams.
        program = _PROGRAM.format(
            path=[os.path.abspath(folder) for folder in sys.path],
            cpus=allowed_cpus(),
            is_peer=entrant.library != "armcore",
            descriptor=theirs.fileno(),
        )
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | dict(entrant.environment),
            )

    def end(self, grace: float = 0) -> str:
        """Says how the process ended, with its last words."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.process.kill()
        status = self.process.wait()
        self.connection.close()
        with self._log:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = f"with status {status}" if status >= 0 else f"({signal.strsignal(-status)})"
        return ": ".join([f"its process ended {cause}", *lines[-1:]])[:300]


class Workers:
    """Calls functions in each entrant's process."""

    def __init__(self) -> None:
        self._workers: dict[object, _Worker] = {}

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._workers:
            self._workers.popitem()[1].end()

    def call(
        self, entrant: Entrant, function: Callable[..., Any], *arguments: Any, turn: float = 0
    ) -> Any:
        key = entrant.library, entrant.environment
        if key not in self._workers:
            self._workers[key] = _Worker(entrant)
        worker = self._workers[key]
        worker.process.send_signal(signal.SIGCONT)
        try:
            worker.connection.send((function, arguments))
            if not worker.connection.poll(PATIENCE + 2 * turn):
                self._workers.pop(key).end()
                raise FailedError(f"it gave no answer in {PATIENCE} s")
            result = worker.connection.recv()
        except (EOFError, ConnectionError):
            raise FailedError(self._workers.pop(key).end(grace=5)) from None
        worker.process.send_signal(signal.SIGSTOP)
        if isinstance(result, Exception):
            raise result
        return result


def serve(descriptor: int) -> None:
    os.setpgid(0, 0)  # the system hangs up on a stopped group whose parent dies
    connection = Connection(descriptor)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            result = function(*arguments)
        except (UnavailableError, ImportError) as error:
            result = UnavailableError(str(error))
        except Exception as error:  # reported in the results; the race goes on
            result = FailedError(f"{type(error).__name__}: {' '.join(str(error).split())}"[:500])
        connection.send(result)


# What follows runs in a worker.
_ready: dict[str, Prepared] = {}


def version(entrant: Entrant) -> str:
    return str(entrant.module().VERSION)


def prepare(entrant: Entrant, case: Case, threads: int, expected: Any) -> dict[str, Any]:
    """The entrant's "note", and its "error" or else how it "failed" the check."""
    prepared = entrant.prepare(case, threads)
    prepared.activate()
    result = prepared.run()
    output = prepared.read and prepared.read(result)
    _ready[entrant.name] = prepared
    try:
        error = prepared.read and check(entrant, case, output, expected)
    except ValueError as fault:
        return {"failed": str(fault), "note": prepared.note}
    return {"error": error, "note": prepared.note}


def favoured_cpu() -> int | None:
    """Where the system puts a busy thread, if it says: a fast core, where they differ."""
    if sys.platform != "linux":
        return None
    _samples(lambda: None, 1, SETTLING, at_least=1)
    return int(ctypes.CDLL(None).sched_getcpu())


@contextmanager
def _pinned(cpu: int | None) -> Iterator[None]:
    if cpu is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def burst(name: str, seconds: float, cpu: int | None = None) -> list[float]:
    """Times of one call, after a warm-up that refills the caches and wakes pools."""
    if name not in _ready:
        raise RuntimeError("another entrant ended the process that they shared")
    prepared = _ready[name]
    prepared.activate()
    with _pinned(cpu):
        warm_up = _samples(prepared.run, 1, seconds / 4, at_least=1)
        batch = max(1, round(SHORTEST_SAMPLE / min(warm_up)))
        samples = _samples(prepared.run, batch, seconds, 1 if min(warm_up) > 0.1 else 3)
    return [sample / prepared.calls for sample in samples]


def release(name: str) -> None:
    _ready.pop(name, None)


def _samples(run: Callable[[], object], batch: int, seconds: float, at_least: int) -> list[float]:
    samples: list[float] = []
    calls, deadline = range(batch), time.perf_counter() + seconds
    while len(samples) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in calls:
            run()
        samples.append((time.perf_counter() - start) / batch)
    return samples
