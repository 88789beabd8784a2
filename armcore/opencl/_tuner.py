"""Choosing local work sizes: by a rule, or by timing them and remembering the best."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from armcore._files import write_whole
from armcore.opencl._device import pyopencl
from armcore.opencl._programs import DeviceKernel, Size

_FILE_VERSION = 1
_TIMED_RUNS = 5
_POWERS_OF_TWO = [2**n for n in range(11)]
# Smaller groups leave lanes idle on every GPU, so the tuner does not spend time on them.
_SMALLEST_GROUP = 32


class Launch(NamedTuple):
    """A kernel with its work-items and arguments. Local widths are multiples of `lockstep`.

    A launch with a `shape` is tuned under it, so it must give the same result when run again.
    """

    kernel: DeviceKernel
    items: Size
    arguments: Sequence[Any]
    preferred: tuple[int, int] = (128, 1)
    lockstep: int = 1
    shape: tuple[int, ...] = ()

    def default_size(self) -> Size:
        """Return the preferred size, fitted to the problem and to the device's limit."""
        width, height = self.preferred
        while width > self.lockstep and width >= 2 * self.items[0]:
            width, height = width // 2, height * 2
        while height > 1 and (
            height >= 2 * self.items[1] or not self.kernel.allows((width, height, 1))
        ):
            height //= 2
        while not self.kernel.allows((width, height, 1)):
            width //= 2
        return width, height, 1

    def candidate_sizes(self) -> list[Size]:
        sizes = [
            (width, height, 1)
            for width in _POWERS_OF_TWO
            for height in _POWERS_OF_TWO
            if width % self.lockstep == 0
            and width < 2 * self.items[0]
            and height < 2 * self.items[1]
            and width * height >= _SMALLEST_GROUP
            and self.kernel.allows((width, height, 1))
        ]
        return list(dict.fromkeys([self.default_size(), *sizes]))


class Tuner:
    """The best local work sizes, by device, kernel and shape, and the file that keeps them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._sizes = self._read(self._warn) or {}

    def local_size(self, queue: Any, launch: Launch, after: list[Any]) -> Size:
        device = queue.device
        key = f"{device.name} | {device.driver_version} | {launch.kernel.label} | {launch.shape}"
        candidates = launch.candidate_sizes()
        with self._lock:
            if key in self._sizes:
                for size in candidates:
                    if self._sizes[key] == list(size):
                        return size
                self._warn(f"holds the unusable work size {self._sizes[key]!r}; tuning again")
            best = _fastest(queue, launch, candidates, after)
            self._sizes[key] = list(best)
            self._save(key)
            return best

    def _warn(self, problem: str) -> None:
        warnings.warn(f"the tuning file {self._path} {problem}", RuntimeWarning, stacklevel=2)

    def _read(self, report: Callable[[str], None]) -> dict[str, Any] | None:
        """Return the stored sizes, or None if the file must be left as it is."""
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != _FILE_VERSION:
                report(
                    f"has version {stored['version']!r}, not {_FILE_VERSION}; "
                    "it is neither used nor changed"
                )
                return None
            return dict(stored["local_sizes"])
        except FileNotFoundError:
            return {}
        except OSError as error:
            report(f"cannot be read ({error}); it is neither used nor changed")
            return None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            report(f"is damaged ({error!r}); tuning again, and replacing it")
            return {}

    def _save(self, key: str) -> None:
        # Read again, to keep what other processes have stored meanwhile.
        sizes = self._read(lambda problem: None)
        if sizes is None:
            return
        sizes[key] = self._sizes[key]
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            stored = {"version": _FILE_VERSION, "local_sizes": sizes}
            write_whole(self._path, json.dumps(stored).encode())
        except OSError as error:
            self._warn(f"cannot be written ({error}); the results are not kept")


active_tuner: ContextVar[Tuner | None] = ContextVar("active_tuner", default=None)


@contextlib.contextmanager
def tuning(path: str | os.PathLike[str]) -> Iterator[None]:
    """Use the best local work sizes within this block, on the calling thread.

    Sizes are kept in the file at `path`. A device, kernel and shape that is not there yet is timed
    first, which makes that one call block.
    """
    token = active_tuner.set(Tuner(Path(path).resolve()))
    try:
        yield
    finally:
        active_tuner.reset(token)


def _fastest(queue: Any, launch: Launch, candidates: list[Size], after: list[Any]) -> Size:
    cl = pyopencl()
    queue.finish()
    timed_queue = cl.CommandQueue(
        queue.context, queue.device, cl.command_queue_properties.PROFILING_ENABLE
    )

    def best_time(size: Size) -> int:
        runs = [
            launch.kernel.enqueue(timed_queue, launch.items, size, launch.arguments, after)
            for _ in range(_TIMED_RUNS)
        ]
        timed_queue.finish()
        return int(min(run.profile.end - run.profile.start for run in runs))

    return min(candidates, key=best_time)
