"""ONNX Runtime's tensors and their binding to a session, for memory on the CPU."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armcore.compat.onnxruntime._descriptions import type_string
from armcore.graph.onnx.tensors import DTYPES
from armcore.runtime.tensor import Array, as_shape

if TYPE_CHECKING:
    from armcore.compat.onnxruntime._session import InferenceSession

_CODES = {dtype: code for code, dtype in DTYPES.items()}


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"the device is {device_type!r}; armcore's sessions have only 'cpu'")


def _dtype(element_type: Any) -> np.dtype:
    """From NumPy's type, or from ONNX's number for one."""
    dtype = DTYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    if dtype is None or dtype not in _CODES:
        raise RuntimeError(f"armcore has no tensors of type {element_type!r}")
    return dtype


def _at_address(address: int, shape: Sequence[int], element_type: Any) -> OrtValue:
    """The caller keeps the memory alive, as in ONNX Runtime."""
    dtype, shape = _dtype(element_type), as_shape(shape, "shape")
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes and not address:
        raise ValueError("buffer_ptr is null")
    memory = memoryview((ctypes.c_char * nbytes).from_address(address))
    return OrtValue(np.ndarray(shape, dtype, memory))


class OrtValue:
    """A tensor. It shares the memory of the contiguous array that it is made from."""

    def __init__(self, array: Array) -> None:
        self._array = np.asarray(array, _dtype(array.dtype.newbyteorder("=")), order="C")

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"numpy_obj is a {type(numpy_obj).__name__}; expected a NumPy array")
        return OrtValue(numpy_obj)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, onnx_element_type: int) -> OrtValue:
        return OrtValue(data.view(_dtype(onnx_element_type)))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _check_device(device_type)
        return OrtValue(np.zeros(shape, _dtype(element_type)))

    @staticmethod
    def from_dlpack(data: Any) -> OrtValue:
        return OrtValue(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array.view()

    def update_inplace(self, data: Array | OrtValue) -> None:
        new, old = np.asarray(data), self._array
        if (new.dtype, new.size) != (old.dtype, old.size):
            raise RuntimeError(f"got {new.dtype} {new.shape}; expected {old.dtype} {old.shape}")
        old[...] = new.reshape(old.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_string(self._array.dtype)

    def element_type(self) -> int:
        return _CODES[self._array.dtype]

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.numpy().astype(dtype or self._array.dtype, copy=bool(copy))

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


class IOBinding:
    """Inputs are read when the session runs. Outputs come in the order of their first binding."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in (specs := self._session._network.specs):
            raise RuntimeError(f"there is no input {name!r}; expected one of {list(specs)}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _at_address(buffer_ptr, shape, element_type))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new tensor."""
        _check_device(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, _at_address(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        if len(self._results) < len(self._targets):
            raise RuntimeError("the outputs have no values until run_with_iobinding is called")
        return [self._results[name] for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU has no queue to wait for."""

    synchronize_outputs = synchronize_inputs

    def _store(self, arrays: list[Array]) -> None:
        """Writes nothing unless every target fits."""
        pairs = list(zip(self._targets.items(), arrays, strict=True))
        for (name, target), y in pairs:
            if target and (target._array.dtype, target._array.shape) != (y.dtype, y.shape):
                raise RuntimeError(
                    f"output {name!r} is {y.dtype} {y.shape}, "
                    f"but is bound to {target._array.dtype} {target._array.shape}"
                )
        for (name, target), y in pairs:
            if target:
                target.update_inplace(y)
            else:
                self._results[name] = OrtValue(y)
