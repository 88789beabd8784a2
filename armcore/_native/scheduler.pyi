from collections.abc import Callable, Collection, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Triple = tuple[int, int, int]
_Kinds = list[tuple[tuple[int, ...], np.dtype[Any]]]
_Task = TypeVar("_Task", bound=Task)

has_openmp: bool

class Task:
    working_size: int
    is_serial: bool
    is_users: bool
    name: str
    routine: tuple[int, bytes]
    keep: Any
    flops: int
    scratch_size: int
    mws: int | Callable[[int], int]
    triples: list[_Triple]
    policy: tuple[int, bool, int, bool]
    cycles: float
    balancing: tuple[int, bytes, bytes | None]
    def __init__(
        self,
        routine: tuple[int, bytes],
        triples: Sequence[_Triple],
        dimension: int,
        dynamic: bool,
        threshold: int,
        mws: int | Callable[[int], int],
        parallelisable: bool,
        working_size: int,
        network_mws: int,
        name: str,
        keep: Any,
        flops: int,
        granule: int = 0,
        cutting: bytes | None = None,
        network_schedule: bytes | None = None,
    ) -> None: ...
    def for_network(self: _Task) -> _Task: ...
    def workloads(self, threads: int) -> list[list[_Triple]]: ...
    def launch(
        self,
        tensors: tuple[NDArray[Any], ...],
        threads: int,
        working_space: NDArray[Any] | None = None,
        timed: bool = False,
    ) -> Any: ...

class Program:
    def __init__(self, steps: Sequence[tuple[Task, Sequence[tuple[int, int]]]]) -> None: ...
    def run(self, buffers: Iterable[NDArray[Any]], threads: int, timed: bool = False) -> Any: ...

class Arenas:
    def borrow(self, size: int) -> NDArray[Any]: ...
    def give_back(self, arena: NDArray[Any]) -> None: ...

class Replay:
    segments: list[Any]
    def run(self, given: list[NDArray[Any]]) -> list[NDArray[Any]] | None: ...
    def by_name(
        self, inputs: object, names: Collection[str], state: list[NDArray[Any]]
    ) -> list[NDArray[Any]] | None: ...

class SerialReplay(Replay):
    def __init__(
        self,
        segments: list[Any],
        buffers: list[Any],
        first: int,
        inputs: _Kinds,
        outputs: _Kinds,
        recording: ContextVar[Any],
    ) -> None: ...

class TeamReplay(Replay):
    def __init__(
        self,
        segments: list[Any],
        buffers: list[Any],
        first: int,
        inputs: _Kinds,
        outputs: _Kinds,
        recording: ContextVar[Any],
        arenas: Arenas,
        arena_size: int,
        get_num_threads: Callable[[], int],
    ) -> None: ...

def python_routine(
    function: Callable[[list[_Triple], int, int, int], None],
) -> tuple[int, bytes]: ...
def capsule_contents(capsule: object) -> tuple[int, str] | None: ...
def launch_if_alike(
    task: Task, output: Any, input: Any, x: Any, out: Any, get_num_threads: Callable[[], int]
) -> NDArray[Any] | None: ...
def split_dimension(triple: _Triple, index: int, parts: int) -> _Triple: ...
def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]: ...
def is_dense(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool: ...
def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]: ...
def address_of(array: NDArray[Any]) -> int: ...
def known_targets() -> dict[str, bool]: ...
def runnable_targets() -> list[str]: ...
def known_engines() -> dict[str, bool]: ...
def request_engine(name: str) -> bool: ...
def openmp_thread_limit() -> int: ...
def openmp_bound_cpus() -> set[int]: ...
def before_exit() -> None: ...
def before_fork() -> None: ...
def after_fork_in_child() -> None: ...
