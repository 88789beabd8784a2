from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from armcore.runtime.kernel import Kernel, Routine
from armcore.runtime.tensor import Shape, TensorInfo

COLUMN_STEP: int
BYTES_PER_CYCLE: int

def planning_threads() -> int: ...
def shared_kernel(
    name: str,
    routine: Routine,
    cycles: float,
    extents: Sequence[tuple[int, int, int, float]],
    *,
    working_size: int = 0,
    keep: Any = None,
    flops: int = 0,
) -> Kernel: ...

class Axis(NamedTuple):
    extent: int
    strides: Shape

def axes_of(shape: Shape, *strides: Shape) -> list[Axis]: ...
def merged(axes: Iterable[Axis]) -> list[Axis]: ...
def with_dense_columns(
    axes: list[Axis], sizes: Shape, *, broadcast: bool = False
) -> list[Axis]: ...
def elementwise_axes(output: TensorInfo, x: TensorInfo) -> list[Axis]: ...
def binary_axes(output: TensorInfo, a: TensorInfo, b: TensorInfo) -> list[Axis]: ...
def image_axes(output: TensorInfo, x: TensorInfo) -> list[Axis]: ...

class Walker:
    def __init__(
        self,
        name: str,
        make_routine: Callable[[dict[str, Any]], Routine],
        arguments: dict[str, Any],
        *,
        cycles: float,
        steps: Shape = ...,
        flops: int = 0,
        keep: Any = None,
    ) -> None: ...
    def over(self, axes: Sequence[Axis]) -> Kernel: ...
    def elementwise(self, output: TensorInfo, x: TensorInfo) -> Kernel: ...
    def binary(self, output: TensorInfo, a: TensorInfo, b: TensorInfo) -> Kernel: ...
    def image(self, output: TensorInfo, x: TensorInfo) -> Kernel: ...

def walking_kernel(
    name: str,
    make_routine: Callable[[dict[str, Any]], Routine],
    axes: Sequence[Axis],
    arguments: dict[str, Any],
    *,
    cycles: float,
    steps: Shape = ...,
    flops: int = 0,
    keep: Any = None,
) -> Kernel: ...
def copy_kernel(output: TensorInfo, x: TensorInfo) -> Kernel: ...
