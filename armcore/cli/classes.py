"""A classifier's best classes, and their labels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


def read_labels(path: Path) -> list[str]:
    """One label a line. The line's position is the class, so only blank lines at the end go."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if not text.strip():
        raise ValueError(f"{path} is empty; expected one label a line")
    return [line.strip() for line in text.rstrip().split("\n")]


def class_count(shape: Sequence[int]) -> int | None:
    """How many classes an output of this shape scores, if it is one vector per sample."""
    sizes = [size for size in shape[1:] or shape if size != 1]
    return sizes[0] if len(sizes) == 1 and sizes[0] else None


def best_classes(scores: np.ndarray, top: int, labels: list[str] | None) -> list[dict[str, Any]]:
    """The `top` classes of each row of `scores`."""
    return [
        {
            "sample": sample,
            "class": index,
            "score": json_number(row[index]),
            "label": labels[index] if labels else None,
        }
        for sample, row in enumerate(scores)
        for index in np.argsort(-row.astype(np.float64), kind="stable")[:top].tolist()
    ]


def json_number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
