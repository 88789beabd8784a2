"""One long-lived process per library, stopped except during its turn, since idle pools spin."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import time

import numpy as np

from benchmarks.cases import Case, UnavailableError
from benchmarks.contenders import Entrant, Prepared, check, module

SHORTEST_SAMPLE = 50e-6  # quicker calls are timed in batches, to hide the clock's own cost


class FailedError(Exception):
    """A contender raised, crashed or gave a wrong answer."""


class Workers:
    """Calls the methods of `Runner` in each library's process."""

    def __init__(self) -> None:
        self._workers: dict[str, tuple] = {}

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *exception) -> None:
        for library in list(self._workers):
            self._end(library)

    def call(self, library: str, method: str, *arguments):
        if library not in self._workers:
            self._start(library)
        process, connection = self._workers[library]
        os.kill(process.pid, signal.SIGCONT)
        try:
            connection.send((method, arguments))
            result = connection.recv()
        except (EOFError, ConnectionError):
            raise FailedError(f"its process ended with status {self._end(library)}") from None
        os.kill(process.pid, signal.SIGSTOP)
        if isinstance(result, Exception):
            raise result
        return result

    def _start(self, library: str) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        self._workers[library] = process, ours

    def _end(self, library: str) -> int:
        process, connection = self._workers.pop(library)
        connection.close()
        process.kill()
        process.join()
        return process.exitcode


def _serve(connection) -> None:
    os.setpgid(0, 0)  # the system hangs up on a stopped group whose parent dies
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    runner = Runner()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            result = getattr(runner, method)(*arguments)
        except (UnavailableError, ImportError) as error:
            result = UnavailableError(str(error))
        except Exception as error:  # reported in the results; the race goes on
            result = FailedError(f"{type(error).__name__}: {' '.join(str(error).split())}"[:300])
        connection.send(result)


class Runner:
    """What a worker can be asked to do."""

    def __init__(self) -> None:
        self._ready: dict[str, Prepared] = {}

    def version(self, library: str) -> str:
        return module(library).VERSION

    def expected(self, case: Case) -> np.ndarray:
        return case.expected()

    def limit(self, case: Case, threads: int) -> dict | None:
        from benchmarks.limits import limit

        return limit(case, threads)

    def prepare(self, entrant: Entrant, case: Case, threads: int, expected: np.ndarray) -> dict:
        prepared = entrant.prepare(case, threads)
        prepared.activate()
        result = prepared.run()
        error = prepared.read and check(entrant, case, prepared.read(result), expected)
        self._ready[entrant.name] = prepared
        return {"error": error, "note": prepared.note}

    def burst(self, name: str, seconds: float) -> float:
        """The median time of one call, after a warm-up that refills the caches and wakes pools."""
        prepared = self._ready[name]
        prepared.activate()
        warm_up = _samples(prepared.run, 1, seconds / 4, at_least=1)
        batch = max(1, round(SHORTEST_SAMPLE / min(warm_up)))
        at_least = 1 if min(warm_up) > 0.1 else 3
        return statistics.median(_samples(prepared.run, batch, seconds, at_least)) / prepared.calls

    def release(self) -> None:
        self._ready.clear()


def _samples(run, batch: int, seconds: float, at_least: int) -> list[float]:
    samples: list[float] = []
    calls, deadline = range(batch), time.perf_counter() + seconds
    while len(samples) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in calls:
            run()
        samples.append((time.perf_counter() - start) / batch)
    return samples
