"""Quantisation parameters as values, and the fixed-point form of a ratio."""

import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armcore as ac
from armcore.quantization import quantized_multiplier
from tests.support.convolutions import KINDS, plain_layer


def test_a_quantization_is_an_immutable_value():
    scales = np.float32([0.5, 0.25])
    quant = ac.Quantization(scales)
    scales[0] = 9
    assert quant == ac.Quantization([0.5, 0.25], 0) == pickle.loads(pickle.dumps(quant))
    assert (
        len({quant, ac.Quantization((0.5, 0.25)), ac.Quantization(0.5), ac.Quantization(0.5, 1)})
        == 3
    )
    with pytest.raises(AttributeError):
        quant.zero_point = 1
    with pytest.raises(ValueError, match="read-only"):
        quant.scale[0] = 1


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (("0.5",), TypeError, "scale"),
        (([],), ValueError, "scale"),
        (([[0.5, 0.5]],), ValueError, "scale"),
        (([0.5, -0.5],), ValueError, "scale.*-0.5"),
        ((1e39,), ValueError, "scale"),
        ((0.5, 1.5), TypeError, "zero_point.*1.5"),
        (([0.5, 0.5], [0, 1]), ValueError, "zero_point"),
    ],
)
def test_bad_parameters_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        ac.Quantization(*arguments)


@given(st.floats(2.0**-32, 2.0**30))
def test_a_multiplier_is_the_nearest_with_31_bits(ratio):
    multiplier, shift = quantized_multiplier(ratio)
    assert 2**30 <= multiplier < 2**31
    assert abs(Fraction(ratio) * Fraction(2) ** (31 + shift) - multiplier) <= Fraction(1, 2)


def test_a_multiplier_that_rounds_up_carries_into_the_shift():
    assert quantized_multiplier(1 - 2.0**-40) == quantized_multiplier(1) == (2**30, -1)


@pytest.mark.parametrize("ratio", [-1e-9, np.nan, np.inf])
def test_an_unusable_ratio_is_refused(ratio):
    with pytest.raises(ValueError, match="ratio"):
        quantized_multiplier(ratio)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_overflow_warning_allows_for_the_widest_input(kind, dtype):
    x, weights = np.full((1, 1, 1, 1), np.iinfo(dtype).max, dtype), np.full((1, 1, 1), 100, np.int8)
    layer = plain_layer(kind, x, weights, np.int32([2**31 - 100 * x.item()]))
    with pytest.warns(RuntimeWarning, match="overflow"):
        layer.operator()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        layer.but(bias=np.int32([2**31 - 100 * 256])).operator()
