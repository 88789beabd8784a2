"""However a Quantization is spelled, it is the same value."""

import pickle

import numpy as np
import pytest

import armcore as ac
from armcore import Quantization


@pytest.mark.parametrize("real", [0.1, 0.0, 1e-42, 1e-60, 3.4028234e38, 3.4028235e38])
def test_every_spelling_of_one_scale_is_equal(real):
    with np.errstate(under="ignore"):
        single = np.float32(real)
    scales = real, np.float64(real), single, [real], np.array(real), np.array([single])
    with np.errstate(all="raise"):
        made = [Quantization(s, z) for s in scales for z in (3, np.uint8(3), [3, 3], np.array(3))]
    assert len(set(made)) == 1
    assert {(type(q.scale), q.scale, type(q.zero_point)) for q in made} == {
        (float, float(single), int)
    }


def test_scales_are_compared_by_value():
    assert len({Quantization([0.0, 0.1]), Quantization(np.float32([0.1, -0.0])[::-1])}) == 1
    assert len({Quantization(0.0), Quantization(-0.0)}) == 1
    scales = 0.5, [0.5, 0.5], [0.5, 0.5, 0.5], [0.5, 0.25], [0.25, 0.5]
    assert len({Quantization(scale, zero) for scale in scales for zero in (0, 1)}) == 10


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1.0, 3.5e38])
def test_a_bad_scale_is_refused_in_every_spelling(bad):
    with np.errstate(over="ignore"):
        single = np.float32(bad)
    for scale in bad, single, [bad], [1.0, bad], np.float32([single, 1.0]):
        with pytest.raises(ValueError, match="finite and not negative"):
            Quantization(scale)


@pytest.mark.parametrize(("scale", "saved"), [(0.5, (0.5,)), ([0.5, 2], (0.5, 2.0))])
def test_a_pickle_holds_plain_numbers(scale, saved):
    quant = Quantization(scale, -3)
    assert quant.__reduce__() == (Quantization, (saved, -3))
    assert pickle.loads(pickle.dumps(quant)) == quant


@pytest.mark.parametrize("make", [ac.Conv2d, lambda w, b, **k: ac.conv2d(w[..., :1], w, b, **k)])
def test_the_overflow_warning_names_the_callers_line(make):
    quants = dict.fromkeys(("input_quant", "weight_quant", "output_quant"), Quantization(1.0))
    with pytest.warns(RuntimeWarning, match="can overflow") as caught:
        make(np.ones((1, 1, 1, 1), np.int8), np.int32([2**31 - 1]), **quants)
    assert [warning.filename for warning in caught] == [__file__]
