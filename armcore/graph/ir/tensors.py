"""The base of the builder: it makes tensors and nodes, and folds what is known before a call."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armcore.graph.ir import steps
from armcore.graph.ir.cuts import Cuts
from armcore.graph.ir.folding import OnKernel, OnNumbers, View
from armcore.graph.ir.nodes import LayerErrors, Node, Tensor
from armcore.graph.ir.sizes import as_size, computed, is_symbolic, pinned, sizes_in
from armcore.graph.limits import MAX_RANK, Limits
from armcore.ops.constants import ConstantStore, Origin
from armcore.ops.in_numpy import InNumPy
from armcore.ops.op import KernelOp, Op
from armcore.quantization import Quantization
from armcore.runtime.tensor import Shape

# Shape arithmetic is on lists of sizes and pads. Anything longer is left to the plan.
LONGEST_FORMULA = 2 * MAX_RANK


class _Layer(LayerErrors):
    def __init__(self, builder: TensorBuilder, name: str) -> None:
        self.name, self._builder, self._outer = name, builder, builder.layer_name

    def __enter__(self) -> None:
        self._builder.layer_name = self.name

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> None:
        self._builder.layer_name = self._outer
        if error and not self._outer:
            super().__exit__(kind, error, trace)


class TensorBuilder:
    def __init__(self, limits: Limits, constants: ConstantStore) -> None:
        self.limits, self.constants = limits, constants
        self.nodes: list[Node] = []
        self.layer_name = ""
        self.cuts = Cuts()
        self.widens_halves = False  # Whether float16 may stay unrounded between operators.
        self.named: dict[str, Tensor] = {}  # The file's tensors, as far as it was lowered.
        self.replaced: dict[Tensor, Tensor] = {}  # What rules have put in the place of each.
        self._constant_bytes = 0
        self._copies: dict[tuple[Tensor, Hashable], Tensor] = {}

    def layer(self, name: str) -> LayerErrors:
        """A context that names the nodes made inside it, and the errors raised there."""
        return _Layer(self, name)

    def take_nodes(self) -> list[Node]:
        """Those made since it was last called."""
        nodes, self.nodes, self._copies = self.nodes, [], {}
        return nodes

    def reserve(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        """Counts a constant against the memory limit, before it is allocated."""
        self._constant_bytes += self.tensor(shape, dtype).nbytes
        self.limits.check_bytes(self._constant_bytes, "the model's constants")

    def check_temporary(self, shape: Sequence[int]) -> None:
        """For a NumPy step that works on so many 64-bit values, whatever its tensors' types."""
        self.tensor(shape, np.int64)

    def tensor(
        self, shape: Sequence[int], dtype: DTypeLike, quant: Quantization | None = None
    ) -> Tensor:
        """A new tensor within the limits. An empty one is a constant, so nothing computes it."""
        sizes, dtype = tuple(map(as_size, shape)), np.dtype(dtype)
        filled = [size for size in sizes if size > 0]
        is_empty = len(filled) < len(sizes)
        if len(sizes) > MAX_RANK or (is_empty and min(sizes) < 0):
            raise ValueError(f"{sizes} is not a valid shape")
        if (nbytes := math.prod(filled) * dtype.itemsize) > self.limits.max_bytes:
            self.limits.check_bytes(nbytes, f"a tensor of shape {sizes}")
        if is_empty:
            return self.constant(np.empty(tuple(map(int, sizes)), dtype), quant)
        return Tensor(sizes, dtype, quant)

    def constant(self, value: ArrayLike, quant: Quantization | None = None) -> Tensor:
        """For values that a reader works out. Equal ones are the same constant."""
        constant = self.constants.literal(np.asarray(value))
        return Tensor(constant.shape, constant.dtype, quant, constant)

    def file_constant(self, array: np.ndarray, quant: Quantization | None = None) -> Tensor:
        """For an array that the source holds, and gives to every build."""
        return Tensor(array.shape, array.dtype, quant, self.constants.held(array))

    def numbers(self, values: Sequence[Any], shape: Shape, dtype: DTypeLike) -> Tensor:
        """A few values, of which some may be symbolic sizes."""
        if not is_symbolic(values):
            return self.constant(np.array(values).astype(dtype).reshape(shape))
        formula = np.empty(len(values), object)
        formula[:] = values
        return Tensor(shape, np.dtype(dtype), formula=formula.reshape(shape))

    def known(self, x: Tensor, *carried: Tensor) -> list[Tensor]:
        """`x` with its `elements`. If they depend on the inputs' values, the plan ends here.

        Use the `carried` tensors that it gives back: any other that the layer has made so far
        would be computed again.
        """
        return self.cuts.known(self, x, carried)

    def stored(self, x: Tensor) -> Tensor:
        """A formula as a tensor in memory. Any other is that already."""
        if x.formula is None:
            return x
        step = InNumPy(steps.sizes.__name__, (("values", tuple(x.formula.flat)),), x.shape, x.dtype)
        return self.add(step)[0]

    def add(self, op: Op, *inputs: Tensor) -> list[Tensor]:
        """A node on exactly these tensors."""
        outputs = [self.tensor(x.shape, x.dtype, x.quant) for x in op.infer(*inputs)]
        if any(x.constant is None for x in outputs):
            self.nodes.append(Node(op, self.layer_name, [*map(self.stored, inputs)], outputs))
        return outputs

    def fold_or_add(self, op: Op, *inputs: Tensor) -> Tensor:
        """As `add`, for one output, which is a constant or a formula if the inputs allow."""
        if not all([x.is_known for x in inputs]) or sizes_in(vars(op).values()):
            return self.add(op, *inputs)[0]
        (y,), parents = op.infer(*inputs), tuple([x.constant for x in inputs if x.constant])
        if not y.size:
            return self.tensor(y.shape, y.dtype, y.quant)
        if len(parents) == len(inputs) and isinstance(op, InNumPy | KernelOp):
            self.reserve(y.shape, y.dtype)
            origin = Origin(op if isinstance(op, InNumPy) else OnKernel.of(op, inputs), parents)
            constant = self.constants.derived(y.shape, y.dtype, origin)
            return Tensor(y.shape, y.dtype, y.quant, constant)
        if not isinstance(op, InNumPy) or y.size > LONGEST_FORMULA:
            return self.add(op, *inputs)[0]
        step = OnNumbers(op, tuple([x.constant or (x.shape, x.dtype) for x in inputs]))
        values = computed(step, *(n for x in inputs if x.constant is None for n in x.elements.flat))
        # A comparison of sizes mostly comes out the same way, and so is made a condition.
        values = list(map(pinned, values)) if y.dtype == bool else values
        return self.numbers(values, y.shape, y.dtype)

    def numpy(
        self,
        step: Callable[..., ArrayLike],
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        dtype: DTypeLike,
        /,
        **settings: Any,
    ) -> Tensor:
        """Applies a `numpy_step`, whose result has this shape and type."""
        shape = tuple(map(as_size, shape))
        op = InNumPy(step.__name__, tuple(settings.items()), shape, np.dtype(dtype))
        return self.fold_or_add(op, *inputs)

    def known_view(self, x: Tensor, view: View, shape: Shape) -> Tensor:
        """Of a constant or a formula."""
        if x.constant is None:
            return self.numbers(list(view(x.elements).flat), shape, x.dtype)
        constant = self.constants.derived(shape, x.dtype, Origin(view, (x.constant,)))
        return Tensor(shape, x.dtype, x.quant, constant)
