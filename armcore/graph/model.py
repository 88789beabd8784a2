"""A network that can be called, and the two ways to get one."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from armcore._native.scheduler import Arenas
from armcore.graph import readers
from armcore.graph.interface import Interface, OpenShapes, checked_shapes
from armcore.graph.limits import Limits
from armcore.graph.plan.plan import Plan
from armcore.graph.plan.planner import Names, Options, Planner
from armcore.graph.source import Source, Stateful, TensorSpec, admits
from armcore.graph.stream import Stream
from armcore.ops.codes import check_choice
from armcore.ops.matmul.engines import PRECISIONS
from armcore.ops.matmul.requantize import ROUNDINGS
from armcore.runtime.recording import timed
from armcore.runtime.tensor import Shape, as_array, as_integer

if TYPE_CHECKING:
    from onnx import ModelProto

    from armcore._native.scheduler import Replay
    from armcore.graph.parts import Part, Tensors

_DEFAULT_LIMITS = Limits()
_FORMAT_1_LIMITS = ("max_nodes", "max_bytes")


class Model:
    """A network, as `load` and `builtin_model` give it. Many threads may call it at once."""

    def __init__(
        self,
        source: Source,
        name: str,
        rounding: str | None,
        kernels: Mapping[str, str] | None,
        optimize: bool,
        limits: Limits,
        *,
        signature: str | None = None,
        shapes: OpenShapes | None = None,
        precision: str = "highest",
        unpickled: bool = False,
    ) -> None:
        if not source.outputs:
            raise ValueError("the model has no outputs")
        self.name = name
        self.format = source.format
        self.rounding = rounding or source.rounding
        self.precision = precision
        interface = Interface(source.inputs, source.outputs, shapes or {})
        self.inputs, self.outputs = interface.inputs, interface.outputs
        self._source = source
        self._choices: dict[str, Any] = {"signature": signature, "shapes": shapes or None}
        self._input_names = dict.fromkeys(spec.name for spec in self.inputs).keys()
        self._output_names = tuple(spec.name for spec in self.outputs)
        source.inputs = self.inputs
        self._initial_state = source.add_state() if isinstance(source, Stateful) else []
        self._state_names = tuple(spec.name for spec in source.inputs[len(self.inputs) :])
        self._options = Options(
            self.rounding, dict(kernels or {}), optimize, limits, unpickled, precision
        )
        self._planner = Planner(source, self._options)
        self._arenas = Arenas()
        # The latest plan of a call, and of a stream's, by their outputs.
        self._replays: dict[Names, Replay | None] = dict.fromkeys(
            (self._output_names, self._output_names + self._state_names)
        )
        interface.settle(lambda *shapes: self.plan(*shapes).output_shapes, always=bool(kernels))
        self.inputs, self.outputs = interface.inputs, interface.outputs

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file says about itself, in a new dict each time."""
        return copy.deepcopy(self._source.metadata)

    def __call__(self, *inputs: Any) -> Any:
        """The output for `inputs`, or a tuple if there are several. Layouts are the file's."""
        results = self._compute(self._arrays(inputs, self._initial_state), self._output_names)
        return results[0] if len(results) == 1 else tuple(results)

    def run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None
    ) -> dict[str, np.ndarray]:
        """The tensors named in `outputs`, from those in `inputs`. Both may name any of
        `tensor_names()`, and inputs that are not needed may be left out."""
        names = self._output_names if outputs is None else self._requested(outputs)
        results = self._run(inputs, self._initial_state, names)
        if len(names) == 1:  # A small network's call would notice the cost of zip.
            return {names[0]: results[0]}
        return dict(zip(names, results, strict=True))

    def stream(self) -> Stream:
        """A caller of this model that keeps its variables from one call to the next."""
        return Stream(self)

    def plan(self, *shapes: Sequence[int]) -> Plan:
        """What a call with inputs of these `shapes` would run: by default, `default_shape`."""
        state = (x.shape for x in self._initial_state)
        return self._planner.plan((*self._shapes(shapes), *state), self._output_names)

    def tensor_names(self) -> tuple[str, ...]:
        """The names that `run` accepts, as inputs and as outputs."""
        return self._source.tensor_names

    def tensor(self, name: str) -> TensorSpec:
        """Describes the tensor `name`, any of `tensor_names()`, as `inputs` does an input."""
        return self._tensors.spec(name)

    def __repr__(self) -> str:
        def listed(specs: Sequence[TensorSpec]) -> str:
            return ", ".join(f"{spec.name!r} {spec.dtype} {spec.shape}" for spec in specs)

        return f"<armcore.Model {self.name!r}: {listed(self.inputs)} -> {listed(self.outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Stores the file and the options, so that the kernels are picked anew on loading.

        The version is 2 only if an option is set that a reader of version 1 does not know.
        """
        choices = {key: value for key, value in self._choices.items() if value is not None}
        if self._options.precision != "highest":
            choices["precision"] = self._options.precision
        limits = {
            key: value
            for key, value in asdict(self._options.limits).items()
            if key in _FORMAT_1_LIMITS or value != getattr(_DEFAULT_LIMITS, key)
        }
        state = {
            "version": 2 if choices or len(limits) > len(_FORMAT_1_LIMITS) else 1,
            "format": self.format,
            "data": self._source.serialize(),
            "name": self.name,
            "rounding": self.rounding,
            "kernels": self._options.kernels,
            "optimize": self._options.optimize,
            "limits": limits,
            **choices,
        }
        return _unpickle, (state,)

    def _requested(self, outputs: Sequence[str] | None) -> tuple[str, ...]:
        if isinstance(outputs, str):
            raise TypeError(f"outputs is the string {outputs!r}; expected a list of names")
        return self._output_names if outputs is None else tuple(outputs)

    @cached_property
    def _tensors(self) -> Tensors:
        from armcore.graph.parts import Tensors  # Most programs only run whole networks.

        return Tensors(self._planner, self.outputs, [x.shape for x in self._initial_state])

    @cached_property
    def _part(self) -> Callable[[Names, Names], Part]:
        from armcore.graph.parts import recent_parts

        return recent_parts(self._tensors)

    def _run(
        self, inputs: Mapping[str, Any], state: list[np.ndarray], outputs: Names
    ) -> list[np.ndarray]:
        replay = self._replays.get(outputs)
        if replay and (results := replay.by_name(inputs, self._input_names, state)):
            return results
        if not isinstance(inputs, Mapping) or self._input_names == set(inputs):
            return self._compute(self._arrays(self._in_order(inputs), state), outputs)
        part = self._part(tuple(inputs), outputs)
        given = {spec.name: _conformed(inputs[spec.name], spec) for spec in part.given}
        for spec in part.given:
            shape = given[spec.name].shape
            if not admits(spec, shape) and not admits(spec, _single(shape)):
                raise ValueError(f"input {spec.name!r} has shape {shape}; expected {spec.shape}")
        try:
            return self._compute([given[x] for x in part.reads] + state, outputs, part.planner)
        except ValueError as error:
            if hint := self._tensors.shape_hint({name: given[name].shape for name in part.reads}):
                raise ValueError(f"{error}{hint}") from error
            raise

    def _named_arrays(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        return self._arrays(self._in_order(inputs), self._initial_state)

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        names = [spec.name for spec in self.inputs]
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs is a {type(inputs).__name__}; expected a dict with {names}")
        if set(inputs) != set(names):
            raise ValueError(f"inputs has the names {list(inputs)}; expected {names}")
        return [inputs[name] for name in names]

    def _arrays(self, values: Sequence[Any], state: list[np.ndarray]) -> list[np.ndarray]:
        """What a plan takes: the inputs, checked, and then the variables."""
        if len(values) != len(self.inputs):
            names = [spec.name for spec in self.inputs]
            raise TypeError(f"got {len(values)} inputs; expected {len(names)}: {names}")
        arrays = []
        for x, spec in zip(values, self.inputs, strict=False):
            if type(x) is not np.ndarray or x.dtype != spec.dtype or not x.flags.carray:
                x = _conformed(x, spec)
            arrays.append(x)
        return arrays + state

    def _shapes(self, shapes: Sequence[Sequence[int]]) -> tuple[Shape, ...]:
        if not shapes:
            shapes = [spec.default_shape for spec in self.inputs if spec.default_shape is not None]
        if len(shapes) != len(self.inputs):
            wanted = [spec.shape for spec in self.inputs]
            raise ValueError(f"expected a complete shape for each of the inputs {wanted}")
        return tuple(tuple(as_integer(n, "a size in shape", 0) for n in shape) for shape in shapes)

    def _compute(
        self, arrays: list[np.ndarray], outputs: Names, planner: Planner | None = None
    ) -> list[np.ndarray]:
        replays = {} if planner else self._replays
        if (replay := replays.get(outputs)) and (results := replay.run(arrays)):
            return results
        shapes, planner = tuple([x.shape for x in arrays]), planner or self._planner
        try:
            plan = planner.plan(shapes, outputs)
        except ValueError:
            with suppress(ValueError):
                if results := self._of_empty_batch(arrays, outputs, planner):
                    return results
            raise
        if outputs in replays:
            replays[outputs] = plan._replay(arrays, self._arenas, replay)
        return plan._run(arrays, self._arenas)

    def _of_empty_batch(
        self, arrays: list[np.ndarray], outputs: Names, planner: Planner
    ) -> list[np.ndarray] | None:
        """A file may fix the batch at 1, or reshape in a way that is ambiguous when it is 0.

        The batch is that of the first input or of one with the most axes, and only if no result
        takes its length from another input.
        """
        shapes, count = [x.shape for x in arrays], len(arrays) - len(self._state_names)
        given = shapes[:count]
        most = max(map(len, given), default=0)
        if not any(x[:1] == (0,) for x in given[:1] + [x for x in given if len(x) == most]):
            return None
        plan = planner.plan((*map(_single, given), *shapes[count:]), outputs)
        if None in plan.output_shapes:
            return None
        lengths = {shape[:1] for shape in given} - {(), (0,), (1,)}
        results = zip(outputs, plan.output_shapes, strict=True)
        if any(shape[:1] in lengths for name, shape in results if name not in self._state_names):
            return None
        state = dict(zip(self._state_names, arrays[count:], strict=True))
        return [
            state.get(name, np.empty((0, *shape[1:]), dtype))
            for name, (shape, dtype) in zip(outputs, plan._outputs, strict=True)
        ]


def _single(shape: Shape) -> Shape:
    """An empty batch as a batch of one."""
    return (1, *shape[1:]) if shape[:1] == (0,) else shape


def _conformed(value: Any, spec: TensorSpec) -> np.ndarray:
    """Contiguous, aligned and in this machine's byte order; copied only if it is not."""
    array = as_array(value, f"input {spec.name!r}")
    if array.dtype != spec.dtype:
        raise TypeError(f"input {spec.name!r} is {array.dtype}; expected {spec.dtype}")
    return np.asarray(array, order="C")


