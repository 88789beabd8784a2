"""Winograd convolution stage by stage, as ACL offers it, on the code that Conv2d runs fused."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armcore._native.planning import Operands
from armcore.ops.codes import FLOAT32, check_array, check_choice
from armcore.ops.conv.geometry import as_pair, output_size
from armcore.ops.conv.packing import pack_bias, pack_matrices, pack_winograd
from armcore.ops.conv.winograd_kernels import winograd_table
from armcore.ops.epilogue import NO_EPILOGUE
from armcore.ops.matmul.gemm_kernels import cheapest_tile
from armcore.ops.operator import launch, written_to
from armcore.runtime.cpu import ISA, kernels
from armcore.runtime.kernel import ceil_div, round_up
from armcore.runtime.tensor import Array, Shape, TensorInfo, as_array, as_shape, view_array

__all__ = ["Winograd"]


def _four_sizes(shape: Any, name: str, least: int) -> Shape:
    sizes = as_shape(shape, name, least)
    if len(sizes) != 4:
        raise ValueError(f"{name} is {sizes}; expected four sizes")
    return sizes


def _read(value: Any, name: str, shape: Shape) -> Array:
    array = as_array(value, name)
    check_array(name, array, FLOAT32, shape)
    return np.ascontiguousarray(array)


def _laid_out(storage: Any, shape: Shape) -> Array | None:
    """The start of the caller's storage, as a stack of matrices."""
    if storage is None:
        return None
    array, needed = view_array(storage, "storage"), math.prod(shape)
    check_array("storage", array, FLOAT32)
    if not array.flags.writeable:
        raise ValueError("storage is read-only; expected a writable array")
    if array.ndim != 1 and not array.flags.c_contiguous:
        raise ValueError("storage must be one-dimensional or contiguous")
    if array.size < needed:
        raise ValueError(f"storage has {array.size} elements; expected at least {needed}")
    return array.reshape(-1)[:needed].reshape(shape)


