"""LiteRT's Interpreter and its signature runners."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from armcore.compat.litert import _xnnpack
from armcore.compat.litert._details import Details, details
from armcore.compat.litert._subgraph import Settings, Subgraph
from armcore.compat.litert._variables import Variables
from armcore.graph import readers
from armcore.graph.limits import Limits
from armcore.graph.tflite import TFLiteSource
from armcore.graph.tflite.file import parse
from armcore.graph.tflite.root import Root, reporting_damage
from armcore.runtime.tensor import Array
from armcore.runtime.threads import MOST_THREADS


class OpResolverType(Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


# LiteRT's default is XNNPACK, which rescales integer sums in float32.
_ROUNDINGS = {
    OpResolverType.AUTO: "float",
    OpResolverType.BUILTIN: "float",
    OpResolverType.BUILTIN_REF: "tflite",
    OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES: "tflite",
}


class _DelegateError(ValueError, OSError):
    """LiteRT raises either, and applications that catch theirs go on without the delegate."""


class Delegate:
    """Cannot be made: a delegate plugs into LiteRT itself."""

    def __init__(self, library: str, options: Any = None) -> None:
        raise _DelegateError(f"cannot load the delegate {library!r}: armcore runs on the CPU alone")


def load_delegate(library: str, options: Any = None) -> Delegate:
    return Delegate(library, options)


class _Signature(NamedTuple):
    """Tensors' indices, by the signature's own names, in the order of those."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


def _signatures(root: Root) -> dict[str, _Signature]:
    def indices(positions: Array) -> dict[str, int]:
        return dict(
            sorted((x["Name"], x["TensorIndex"]) for x in root.each(positions, "TensorMap"))
        )

    return {
        key: _Signature(x["SubgraphIndex"], indices(x["Inputs"]), indices(x["Outputs"]))
        for key, x in root.signatures().items()
    }


class Interpreter:
    """A TFLite model, with LiteRT's interface. It serves one thread at a time.

    Without `num_threads` it uses armcore's own count. The delegates' flags only tune LiteRT.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if bool(model_path) == bool(model_content):
            raise ValueError("give one model, as model_path or as model_content")
        if experimental_delegates:
            raise _DelegateError("experimental_delegates is set, but armcore runs on the CPU alone")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads is {num_threads!r}; expected None, or 1 or more")
        if experimental_op_resolver_type not in _ROUNDINGS:
            raise ValueError(f"{experimental_op_resolver_type!r} is not armcore's OpResolverType")
        self._settings = Settings(
            os.fsdecode(model_path) if model_path else "<bytes>",
            _ROUNDINGS[experimental_op_resolver_type],
            num_threads and min(num_threads, MOST_THREADS),
            experimental_preserve_all_tensors,
            experimental_compress_quantization_zero_points,
        )
        self._variables, self._subgraphs = Variables(), dict[int, Subgraph]()
        try:
            self._data = readers.tflite_contents(model_path or model_content, Limits())
            with reporting_damage():
                root = Root(self._data, Limits())
                self._signatures, self._count = _signatures(root), root.fields["Subgraphs"].size
            self._main = self._subgraph(0)
        except (ValueError, OSError) as error:
            raise ValueError(f"cannot load {self._settings.name}: {error}") from error

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._settings.compresses_zero_points

    def allocate_tensors(self) -> None:
        """Plans for the inputs' shapes. It is needed first, and again after a resize."""
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """With `strict`, only the axes that are -1 in `shape_signature` may change."""
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"tensor_size is {tensor_size!r}; expected a list of sizes")
        self._main.resize(input_index, tuple(sizes.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies `value`, which must have the tensor's type and shape."""
        self._main.set(tensor_index, value)

    def invoke(self) -> None:
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A new array."""
        return self._subgraph(subgraph_index).get(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor's present buffer."""
        return partial(self._main.view, tensor_index)

    def reset_all_variables(self) -> None:
        """Resets the state of recurrent layers. As in LiteRT, variables behind handles stay."""
        self._main.reset_variables()

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        if subgraph := self._subgraphs.get(subgraph_index):
            return list(map(subgraph.details, range(len(subgraph.tensors))))
        tensors = parse(self._data, Limits(), int(subgraph_index)).main.tensors
        compresses = self._settings.compresses_zero_points
        return [details(x, index, x.shape, compresses) for index, x in enumerate(tensors)]

    def num_subgraphs(self) -> int:
        return int(self._count)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(x.inputs), "outputs": list(x.outputs)}
            for key, x in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the file has one signature."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)

    def _subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            source = TFLiteSource(self._data, Limits(), int(index))
            source.overrides = _xnnpack.LOWERINGS if self._settings.rounding == "float" else None
            source.shares_variables = any(x.subgraph for x in self._signatures.values())
            self._subgraphs[index] = Subgraph(source, self._settings, self._variables)
        return self._subgraphs[index]


class InterpreterWithCustomOps(Interpreter):
    """Takes no registerers: they plug into LiteRT itself."""

    def __init__(self, custom_op_registerers: Sequence[Any] | None = None, **kwargs: Any) -> None:
        if custom_op_registerers:
            raise ValueError(f"armcore cannot register the operators of {custom_op_registerers}")
        super().__init__(**kwargs)


class SignatureRunner:
    """Is called with a signature's inputs as keywords, and resizes them as it needs to."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None = None) -> None:
        if signature_key is None or signature_key not in interpreter._signatures:
            keys = list(interpreter._signatures)
            raise ValueError(f"signature_key is {signature_key!r}; expected one of {keys}")
        number, self._inputs, self._outputs = interpreter._signatures[signature_key]
        self._subgraph = subgraph = interpreter._subgraph(number)
        if {*self._inputs.values()} - {*subgraph.inputs} or not all(
            0 <= index < len(subgraph.tensors) for index in self._outputs.values()
        ):
            raise ValueError(f"signature {signature_key!r} names tensors that its subgraph lacks")

    def __call__(self, /, **kwargs: Any) -> dict[str, Array]:
        if kwargs.keys() != self._inputs.keys():
            raise ValueError(f"got the inputs {list(kwargs)}; expected {list(self._inputs)}")
        subgraph = self._subgraph
        for name, value in kwargs.items():
            subgraph.resize(self._inputs[name], tuple(np.shape(value)), strict=False)
        subgraph.allocate()
        for name, value in kwargs.items():
            subgraph.set(self._inputs[name], value)
        subgraph.invoke()
        return {name: subgraph.get(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}
