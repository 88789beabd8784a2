"""A PyTorch module as a Model, through PyTorch's own ONNX exporter."""

from __future__ import annotations

import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from armcore._extras import require
from armcore.graph.interface import checked_shapes
from armcore.graph.limits import Limits
from armcore.graph.model import _DEFAULT_LIMITS, Model, _check_options, load
from armcore.graph.torch_names import name_inputs_and_outputs
from armcore.runtime.locks import ProcessLock
from armcore.runtime.recording import timed

_OLDEST_TORCH = "2.9"
# The exporter's modes, like the streams and filters that silence it, belong to the process.
_exporting = ProcessLock()


@timed("building")
def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    dynamic_shapes: Any = None,
    rounding: str | None = None,
    kernels: Mapping[str, str] | None = None,
    optimize: bool = True,
    limits: Limits = _DEFAULT_LIMITS,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    precision: str = "highest",
) -> Model:
    """What `module` computes in eval mode, with its present weights. The module is left as it was.

    `example_inputs` is a tuple of `forward`'s arguments, a dict of them by name, or one tensor.
    The tensors become the model's inputs, under those names, and other arguments are fixed.
    Shapes are fixed too, but for the axes in `dynamic_shapes`, which is `torch.export.export`'s:
    `({0: "batch"},)` opens the first axis of one input. The other keywords are `load`'s.

    A module that cannot be exported, or that needs an operator that armcore lacks, is a ValueError.
    """
    torch = require("torch", "torch")
    require("onnxscript", "torch")
    if torch.__version__ < _OLDEST_TORCH:  # It compares as a version.
        raise ImportError(f"this needs torch {_OLDEST_TORCH} or later, not {torch.__version__}")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module is a {type(module).__name__}; expected a torch.nn.Module")
    module = getattr(module, "_orig_mod", module)  # What torch.compile wrapped.
    if any(map(torch.nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        raise ValueError("module has lazy parameters that have no values yet; call it once first")
    _check_options(rounding, kernels, limits, precision)  # Exporting takes seconds.
    options: dict[str, Any] = {"kernels": kernels, "optimize": optimize, "limits": limits}
    options |= {"shapes": checked_shapes(shapes), "precision": precision}
    arguments, name = _arguments(torch, example_inputs), type(module).__name__
    try:
        with _exporting.held(), _silence(), _in_eval_mode(module), _without_new_attributes(module):
            program = torch.onnx.export(
                module, arguments, dynamic_shapes=dynamic_shapes, dynamo=True, verbose=False
            )
            name_inputs_and_outputs(program, module.forward)
            data = program.model_proto.SerializeToString()
    except Exception as error:
        raise ValueError(f"PyTorch cannot export {name}: {_reason(error)}") from error
    del program  # It holds a second copy of the weights.
    try:
        model = load(data, rounding, **options)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error.__cause__ or error}") from error
    model.name = name
    return model


def _arguments(torch: Any, examples: Any) -> tuple[Any, ...]:
    """The positional ones, and then a dict of the named ones, as the exporter takes them."""

    def converted(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return torch.from_numpy(np.array(value, value.dtype.newbyteorder("="), order="C"))
        # The exporter would take one tensor, given twice, for one input.
        return value.detach() if isinstance(value, torch.Tensor) else value

    tree_map = torch.utils._pytree.tree_map
    if isinstance(examples, Mapping):
        return (tree_map(converted, dict(examples)),)
    if isinstance(examples, torch.Tensor | np.ndarray):
        examples = (examples,)
    if not isinstance(examples, tuple | list):
        raise TypeError(
            f"example_inputs has the type {type(examples).__name__}; "
            "expected a tuple of forward's arguments, a dict of them, or one tensor"
        )
    return (*tree_map(converted, tuple(examples)), {})


@contextmanager
def _in_eval_mode(module: Any) -> Iterator[None]:
    """Outer parts are put back first, since each sets the mode of all that it holds."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        if any(training for _, training in modes):
            _set_mode(module, False)
        yield
    finally:
        for part, training in modes:
            if part.training != training:
                _set_mode(part, training)


def _set_mode(module: Any, training: bool) -> None:
    """Through `eval` and `train`, which may be overridden to do more."""
    try:
        module.train() if training else module.eval()
    except NotImplementedError:  # It holds what torch.export made, whose mode is in its graph.
        module.training = training
        for child in module.children():
            _set_mode(child, training)


@contextmanager
def _without_new_attributes(module: Any) -> Iterator[None]:
    """What `forward` caches while it is traced holds no values, and would spoil its later calls.
    The exporter restores only the attributes that were there before."""
    known = [(part, set(vars(part)), dict(part._buffers)) for part in module.modules()]
    try:
        yield
    finally:
        for part, names, buffers in known:
            for name in vars(part).keys() - names:
                del vars(part)[name]
            for name, buffer in list(part._buffers.items()):
                if name not in buffers:
                    del part._buffers[name]
                elif buffer is not buffers[name]:
                    part._buffers[name] = buffers[name]


class _Muted:
    """A stream that drops one thread's text for a while. A library that is first imported in that
    time may keep the stream for good."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter warns of its own internals, logs what is not installed, and prints graphs."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        for redirect, stream in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
            if stream is not None:
                muted: Any = _Muted(stream)
                stack.callback(setattr, muted, "thread", None)
                stack.enter_context(redirect(muted))
        yield


def _reason(error: BaseException) -> str:
    """The exporter wraps the cause in a page of advice."""
    while error.__cause__ is not None and type(error).__module__.startswith("torch.onnx"):
        error = error.__cause__
    return f"{type(error).__name__}: " + re.split(r"\n\s*\n", str(error).strip())[0]
