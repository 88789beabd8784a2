"""The kinds of work that only the project races. Each process makes their data for itself."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armcore._bench.cases import Case, UnavailableError
from armcore._bench.network import Network

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = SHARED / "models"


@dataclass(frozen=True)
class BuiltinNetwork(Network):
    label: str

    format = "builtin"

    def input(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)

    def inputs(self) -> dict[str, np.ndarray]:
        return {"input": self.input()}

    def expected(self) -> np.ndarray:
        from armcore.graph.evaluate import reference_outputs

        return reference_outputs(self.load(), self.inputs())["logits"]


class RoundedNetwork(BuiltinNetwork):
    """For entrants in bfloat16. The answer is armcore's at its default precision."""

    def expected(self) -> np.ndarray:
        return self.load()(self.input())

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        return 0.05 * float(np.abs(expected).max())


@dataclass(frozen=True)
class NamedFile(Network):
    name: str

    @property
    def label(self) -> str:
        return Path(self.name).stem

    @property
    def format(self) -> str:
        return Path(self.name).suffix[1:]


class NetworkFile(NamedFile):
    """A published model, with a recorded input and first output in an .npz beside it."""

    def source(self) -> Path:
        return MODELS / self.name

    def inputs(self) -> dict[str, np.ndarray]:
        x = self._recorded("input")
        return {self.load().inputs[0].name: x}

    def expected(self) -> np.ndarray:
        return self._recorded("output")

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        if expected.dtype.kind != "f" and not exact:
            return 32  # other rounding rules drift by about 20 codes over MobileNetV2
        return super().tolerance(expected, exact=exact)

    def _recorded(self, key: str) -> np.ndarray:
        path = (MODELS / self.name).with_suffix(".npz")
        if not path.exists():
            raise UnavailableError(f"../shared/models/{path.name} is absent")
        with np.load(path) as arrays:
            return arrays[key][0]


@dataclass(frozen=True)
class Padding(Case):
    """An NHWC image padded on its rows and columns."""

    size: int
    channels: int
    width: int
    mode: str = "constant"
    dtype: str = "float32"

    @property
    def label(self) -> str:
        return f"{self.size}x{self.channels} {self.dtype} {self.mode} {self.width}"

    @property
    def pad_width(self) -> tuple[tuple[int, int], ...]:
        return ((0, 0), (self.width,) * 2, (self.width,) * 2, (0, 0))

    def input(self) -> np.ndarray:
        shape = (1, self.size, self.size, self.channels)
        return np.random.default_rng(0).integers(1, 128, shape, np.uint8).astype(self.dtype)

    def expected(self) -> np.ndarray:
        return np.pad(self.input(), self.pad_width, self.mode)

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        return 0


@dataclass(frozen=True)
class Stage(Case):
    """The offset contributions, bias and fixed-point output stage, from int32 to uint8."""

    rows: int
    columns: int
    per_channel: bool = False

    K, A_ZERO_POINT, B_ZERO_POINT, OFFSET = 64, 3, 5, 128

    @property
    def label(self) -> str:
        return f"{self.rows}x{self.columns} per {'channel' if self.per_channel else 'tensor'}"

    def arrays(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        stages = self.columns if self.per_channel else 1
        ranges = {
            "mm": (-(2**15), 2**15, (self.rows, self.columns)),
            "sum_col": (-1000, 1000, self.columns),
            "sum_row": (-1000, 1000, self.rows),
            "bias": (-1000, 1000, self.columns),
            "multipliers": (2**30, 2**31, stages),
            "shifts": (7, 10, stages),
        }
        return {name: rng.integers(*span, dtype=np.int32) for name, span in ranges.items()}

    def formula(self, mm, sum_col, sum_row, bias, multipliers, shifts) -> np.ndarray:
        """The stage in NumPy, with as few passes over the matrix as we could find."""
        constant = self.K * self.A_ZERO_POINT * self.B_ZERO_POINT
        sums = mm + (bias + constant - self.A_ZERO_POINT * sum_col)
        sums -= self.B_ZERO_POINT * sum_row[:, None]
        wide = sums * multipliers.astype(np.int64)
        wide += 2**30
        wide >>= 31
        high = wide.astype(np.int32)
        high += high >> 31  # so that ties go away from zero
        high += (1 << (shifts - 1)) + (self.OFFSET << shifts)
        high >>= shifts
        return np.clip(high, 0, 255, out=high).astype(np.uint8)

    def expected(self) -> np.ndarray:
        return self.formula(**self.arrays())
