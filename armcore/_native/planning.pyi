from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from armcore.runtime.kernel import Kernel, Routine
from armcore.runtime.tensor import Array, Shape, TensorInfo

COLUMN_STEP: int
BYTES_PER_CYCLE: int

def both_mws(cycles: float, iterations: int) -> tuple[int, int]: ...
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

class LoopAxis(NamedTuple):
    extent: int
    strides: Shape

def axes_of(shape: Shape, *strides: Shape) -> list[LoopAxis]: ...
def merged(axes: Iterable[LoopAxis]) -> list[LoopAxis]: ...
def with_dense_columns(
    axes: list[LoopAxis], sizes: Shape, *, broadcast: bool = False
) -> list[LoopAxis]: ...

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
    def over(self, axes: Sequence[LoopAxis]) -> Kernel: ...
    def elementwise(self, output: TensorInfo, x: TensorInfo) -> Kernel: ...
    def binary(self, output: TensorInfo, a: TensorInfo, b: TensorInfo) -> Kernel: ...
    def image(self, output: TensorInfo, x: TensorInfo) -> Kernel: ...

def walking_kernel(
    name: str,
    make_routine: Callable[[dict[str, Any]], Routine],
    axes: Sequence[LoopAxis],
    arguments: dict[str, Any],
    *,
    cycles: float,
    steps: Shape = ...,
    flops: int = 0,
    keep: Any = None,
) -> Kernel: ...
def copy_kernel(output: TensorInfo, x: TensorInfo) -> Kernel: ...

class Operands:
    def __init__(
        self,
        run: int,
        weights: Array,
        epilogue: tuple[dict[str, Any], Any],
        *,
        bias: Array | None = None,
        stage: Any = None,
        repeat_pattern: Array | None = None,
        flip: int = 0,
        zero_point: int = 0,
        row_sum_factor: int = 0,
    ) -> None: ...

class GemmRow:
    taps: int
    rows: int
    vectors: int
    reads_segments: bool
    def __init__(self, taps: int, rows: int, vectors: int, speed: float = 1) -> None: ...
    def product_cycles(self, rows: int, depth: int, columns: int) -> float: ...
    def product_kernel(
        self, name: str, operands: Operands, output: TensorInfo, a: TensorInfo, shares_weights: bool
    ) -> Kernel: ...

class SplitRow(GemmRow):
    def shift(self, zero_point: int) -> int: ...

class FoldedRow(GemmRow):
    channels: int
    def __init__(self, taps: int) -> None: ...

class AmxRow(GemmRow):
    kind: int
    def __init__(self, kind: int) -> None: ...
    def line_values(self) -> int: ...
    def merges_taps(self, taps: int, channels: int) -> bool: ...

class BfloatRow(GemmRow):
    def __init__(self, rows: int, vectors: int, speed: float) -> None: ...

class ScaledRow(GemmRow): ...

class DepthwiseRow:
    taps: int
    size: int
    stride: int
    rows: int
    columns: int
    def __init__(
        self, taps: int, size: int, stride: int, rows: int, columns: int, filter: int
    ) -> None: ...
    def row_groups(self, kernel: int, stride: int) -> int: ...

class RollingRow(DepthwiseRow):
    least_channels: int
    def __init__(self, taps: int, stride: int, filter: int) -> None: ...

class DirectRow: ...

class PlanarRow:
    tile_channels: int
    def __init__(self, tile_channels: int) -> None: ...

class GroupedRow:
    span: int
    def __init__(self, span: int) -> None: ...

class WinogradRow:
    tile: tuple[int, int]
    size: tuple[int, int]
    points: int
    def __init__(
        self, tile: tuple[int, int], size: tuple[int, int], gemm_rows: Iterable[GemmRow]
    ) -> None: ...
    def stage_kernel(
        self,
        name: str,
        stage: str,
        output: TensorInfo,
        x: TensorInfo,
        matrices: Array,
        bias: Array | None,
        epilogue: tuple[dict[str, Any], Any],
    ) -> Kernel: ...

class IntegerWinogradRow(WinogradRow): ...

class Planner:
    def __init__(self, layer: Any, rows: dict[str, Any]) -> None: ...
    def __call__(
        self, output: TensorInfo, x: TensorInfo, residual: TensorInfo | None = None
    ) -> Kernel: ...
    def chosen(self, output: TensorInfo, x: TensorInfo) -> str: ...
    def estimates(self, size: Shape, is_planar: bool = False) -> dict[str, float]: ...
    def best(self, size: Shape) -> tuple[str, float, Hashable]: ...
    def restricted(self, packings: Sequence[Hashable]) -> Planner: ...

class ByRow:
    def __init__(
        self,
        configure: Callable[..., Kernel],
        other: TensorInfo | None = None,
        is_swapped: bool = False,
        leads: bool = False,
    ) -> None: ...

class Banded:
    def __init__(
        self,
        configure: Callable[..., Kernel],
        reads: Callable[[TensorInfo], tuple[int, int, int]] | None = None,
    ) -> None: ...
    def __call__(self, output: TensorInfo, x: TensorInfo) -> Kernel: ...

def fuse(layers: list[Any], l2_size: int) -> list[tuple[int, int, Kernel]]: ...
def lay_out(
    steps: list[tuple[int, ...]], nbytes: list[int], buffers: list[int]
) -> tuple[list[int], int, int, int]: ...
def pool_spans(
    length: int,
    size: int,
    stride: int,
    dilation: int,
    before: int,
    after: int,
    outputs: int,
    step: int,
    count_padding: bool,
    /,
) -> tuple[Array, int]: ...
