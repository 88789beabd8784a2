"""What every operator shares: coercing arrays, caching configurations, launching, pickling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armcore._native.scheduler import aligned_empty, launch_if_alike
from armcore.ops.arrays import (
    checked_out,
    checked_working_space,
    dense_in_order,
    inverse,
    is_channels_last,
    is_plain,
    snapshot,
    temporaries,
)
from armcore.ops.describing import described_call
from armcore.ops.keywords import explained
from armcore.ops.movement.copy import check_element_size
from armcore.ops.op import Fact, KernelOp, Openness
from armcore.ops.parts import check_part_output, footprint, part_of
from armcore.ops.walk import copy_kernel
from armcore.runtime.kernel import Hints, Kernel, Mws, Plan, empty_kernel
from armcore.runtime.recording import Call, recording, timed
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array, as_shape
from armcore.runtime.threads import get_num_threads, num_threads
from armcore.runtime.window import Window

PICKLE_VERSION = 2
# Enough for an image pyramid; a stream of new shapes must not grow memory.
CACHED_CONFIGURATIONS = 32
# The keywords that format 1 lacks, with their defaults.
_LATER_KEYWORDS = {"precision": "highest", "order": "C"}
_PLANAR_AXES = 0, 3, 1, 2
# A kernel, and its output and input as the caller sees them. Last, unless the output is
# C-contiguous: the shape in which it is, and the axes that turn that into the caller's.
_Shortcut = tuple[Kernel, Any, Any, tuple[Shape, Shape] | None]


class _Configuration(NamedTuple):
    kernel: Kernel | None  # None for an empty output.
    output: TensorInfo  # In the kernel's layout, as the caller gets it.
    stored: tuple[Shape, Shape]  # A new result's shape in memory, and the axes to the caller's.
    copied_inputs: tuple[bool, ...]
    copies_output: bool
    shortcut: _Shortcut | None


def _restore(cls: type[Operator], version: int, args: Any, keywords: Any) -> Operator:
    """Pickles name this function, so its name and place are fixed."""
    if version > PICKLE_VERSION:
        raise ValueError(
            f"this {cls.__name__} was pickled in format {version}, and this armcore reads "
            f"formats up to {PICKLE_VERSION}; upgrade armcore"
        )
    return cls._unpickle(args, keywords)


def copy_into(destination: Array, source: Array) -> None:
    """Copies between layouts on the threaded kernel, where that can address both arrays."""
    if source.ndim <= 6 and is_plain(destination) and is_plain(source) and source.size > 1024:
        check_element_size(source.dtype)
        kernel = copy_kernel(TensorInfo.of(destination), TensorInfo.of(source))
        launch("Copy", kernel, (destination, source))
    else:
        destination[...] = source


def launch(
    name: str, kernel: Kernel, tensors: tuple[Array, ...], working_space: Array | None = None
) -> None:
    """Runs a kernel on (output, *inputs), and reports it to the profile if one is open."""
    calls = recording.get()
    timing = kernel.launch(tensors, get_num_threads(), working_space, calls is not None)
    if calls is not None:
        output, *inputs = map(TensorInfo.of, tensors)
        calls.append(Call(name, kernel, tuple(inputs), output, timing))


def _space_for(kernel: Kernel) -> int:
    threads = get_num_threads()
    size: int = kernel.working_size * min(threads, len(kernel.workloads(threads)))
    return size


def _launch_on_copies(
    name: str,
    kernel: Kernel,
    tensors: tuple[Array, ...],
    copied: tuple[bool, ...],
    working_space: Array | None,
    is_part: bool,
) -> None:
    """Dense temporaries stand in for those of (output, *inputs) that are `copied`."""
    places, used = [place for place, copy in enumerate(copied) if copy], list(tensors)
    with temporaries([tensors[place] for place in places]) as copies:
        for place, copy in zip(places, copies, strict=True):
            used[place] = copy
            if place:
                copy_into(copy, tensors[place])
        launch(name, kernel, tuple(used), working_space)
        if copied[0]:
            for box in footprint(kernel, used[0], used[1:]) if is_part else [...]:
                copy_into(tensors[0][box], used[0][box])


def written_to(
    out: Any,
    shape: Shape,
    dtype: np.dtype[Any],
    inputs: tuple[Array, ...],
    compute: Callable[[Array], object],
) -> Array:
    """Has `compute` fill a contiguous array, which is `out` itself wherever that is safe."""
    result = aligned_empty(shape, dtype) if out is None else checked_out(out, shape, dtype)
    if result.size:
        direct = out is None or (
            result.flags.c_contiguous
            and is_plain(result)
            and not any(np.may_share_memory(result, x) for x in inputs)
        )
        written = result if direct else aligned_empty(shape, dtype)
        compute(written)
        if not direct:
            copy_into(result, written)
    return out if isinstance(out, np.ndarray) else result


class Operator:
    """An Op that is called on arrays. Subclasses set `_op`, and give `_facts` if it takes
    weights or quantisation."""

    _op: KernelOp
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _configurations: dict[Any, _Configuration]
    _last_call: _Shortcut | None = None  # The last that needed no copy.
    _name = ""  # In a profile, if not that of its class.
    _order = "C"  # With "K", the result of an image is planar or channels-last as that is.
    # The axes that turn a caller's array into the kernel's layout, if the two differ.
    _to_kernel_axes: Shape | None = None
    _default_dtype: np.dtype[Any] = np.dtype(np.float32)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "__init__" in vars(cls) and cls.__module__.startswith("armcore."):
            cls.__init__ = timed("building")(cls.__init__)  # type: ignore[method-assign]

    @timed("building")  # It copies the weights.
    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        self._arguments = snapshot(args), {k: snapshot(v) for k, v in keywords.items()}
        self._configurations = {}
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """In format 1, unless an option that it lacks is set: its reader would refuse that."""
        args, keywords = self._arguments
        precision = getattr(getattr(self, "_op", None), "precision", "highest")
        if {"precision": precision, "order": self._order} != _LATER_KEYWORDS:
            return _restore, (type(self), 2, args, keywords)
        if type(self).__module__.startswith("armcore."):  # A user's subclass has its own keywords.
            keywords = {key: value for key, value in keywords.items() if key not in _LATER_KEYWORDS}
        return _restore, (type(self), 1, args, keywords)

    def __repr__(self) -> str:
        return described_call(type(self), *self._arguments)

    def __deepcopy__(self, memo: Any = None) -> Operator:
        """An operator is immutable, so it serves as its own copy."""
        return self

    __copy__ = __deepcopy__

    @classmethod
    def _unpickle(cls, args: Any, keywords: Any) -> Operator:
        operator: Operator = cls(*args, **keywords)
        return operator

    def _op_for(self, *inputs: TensorInfo) -> KernelOp:
        return self._op

    def _facts(self, *inputs: TensorInfo) -> Sequence[Fact]:
        """The Op's inputs, for a call on these."""
        return [Fact(info.shape, info.dtype) for info in inputs]

    def _infer(self, *inputs: TensorInfo) -> TensorInfo:
        """Validates the inputs, and gives the dense output."""
        (output,) = self._op_for(*inputs).infer(*self._facts(*inputs))
        return TensorInfo.dense(output.shape, output.dtype)

    def _configure(self, output: TensorInfo, *inputs: TensorInfo) -> Kernel:
        """The kernel for a non-empty output, given strides that `_accepts`."""
        op, facts = self._op_for(*inputs), self._facts(*inputs)
        return op.prepare(op.infer(*facts)[0], facts, Openness.NONE)(output, *inputs)

    def _accepts(self, info: TensorInfo) -> bool:
        if not hasattr(self, "_op"):
            return info.has_dense_rows
        return getattr(self._op, "takes_any_strides", False) or self._op.accepts(info)

    @explained(
        window="One of a plan's `sub_windows`: the calling thread computes only that part of `out`."
    )
    def __call__(
        self,
        x: Any,
        out: Any = None,
        *,
        hints: Hints | None = None,
        mws: Mws | None = None,
        working_space: Any = None,
        window: Window | None = None,
    ) -> Array:
        """Runs on `x`, and gives the result."""
        if window is not None:
            with num_threads(1):
                return self._run((x,), out, hints, mws, working_space, window)
        if hints is mws is working_space is recording.get() is None and (last := self._last_call):
            kernel, output, source, stored = last
            target = out
            if stored and out is None:
                target = aligned_empty(stored[0], output[2]).transpose(stored[1])
            result = launch_if_alike(kernel, output, source, x, target, get_num_threads)
            if result is not None:
                return result
        return self._run((x,), out, hints, mws, working_space)

    @explained()
    def plan(
        self,
        shape: Shape,
        dtype: Any = None,
        *,
        hints: Hints | None = None,
        mws: Mws | None = None,
    ) -> Plan:
        """Validates a call on a contiguous input, and describes it without running anything."""
        return self._plan((self._input_info(shape, dtype),), hints, mws)

    def _input_info(self, shape: Shape, dtype: Any) -> TensorInfo:
        dtype = self._default_dtype if dtype is None else np.dtype(dtype).newbyteorder("=")
        return self._in_kernel_layout(TensorInfo.dense(as_shape(shape, "shape"), dtype))

    def _plan(self, inputs: tuple[TensorInfo, ...], hints: Hints | None, mws: Mws | None) -> Plan:
        shape = self._caller_shape(self._configuration(inputs, None).output.shape)
        return self._planned(*inputs).rescheduled(hints, mws).plan(shape)

    def _planned(self, *inputs: TensorInfo) -> Kernel:
        """The kernel that a plan describes, and whose sub-windows a call takes."""
        return self._configuration(inputs, None).kernel or empty_kernel()

    def _in_kernel_layout(self, info: TensorInfo) -> TensorInfo:
        axes = self._to_kernel_axes
        return info.transposed(axes) if axes and len(axes) == len(info.shape) else info

    def _in_caller_layout(self, info: TensorInfo) -> TensorInfo:
        axes = self._to_kernel_axes
        return info.transposed(inverse(axes)) if axes and len(axes) == len(info.shape) else info

    def _caller_shape(self, shape: Shape) -> Shape:
        axes = self._to_kernel_axes
        return tuple(shape[axis] for axis in inverse(axes)) if axes else shape

    def _result_axes(self, x: TensorInfo, rank: int) -> Shape:
        """The kernel's axes of a new result, from the outermost in memory to the innermost."""
        axes = self._to_kernel_axes
        usual = inverse(axes) if axes else tuple(range(rank))
        if self._order == "C" or rank != 4:
            return usual
        if is_channels_last(x):
            return 0, 1, 2, 3
        return _PLANAR_AXES if abs(x.strides[3]) > abs(x.strides[2]) else usual

    def _configuration(
        self, inputs: tuple[TensorInfo, ...], output: TensorInfo | None
    ) -> _Configuration:
        """With no `output`, for a new result."""
        key = (*inputs, output)
        if not (known := self._configurations.get(key)):
            known = self._new_configuration(inputs, output)
            if len(self._configurations) >= CACHED_CONFIGURATIONS:
                self._configurations = {}
            self._configurations[key] = known
        return known

    @timed("reshaping")
    def _new_configuration(
        self, inputs: tuple[TensorInfo, ...], output: TensorInfo | None
    ) -> _Configuration:
        dense = self._infer(*inputs)
        if dense.nbytes >= 2**62:
            raise MemoryError(f"cannot allocate an output of shape {dense.shape}")
        order = self._result_axes(inputs[0], len(dense.shape))
        output = output or dense_in_order(dense, order)
        shape, axes = dense.transposed(order).shape, self._caller_shape(inverse(order))
        copies_output = not self._accepts(output)
        copied = tuple(not self._accepts(info) for info in inputs)
        inputs = tuple(
            TensorInfo.dense(info.shape, info.dtype) if copy else info
            for info, copy in zip(inputs, copied, strict=True)
        )
        kernel = (
            self._configure(dense if copies_output else output, *inputs) if dense.size else None
        )
        shortcut = None
        if kernel is not None and copied == (False,) and not copies_output:
            y, x = (tuple(self._in_caller_layout(info)) for info in (output, *inputs))
            shortcut = kernel, y, x, None if axes == tuple(sorted(axes)) else (shape, axes)
        return _Configuration(kernel, output, (shape, axes), copied, copies_output, shortcut)

    def _run(
        self,
        inputs: tuple[Any, ...],
        out: Any = None,
        hints: Hints | None = None,
        mws: Mws | None = None,
        working_space: Any = None,
        window: Window | None = None,
    ) -> Array:
        """A call with any number of inputs, in any layout."""
        axes = self._to_kernel_axes
        arrays = [as_array(x, "x") for x in inputs]
        if axes:
            arrays = [x.transpose(axes) if x.ndim == len(axes) else x for x in arrays]
        infos = tuple(map(TensorInfo.of, arrays))
        configuration = self._configuration(infos, None)
        if configuration.shortcut:
            self._last_call = configuration.shortcut
        (shape, to_caller), dtype = configuration.stored, configuration.output.dtype
        if out is not None:
            result = checked_out(out, self._caller_shape(configuration.output.shape), dtype)
        elif to_caller == tuple(sorted(to_caller)):
            result = aligned_empty(shape, dtype)
        else:
            result = aligned_empty(shape, dtype).transpose(to_caller)
        if working_space is not None:
            working_space = checked_working_space(working_space, (result, *arrays))
        destination = result.transpose(axes) if axes else result
        written = TensorInfo.of(destination)
        is_usable = out is None or (
            is_plain(result) and not any(np.may_share_memory(result, x) for x in arrays)
        )
        if not is_usable:
            written = TensorInfo.dense(written.shape, dtype)
        if written.strides != configuration.output.strides:
            configuration = self._configuration(infos, written)
        kernel = (configuration.kernel or empty_kernel()).rescheduled(hints, mws)
        if window is not None or working_space is not None:
            contiguous = [self._input_info(self._caller_shape(x.shape), x.dtype) for x in infos]
            planned = self._planned(*contiguous)
            if window is not None:
                check_part_output(None if out is None else result, arrays)
                kernel = part_of(kernel, window, planned)
            least = _space_for(planned.rescheduled(hints, mws))
            if working_space is not None and least <= working_space.nbytes < _space_for(kernel):
                working_space = None  # It is what the plan asked for, but these strides need more.
        if configuration.kernel is not None:
            copied = configuration.copies_output or not is_usable, *configuration.copied_inputs
            name, tensors = self._name or type(self).__name__, (destination, *arrays)
            if any(copied):
                _launch_on_copies(name, kernel, tensors, copied, working_space, window is not None)
            else:
                launch(name, kernel, tensors, working_space)
        return out if isinstance(out, np.ndarray) else result
