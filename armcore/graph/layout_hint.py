"""Why an image may not fit a model's input: its channels are at the other end."""

from __future__ import annotations

from armcore.graph.source import TensorSpec, admits
from armcore.runtime.tensor import Shape


def layout_hint(spec: TensorSpec, shape: Shape) -> str:
    """A sentence to end the refusal with, or nothing."""
    if len(shape) != 4:
        return ""
    moves = [("NHWC", "NCHW", (0, 3, 1, 2)), ("NCHW", "NHWC", (0, 2, 3, 1))]
    # Either might fit. Channels are usually the shorter axis.
    for given, taken, axes in moves if shape[3] <= shape[1] else moves[::-1]:
        if admits(spec, tuple(shape[axis] for axis in axes)):
            return f". It looks like {given}, and the model's layout is {taken}: transpose{axes}"
    return ""
