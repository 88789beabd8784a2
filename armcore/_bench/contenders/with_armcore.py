"""armcore, through its public interface."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import armcore as ac
from armcore._bench.contenders import Prepared
from armcore._bench.layer import Layer
from armcore._bench.network import Network

VERSION = ac.__version__


def prepare(
    case: Layer | Network, threads: int, *, allocate: bool = False, **options: Any
) -> Prepared:
    if isinstance(case, Layer):
        prepared = _layer(case, allocate, options)
    else:
        prepared = Prepared(partial(case.load(**options).run, case.inputs()), dict)
    return replace(prepared, activate=partial(ac.set_num_threads, threads))


def _layer(layer: Layer, allocate: bool, options: dict[str, Any]) -> Prepared:
    op, x = layer.operator(**options)
    kernel = op.plan(x.shape, x.dtype).kernel
    if allocate:
        return Prepared(partial(op, x), note=kernel)
    # Buffers of armcore's own making, aligned as inside a network. The peers use theirs too.
    x = ac.pad(x, 0)
    out = op(x)
    out.fill(0)
    return Prepared(partial(op, x, out), note=kernel)
