"""Winograd's matrices, derived from their interpolation points in exact arithmetic."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from armcore.runtime.tensor import Array

Matrix = list[list[Fraction]]

# Each is used with both signs, beside 0 and infinity. Points near 1/sqrt(2) and sqrt(2) halve the
# error of the usual 1 and 2; these two also make every entry of A and B exact in float32.
_POSITIVE_POINTS = {4: ("1",), 6: ("11/16", "23/16"), 8: ("1", "2", "1/2")}


class Matrices(NamedTuple):
    """outputs = at @ ((g @ taps) * (bt @ inputs))"""

    at: Matrix
    g: Matrix
    bt: Matrix


def _with_roots(roots: list[Fraction], length: int) -> list[Fraction]:
    """The monic polynomial's coefficients, lowest first."""
    coefficients = [Fraction(1)] + [Fraction(0)] * (length - 1)
    for root in roots:
        shifted = [Fraction(0), *coefficients[:-1]]
        coefficients = [up - root * own for up, own in zip(shifted, coefficients, strict=True)]
    return coefficients


@cache
def matrices(tile: int, kernel: int) -> Matrices:
    """F(tile, kernel): the transpose of polynomial multiplication by Lagrange interpolation."""
    size = tile + kernel - 1
    if size == 1:
        return Matrices(*([[Fraction(1)]],) * 3)
    points = [Fraction(0)] + [
        sign * Fraction(p) for p in _POSITIVE_POINTS[size] for sign in (1, -1)
    ]
    others = [[q for q in points if q != p] for p in points]
    at = [[p**j for p in points] + [Fraction(j == tile - 1)] for j in range(tile)]
    g = [
        [p**j / math.prod(p - q for q in rest) for j in range(kernel)]
        for p, rest in zip(points, others, strict=True)
    ] + [[Fraction(j == kernel - 1) for j in range(kernel)]]
    return Matrices(at, g, [_with_roots(roots, size) for roots in (*others, points)])


@cache
def weight_transform(tile: tuple[int, int], kernel: tuple[int, int]) -> Array:
    """(points, taps) in float64: G down the rows and across the columns, as one matrix."""
    down, across = (
        np.array(matrices(*axis).g, np.float64) for axis in zip(tile, kernel, strict=True)
    )
    return (down[:, None, :, None] * across[:, None]).reshape(len(down) * len(across), -1)