class Winograd:
    """The stages of one float32 convolution: NHWC input, (KH, KW, Cin, Cout) weights, stride 1.

    Each stage returns a stack of matrices, one for each point of the transformed tile, in
    `storage` if that is given. Matrices are padded with zeros as ACL's are, and sizes are in
    elements.

    `input_shape` and `weights_shape` are those of the arrays to come. `padding` is "same" or
    "valid". `tile` is the size of an output tile: an integer or (rows, columns).
    """

    def __init__(
        self, input_shape: Shape, weights_shape: Shape, *, padding: str = "same", tile: Any = 2
    ) -> None:
        self._input_shape = _four_sizes(input_shape, "input_shape", 0)
        self._weights_shape = _four_sizes(weights_shape, "weights_shape", 1)
        batches, *sizes, channels = self._input_shape
        *kernel, depth, outputs = self._weights_shape
        if depth != channels:
            is_planar = sizes[0] in (depth, kernel[1])
            hint = ". The shapes look like NCHW, and this takes only NHWC" * is_planar
            raise ValueError(
                f"weights take {depth} channels; expected the input's {channels}{hint}"
            )
        check_choice("padding", padding, ("same", "valid"))
        tile = tuple(n if k > 1 else 1 for n, k in zip(as_pair(tile, "tile"), kernel, strict=True))
        forms = [
            form for form in winograd_table() if (form.tile, form.size) == (tile, tuple(kernel))
        ]
        if not forms:
            names = ", ".join(form.name for form in winograd_table())
            raise ValueError(
                f"no form has tile {tile} and kernel {tuple(kernel)}; there are {names}"
            )
        self._form = forms[0]
        rows, columns = (
            output_size(name, size, k, 1, 1, None if padding == "same" else (0, 0))
            for name, size, k in zip(("rows", "columns"), sizes, kernel, strict=True)
        )
        self._output_shape = batches, rows, columns, outputs
        per_image = ceil_div(rows, tile[0]) * ceil_div(columns, tile[1])
        self._tiles, width = batches * per_image, round_up(outputs, 16)
        self._weights = self._form.points, channels, width
        self._inputs = self._form.points, round_up(self._tiles, 4), channels
        self._products = self._form.points, batches * round_up(per_image, 4), width

    def __repr__(self) -> str:
        padding = "same" if self._output_shape[1:3] == self._input_shape[1:3] else "valid"
        shapes = f"{self._input_shape}, {self._weights_shape}"
        return f"Winograd({shapes}, padding={padding!r}, tile={self._form.tile})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_form": (self._form.tile, self._form.size)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        (self._form,) = (x for x in winograd_table() if (x.tile, x.size) == tuple(state["_form"]))
        if "_geometry" in state:  # Pickles of the first release have it in place of this shape.
            batches, rows, columns, _, outputs = vars(self).pop("_geometry")[:5]
            self._output_shape = batches, rows[1], columns[1], outputs

    @property
    def output_shape(self) -> Shape:
        return self._output_shape

    def weight_storage_size(self) -> int:
        return math.prod(self._weights)

    def input_storage_size(self) -> int:
        return math.prod(self._inputs)

    def output_storage_size(self) -> int:
        return math.prod(self._products)

    def transform_weights(self, weights: Any, storage: Any = None) -> Array:
        """Gives (points, Cin, Cout), computed in float64."""
        values, width = _read(weights, "weights", self._weights_shape), self._weights[2]
        transformed = pack_winograd(values, self._form.tile, width, width).reshape(self._weights)
        out = _laid_out(storage, self._weights)
        return written_to(out, self._weights, FLOAT32, (), lambda m: np.copyto(m, transformed))

    def transform_input(self, x: Any, storage: Any = None) -> Array:
        """Gives (points, tiles, Cin), with tiles in the order of batch, row and column."""
        x = _read(x, "x", self._input_shape)

        def compute(matrices: Array) -> None:
            matrices[:, self._tiles :] = 0
            self._transform("input", (matrices, x), matrices)

        return written_to(_laid_out(storage, self._inputs), self._inputs, FLOAT32, (x,), compute)

    def multiply(self, inputs: Any, weights: Any, storage: Any = None) -> Array:
        """Multiplies transformed inputs by transformed weights, giving (points, tiles, Cout)."""
        inputs = _read(inputs, "inputs", self._inputs)
        weights = _read(weights, "weights", self._weights)
        points, depth, width = self._weights
        tile = cheapest_tile(self._tiles, depth, width, is_quantized=False)
        operands = Operands(
            kernels("gemm").run_address,
            pack_matrices(weights, tile.vectors),
            NO_EPILOGUE.struct(),
            bias=np.zeros((points, width), np.float32),
        )

        def compute(products: Array) -> None:
            products[:, self._tiles :] = 0
            output, a = (TensorInfo.of(stack[:, : self._tiles]) for stack in (products, inputs))
            name = f"{ISA}_f32_{tile.name}"
            kernel = tile.product_kernel(name, operands, output, a, shares_weights=False)
            launch("winograd multiply", kernel, (products, inputs))

        out = _laid_out(storage, self._products)
        return written_to(out, self._products, FLOAT32, (inputs,), compute)

    def transform_output(self, products: Any, bias: Any = None, out: Any = None) -> Array:
        """Gives the convolution's NHWC result."""
        products, channels = _read(products, "products", self._products), self.output_shape[3:]
        bias = np.zeros(channels, np.float32) if bias is None else _read(bias, "bias", channels)
        padded = pack_bias(bias)

        def compute(y: Array) -> None:
            self._transform("output", (y, products), products, padded)

        return written_to(out, self.output_shape, FLOAT32, (products,), compute)

    def _transform(
        self, stage: str, tensors: tuple[Array, ...], matrices: Array, bias: Array | None = None
    ) -> None:
        kernel = self._form.stage_kernel(
            f"{ISA}_f32_{self._form.name}_{stage}",
            stage,
            TensorInfo.dense(self._output_shape, FLOAT32),
            TensorInfo.dense(self._input_shape, FLOAT32),
            matrices,
            bias,
            NO_EPILOGUE.struct(),
        )
        launch(f"winograd {stage} transform", kernel, tensors)
