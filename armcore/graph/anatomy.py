"""How a file's operators are wired together, in the same terms for every format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armcore.quantization import Quantization

if TYPE_CHECKING:
    from armcore.graph.ir.builder import Builder
    from armcore.graph.ir.nodes import Tensor
    from armcore.runtime.tensor import Array

# A tensor's name, or anything else for a variable, which may be written more than once.
Key = Hashable


class Role(Enum):
    COMPUTES = auto()
    MULTIPLIES = auto()  # A matrix product.
    ADDS = auto()
    CLAMPS = auto()
    MOVES = auto()  # Picks elements of its first input, so that codes keep their meaning.
    MEASURES = auto()  # Reads a shape and no values.
    QUANTIZES = auto()
    DEQUANTIZES = auto()


class Step(NamedTuple):
    """An operator of the file. `name` is that of its layer."""

    name: str
    role: Role
    reads: Sequence[Key]
    writes: Sequence[Key]


class Coding(NamedTuple):
    """What a tensor's codes stand for. Several scales or zero points run along `axis`."""

    scales: Array
    zero_points: Array
    axis: int = -1

    @property
    def is_uniform(self) -> bool:
        return self.scales.size == self.zero_points.size == 1

    def is_same_as(self, other: Coding) -> bool:
        same_axis = self.is_uniform or self.axis == other.axis
        return same_axis and all(map(np.array_equal, self[:2], other[:2]))

    def quantization(self, rank: int | None) -> Quantization | None:
        """None where a Quantization cannot say it: its scales run along the last axis."""
        along_last = self.scales.size == 1 or self.axis in (-1, (rank or 0) - 1) or rank == 1
        try:
            return Quantization(self.scales, self.zero_points) if along_last else None
        except ValueError:
            return None

    def decoded(self, codes: Array) -> Array:
        scales, zero_points = self._aligned(codes.ndim)
        return np.asarray((codes.astype(np.float32) - zero_points) * scales)

    def encoded(self, values: Array, dtype: np.dtype[Any]) -> Array:
        """NaN gives the zero point, as it does in the kernels."""
        (scales, zero_points), limits = self._aligned(values.ndim), np.iinfo(dtype)
        with np.errstate(all="ignore"):
            steps = np.nan_to_num(np.rint(values / scales))
            return np.asarray(np.clip(steps + zero_points, limits.min, limits.max), dtype)

    def _aligned(self, rank: int) -> list[Array]:
        shape = [1] * rank
        if not self.is_uniform:
            shape[self.axis] = -1
        return [x.astype(np.float32).reshape(shape) for x in (self.scales, self.zero_points)]


class Slice(NamedTuple):
    """The `steps`, by position, that compute `outputs` from the tensors in `reads`.

    `missing` are the model's inputs that they need as well, and `shaped` the tensors of which they
    need only the shapes. The `wide` outputs are float16 ones that are wanted in float32.
    """

    steps: list[int]
    reads: list[str]
    outputs: tuple[str, ...]
    missing: list[str]
    shaped: list[str]
    wide: tuple[str, ...] = ()


class Anatomy(ABC):
    """`steps` are in an order that can run. `dtypes` has every tensor's, and `codings` those of
    the tensors that hold codes. `state` gives the variables in each of a plan's extra outputs."""

    def __init__(
        self,
        inputs: Collection[str],
        steps: list[Step],
        dtypes: Mapping[str, np.dtype[Any]],
        codings: Mapping[str, Coding],
        state: Mapping[str, Sequence[Key]] | None = None,
    ) -> None:
        self.inputs, self.steps, self.dtypes, self.codings = inputs, steps, dtypes, codings
        self.state = state or {}
        self.writers: dict[Key, int] = {}
        self._sources: list[list[tuple[Key, int | None]]] = []
        for position, step in enumerate(steps):
            self._sources.append([(key, self.writers.get(key)) for key in step.reads])
            self.writers.update(dict.fromkeys(step.writes, position))

    def key(self, name: str) -> Key:
        """What the steps call this tensor."""
        return name

    @abstractmethod
    def lower(
        self,
        builder: Builder,
        part: Slice,
        given: Mapping[str, Tensor],
        state: Sequence[Tensor],
    ) -> dict[str, Tensor]:
        """As `Source.lower`, in a time that follows from the size of the part alone."""

    def holds_wider(self, name: str) -> bool:
        """Whether an optimised network keeps this float16 tensor in float32."""
        return False

    def slice(
        self, outputs: Iterable[str], given: Container[Key], shaped: Container[Key] = ()
    ) -> Slice:
        """What lies between the `given` tensors and `outputs`. The `shaped` have known shapes."""
        outputs = tuple(outputs)
        wanted = [key for name in outputs for key in self.state.get(name) or [self.key(name)]]
        pending = [(key, self.writers.get(key)) for key in wanted]
        steps: set[int] = set()
        reached: dict[Any, None] = {}
        measured: dict[Any, None] = {}
        while pending:
            key, position = pending.pop()
            reached[key] = None
            if key in given or position is None or position in steps:
                continue
            steps.add(position)
            step = self.steps[position]
            if step.role is Role.MEASURES and step.reads[0] in shaped:
                measured[step.reads[0]] = None
            else:
                pending += self._sources[position]
        reads = [key for key in reached | measured if key in given]
        missing = [key for key in reached if key in self.inputs and key not in given]
        only_shapes = [key for key in measured if key not in reached and key not in given]
        return Slice(sorted(steps), reads, outputs, missing, only_shapes)