@timed("building")
def _unpickle(state: dict[str, Any]) -> Model:
    if state["version"] not in (1, 2):
        raise ValueError(
            f"the model was pickled in version {state['version']} of the format; "
            "this armcore reads versions 1 and 2"
        )
    limits = Limits(**state["limits"])
    source = readers.restore(state["format"], state["data"], limits, state.get("signature"))
    keys = ("name", "rounding", "kernels", "optimize", "signature", "shapes")
    options: dict[str, Any] = {key: state.get(key) for key in keys}
    options["precision"] = state.get("precision", "highest")
    return Model(source, **options, limits=limits, unpickled=True)


def _check_options(rounding: Any, kernels: Any, limits: Any, precision: Any) -> None:
    check_choice("precision", precision, PRECISIONS)
    if rounding not in (None, *ROUNDINGS):
        raise ValueError(f"rounding is {rounding!r}; expected one of {ROUNDINGS} or None")
    if kernels is not None and not (
        isinstance(kernels, Mapping) and all(isinstance(value, str) for value in kernels.values())
    ):
        raise TypeError(f"kernels is {kernels!r}; expected a dict of layer names and filters")
    if not isinstance(limits, Limits):
        raise TypeError(f"limits is {limits!r}; expected an armcore.Limits")


@timed("building")
def load(
    source: str
    | os.PathLike[str]
    | bytes
    | bytearray
    | memoryview
    | BinaryIO
    | ModelProto
    | None = None,
    rounding: str | None = None,
    *,
    kernels: Mapping[str, str] | None = None,
    optimize: bool = True,
    limits: Limits = _DEFAULT_LIMITS,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    precision: str = "highest",
    path: str | os.PathLike[str] | None = None,
) -> Model:
    """Reads a TFLite or ONNX model. Anything wrong with its contents is a ValueError.

    `source`, once called `path`, is a path, bytes, a binary file or an `onnx.ModelProto`.
    `rounding` defaults to the format's own. `kernels` maps names of weighted layers, or patterns
    such as "*", to kernel filters. `optimize=False` keeps every operator of the file as a layer of
    its own. `signature` is the key of a TFLite signature. `shapes` replaces inputs' declared
    shapes; None opens an axis. `limits` bounds what a file may ask for.
    A `precision` of "high" or "medium" permits quicker, rounder products in float32 layers.
    """
    if (source is None) == (path is None):
        raise TypeError("load() takes one model, as source or as path")
    if not isinstance(signature, str | None):
        raise TypeError(f"signature is {signature!r}; expected a string or None")
    _check_options(rounding, kernels, limits, precision)
    options: dict[str, Any] = {"signature": signature, "shapes": checked_shapes(shapes)}
    source = path if source is None else source
    place = readers.path_of(source)
    name = place.name if place else f"<{type(source).__name__}>"
    try:
        file = readers.read(source, place, limits, signature)
        return Model(
            file, name, rounding, kernels, optimize, limits, precision=precision, **options
        )
    except ValueError as error:
        raise ValueError(f"cannot load {place or name}: {error}") from error


@timed("building")
def builtin_model(
    name: str,
    *,
    seed: int = 0,
    kernels: Mapping[str, str] | None = None,
    optimize: bool = True,
    limits: Limits = _DEFAULT_LIMITS,
    precision: str = "highest",
) -> Model:
    """Gives "mobilenet_v2" or "resnet18" with seeded weights: for timing, not for classifying.

    `name` is one of those two, and `seed` picks the weights. `kernels`, `optimize`, `limits` and
    `precision` are as for `load`.
    """
    from armcore.graph.builtin import BuiltinSource  # Loading a file has no need of it.

    _check_options(None, kernels, limits, precision)
    label = f"{name} (built in, seeded weights)"
    return Model(
        BuiltinSource(name, as_integer(seed, "seed", 0, 2**32 - 1)),
        label,
        None,
        kernels,
        optimize,
        limits,
        precision=precision,
    )
