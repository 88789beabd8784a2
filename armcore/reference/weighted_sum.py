"""A sum of 8-bit tensors that rounds once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armcore.reference.quantized_layers import Array, saturate


def weighted_sum(
    terms: Sequence[tuple[Array, int, int]], shift: int, output_zero_point: int
) -> Array:
    """A term is codes, their zero point and their factor. Ties go upwards."""
    total = sum((codes.astype(np.int64) - zero) * factor for codes, zero, factor in terms)
    return saturate(np.floor(total / 2**shift + 0.5) + output_zero_point, terms[0][0].dtype)
