"""What a kernel does to its results before they leave the cache."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from armcore._fixed_point import Multiplier
from armcore.ops.codes import check_choice, flip_of
from armcore.quantization import Quantization
from armcore.runtime.cpu import kernels
from armcore.runtime.tensor import Array, address_of, aligned_copy


@dataclass(frozen=True)
class Epilogue:
    """Adds the residual, clamps, and then applies the function or the table.

    The residual is the tensor after a float convolution's input, and has the output's strides.
    `low` and `high` are real values; an 8-bit layer quantises them into its output stage.
    `function` is one of the elementwise kernels' `functions`. 8-bit data takes only "prelu", with
    the `quants` of its input, slopes and output, or else `table`, the output for each raw byte.
    """

    low: float = -math.inf
    high: float = math.inf
    function: str | None = None
    alpha: float = 0
    beta: float = 0
    table: bytes | None = None
    residual: bool = False
    quants: tuple[Quantization, Quantization, Quantization] | None = None

    def __post_init__(self) -> None:
        if self.table is not None and self.function is not None:
            raise ValueError(f"an epilogue has a function or a table, but got {self.function} too")
        if self.table is not None and len(self.table) != 256:
            raise ValueError(f"table has {len(self.table)} bytes; expected 256")

    def struct(self, slopes: Array | None = None) -> tuple[dict[str, Any], Any]:
        """The kernels' struct, and the memory that it points to.

        `slopes` are "prelu"'s, one for each output channel: floats, or codes of the output's type.
        """
        if (slopes is not None) != (self.function == "prelu"):
            raise ValueError(f"'prelu', and nothing else, takes slopes; got {self.function!r}")
        fields = {
            "low": self.low,
            "high": self.high,
            "residual": self.residual,
            "alpha": self.alpha,
            "beta": self.beta,
            **dict.fromkeys(("finish", "function", "table", "slopes", "channels", "rule"), 0),
        }
        arrays: dict[str, Array] = {}
        if self.function is not None or self.table is not None:
            fields["finish"] = kernels("elementwise").finish_address
        if self.function is not None:
            functions = kernels("elementwise").functions
            check_choice("function", self.function, functions)
            fields["function"] = functions[self.function]
        if self.table is not None:
            arrays["table"] = aligned_copy(np.frombuffer(self.table, np.uint8))
        if slopes is not None:
            fields["channels"] = slopes.size
            arrays |= self._prelu_arrays(slopes)
        return fields | {name: address_of(array) for name, array in arrays.items()}, arrays

    def _prelu_arrays(self, slopes: Array) -> dict[str, Array]:
        wrapped = np.resize(slopes, slopes.size + kernels("elementwise").wrapped_slopes)
        if slopes.dtype.kind == "f":
            return {"slopes": aligned_copy(wrapped, np.float32)}
        if self.quants is None:
            raise ValueError(f"slopes have dtype {slopes.dtype}, so the epilogue needs quants")
        (x, slope, output), flip = self.quants, flip_of(slopes.dtype)
        reals = x.scale * slope.scale / output.scale, x.scale / output.scale, 0
        rule = kernels("elementwise").prelu_rule(
            flip,
            [quant.zero_point + flip for quant in (output, x, slope)],
            [Multiplier.saturating(real)._asdict() for real in reals],
        )
        return {
            "slopes": aligned_copy(wrapped),
            "rule": aligned_copy(np.frombuffer(rule, np.uint8)),
        }


NO_EPILOGUE = Epilogue()
