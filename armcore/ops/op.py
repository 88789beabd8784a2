"""The contract between an operator and whatever runs it: a network's plan, or a lone call.

In a model of open sizes, a size in a Fact's shape or an Op's field may be symbolic. It adds,
multiplies, divides and compares like an int, and each comparison becomes a condition of the
build. Anything that needs its value, such as int(), range(), a hash or NumPy, ties the build to
that one value. That is always right, but makes every new shape slow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from armcore.runtime.tensor import Shape, TensorInfo

if TYPE_CHECKING:
    from armcore.ops.constants import Constant
    from armcore.ops.epilogue import Epilogue
    from armcore.quantization import Quantization
    from armcore.runtime.kernel import Kernel

# Gives the kernel for the TensorInfo of each output and then each input. No output is empty.
Configure = Callable[..., "Kernel"]


class Fact:
    """What is known of a tensor before a call. Facts compare by identity."""

    __slots__ = ("constant", "dtype", "quant", "shape")

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype[Any],
        quant: Quantization | None = None,
        constant: Constant | None = None,
    ) -> None:
        self.shape, self.dtype, self.quant, self.constant = shape, dtype, quant, constant

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """As NumPy's, for sizes that may be symbolic."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] is size or size == 1:
                continue
            if result[axis] == 1 and size >= 0:
                result[axis] = size
            elif result[axis] != size:
                listed = " and ".join(str(tuple(shape)) for shape in shapes)
                raise ValueError(f"shapes {listed} do not broadcast")
    return tuple(result)


class Axes(Enum):
    """How an Op depends on the order of its axes, so that the builder can save transposes."""

    POINTWISE = auto()  # Inputs broadcast, and any order serves.
    ALONG = auto()  # It keeps the rank, and `in_order` renumbers the axes that it names.
    FIXED = auto()  # As given: NHWC for convolutions, pools and resizing.


class Openness(Enum):
    """Which of a model's input sizes may change between calls. It follows from the file alone."""

    NONE = auto()  # Also for a lone operator, which packs whatever each shape wants.
    BATCH = auto()
    ANY = auto()


class Emitter(Protocol):
    """What an Op describes its work to. Operands are the outputs, then the inputs."""

    openness: Openness

    def launch(self, configure: Configure, *operands: Fact) -> None:
        """A kernel that writes the first operand, or the Op's outputs where they come first."""

    def call(self, function: Callable[..., None], *operands: Fact) -> None:
        """A Python function of the operands' arrays, which holds the GIL."""

    def temporary(self, shape: Shape, dtype: np.dtype[Any]) -> Fact:
        """A dense tensor that lives between this Op's launches."""


class Op:
    """A frozen dataclass that holds no arrays: weights are inputs whose Facts have a constant."""

    axes: ClassVar[Axes] = Axes.FIXED
    # Otherwise the builder computes float16 in float32, and rounds the result.
    takes_half: ClassVar[bool] = True
    # Whether a dense output may be the very memory of the first input.
    works_in_place: ClassVar[bool] = False

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        """Validates the inputs, without reading a constant's values, and gives the outputs."""
        raise NotImplementedError

    def emit(self, emitter: Emitter, outputs: Sequence[Fact], inputs: Sequence[Fact]) -> None:
        """Runs once for each build, whatever the number of shapes."""
        raise NotImplementedError

    def accepts(self, info: TensorInfo) -> bool:
        """Whether it can use an input or output with these strides in place."""
        return info.has_dense_rows

    def with_epilogue(self, epilogue: Epilogue) -> Op | None:
        """This Op with `epilogue` in place of its own, if its kernels can do that."""
        return None

    def in_order(self, order: Shape) -> tuple[Shape, Op]:
        """For Axes.ALONG: the order nearest to this one that it can use, and its form there."""
        raise NotImplementedError


class KernelOp(Op):
    """One launch that writes one output."""

    def prepare(self, output: Fact, inputs: Sequence[Fact], openness: Openness) -> Configure:
        """Does all that the sizes do not change. The result is called for every new shape, from
        any thread, so it must be quick; it packs on first use, through `Constant.packed`."""
        raise NotImplementedError

    def streamed(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        """The inputs that the kernel is given with each call. It packs the others."""
        return inputs

    def emit(self, emitter: Emitter, outputs: Sequence[Fact], inputs: Sequence[Fact]) -> None:
        configure = self.prepare(outputs[0], inputs, emitter.openness)
        emitter.launch(configure, *outputs, *self.streamed(inputs))
