"""A session's file, and the models that run it under the session's options."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from armcore.compat.onnxruntime._descriptions import Axes
from armcore.compat.onnxruntime._errors import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
)
from armcore.compat.onnxruntime._options import GraphOptimizationLevel, SessionOptions, unsupported
from armcore.graph import readers
from armcore.graph.limits import Limits
from armcore.graph.model import Model
from armcore.graph.onnx import OnnxSource
from armcore.graph.onnx.declarations import Axis
from armcore.graph.onnx.file import File
from armcore.graph.onnx.messages import DecodeError
from armcore.graph.source import TensorSpec, admits, is_fixed
from armcore.runtime.tensor import Array, Shape

# Far apart, so that an axis which only stays the same over some range is not taken as fixed.
_PROBE_SIZES = (2, 96, 352)


def _is_ort_format(source: str | bytes) -> bool:
    """As ONNX Runtime tells it."""
    return source.lower().endswith(".ort") if isinstance(source, str) else source[4:8] == b"ORTM"


def _read(source: str | bytes, folder: str | None) -> File:
    """`folder` holds the external weights of a file that comes as bytes."""
    name = source if isinstance(source, str) else "the bytes"
    place = Path(source) if isinstance(source, str) else Path(folder, "model") if folder else None
    try:
        return readers.read_onnx(source, place, Limits())._file
    except OSError as error:
        raise NoSuchFile(f"cannot load {name}: {error}") from error
    except ValueError as error:
        if _is_ort_format(source):
            raise unsupported(f"loading {name}", "it reads only ONNX, not the ORT format") from None
        kind = InvalidProtobuf if isinstance(error.__cause__, DecodeError) else InvalidGraph
        raise kind(f"cannot load {name}: {error}") from error


def _with_weights(file: File, weights: Mapping[str, Array]) -> File:
    """Options may serve several models, so a name that this one lacks is no fault."""
    constants = dict(file.constants)
    for name in weights.keys() & constants.keys():
        new, old = weights[name], constants[name]
        if (new.dtype, new.shape) != (old.dtype, old.shape):
            raise InvalidArgument(
                f"initializer {name!r} is {new.dtype} {new.shape}; expected {old.dtype} {old.shape}"
            )
        constants[name] = new
    return file._replace(constants=constants)


class Network:
    """`specs` has whatever may be fed: the `inputs`, and the `defaulted` weights."""

    def __init__(self, source: str | bytes, options: SessionOptions) -> None:
        entries = options._entries
        file = _read(source, entries.get("session.model_external_initializers_file_folder_path"))
        self.file = _with_weights(file, options._initializers)
        self._name = os.path.basename(source) if isinstance(source, str) else "<bytes>"

        def fixed(axis: Axis) -> Axis:
            size = options._sizes_by_denotation.get(axis.denotation.lower())
            size = options._sizes_by_name.get(axis.name, size)
            return axis._replace(size=size) if axis.size is None else axis

        self._axes = {key: tuple(map(fixed, x)) for key, x in file.declarations.axes.items()}
        self.inputs = tuple(map(self._declared, file.inputs))
        self.defaulted = tuple(
            self._declared(TensorSpec(name, None, file.constants[name].dtype))
            for name in file.declarations.defaulted
            if name in file.constants
        )
        self.specs = {spec.name: spec for spec in (*self.inputs, *self.defaulted)}

        # Other rules only tune. This one moves sums from floats to integers, which changes codes.
        keeps_qdq = (
            options.graph_optimization_level < GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            or entries.get("session.disable_quant_qdq") == "1"
        )
        self._optimize = not (
            keeps_qdq and any(node.schema.kind == "DequantizeLinear" for node in file.nodes)
        )
        is_rounder = entries.get("mlas.enable_gemm_fastmath_arm64_bfloat16") == "1"
        self._precision = "medium" if is_rounder and platform.machine() == "aarch64" else "highest"
        try:
            self._models = {self.inputs: (model := self._model(self.inputs))}
        except ValueError as error:
            raise InvalidGraph(f"cannot load {self._name}: {error}") from error
        self._usual = model
        self.outputs = {spec.name: spec for spec in model.outputs}
        if options.optimized_model_filepath:
            self._save(source, Path(options.optimized_model_filepath))

    def run(self, names: tuple[str, ...], feed: dict[str, Array]) -> list[Array]:
        """`feed` has every input. Its arrays are contiguous, and of the declared types."""
        model = self._usual
        if len(feed) > len(self.inputs) or any([feed[x].shape for x in self._scalars]):
            model = self._model_for(feed)
        try:
            return model._compute([feed[spec.name] for spec in model.inputs], names)
        except ValueError as error:
            fits = all(admits(spec, feed[spec.name].shape) for spec in model.inputs)
            raise (Fail if fits else InvalidArgument)(str(error)) from error

    def input_axes(self, name: str) -> Axes:
        return [x.name or None if x.size is None else x.size for x in self._axes.get(name, ())]

    def output_axes(self, name: str) -> Axes:
        """As declared, with the sizes that turn out to be fixed."""
        spec = self.outputs[name]
        if spec.shape is not None and is_fixed(spec):
            return [*spec.shape]
        declared = self.input_axes(name)
        open_names = {x for spec in self.inputs for x in self.input_axes(spec.name)} - {None}
        if declared and all(type(x) is int or x in open_names for x in declared):
            return declared
        if (found := self._steady_sizes.get(name)) is None:
            return declared
        if len(declared) != len(found):
            return declared or [*found]
        return [x if size is None else size for x, size in zip(declared, found, strict=True)]

    def __reduce__(self) -> NoReturn:
        """Here, so that a session's subclass can pickle itself in its own way."""
        raise TypeError("cannot pickle an InferenceSession; a Model from armcore.load can be")

    def _declared(self, spec: TensorSpec) -> TensorSpec:
        if spec.name not in self._axes:
            return spec
        shape = tuple(axis.size for axis in self._axes[spec.name])
        return spec if shape == spec.shape else TensorSpec(spec.name, shape, spec.dtype)

    def _model(self, inputs: tuple[TensorSpec, ...]) -> Model:
        fed = {spec.name for spec in inputs}
        constants = {name: x for name, x in self.file.constants.items() if name not in fed}
        source = OnnxSource(self.file._replace(inputs=inputs, constants=constants))
        return Model(
            source, self._name, None, None, self._optimize, Limits(), precision=self._precision
        )

    @cached_property
    def _scalars(self) -> list[str]:
        return [spec.name for spec in self.inputs if spec.shape == ()]

    def _model_for(self, feed: dict[str, Array]) -> Model:
        """One whose inputs include the weights that are fed. ONNX Runtime does not check the shape
        of an input that is declared as a scalar, and applications feed such ones as (1,)."""
        inputs = tuple(
            replace(x, shape=None, default_shape=None) if x.shape == () != feed[name].shape else x
            for name, x in self.specs.items()
            if name in feed
        )
        if inputs not in self._models:
            try:
                self._models[inputs] = self._model(inputs)
            except ValueError as error:
                raise Fail(str(error)) from error
        return self._models[inputs]

    @cached_property
    def _steady_sizes(self) -> dict[str, tuple[int | None, ...]]:
        """Of each output, the sizes that are the same whatever size the open axes are given."""
        if any(spec.shape is None for spec in self.inputs):
            return {}
        probes: list[list[Shape]] = []
        for size in _PROBE_SIZES:
            shapes = [tuple(size if n is None else n for n in x.shape or ()) for x in self.inputs]
            with suppress(ValueError):
                graph = self._usual._planner.graph(tuple(shapes), tuple(self.outputs))
                probes += [] if graph.cut else [[y.shape for y in graph.outputs]]
        if len(probes) < 2:
            return {}
        return {
            name: tuple(sizes[0] if len({*sizes}) == 1 else None for sizes in zip(*x, strict=True))
            for name, *x in zip(self.outputs, *probes, strict=True)
            if len({*map(len, x)}) == 1
        }

    def _save(self, source: str | bytes, path: Path) -> None:
        """Applications load this file the next time. The rules run at load, so it is a copy."""
        from armcore._files import write_whole

        if _is_ort_format(str(path)):
            raise unsupported(f"saving {path}", "it writes only the ONNX format")
        is_beside = isinstance(source, str) and Path(source).parent.samefile(path.parent)
        if self.file.declarations.has_external_weights and not is_beside:
            raise unsupported(
                f"saving {path}", "the model's external weights are in another folder"
            )
        write_whole(path, source if isinstance(source, bytes) else Path(source).read_bytes())
