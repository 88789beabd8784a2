"""What operators say of themselves: repr, help(), and hints in errors."""

import inspect
import re
from functools import partial

import numpy as np
import pytest

import armcore as ac
from armcore.winograd import Winograd
from tests.safety.jobs import values

OPERATORS = [getattr(ac, name) for name, place in ac._DEFERRED.items() if place[:4] == "ops."]
METHODS = [ac.Conv2d.__call__, ac.Conv2d.plan, ac.Conv2d.kernels]


@pytest.mark.parametrize("subject", [*OPERATORS, *METHODS, ac.Quantization, Winograd])
def test_help_explains_every_parameter(subject):
    signature = inspect.signature(subject.__init__ if inspect.isclass(subject) else subject)
    names, text = [name for name in signature.parameters if name != "self"], subject.__doc__
    if "Parameters\n---" in text:
        assert re.findall(r"^(\w+)\n    \S", text, re.M) == names
    else:
        assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    ("function", "cls"),
    [
        (ac.conv2d, ac.Conv2d),
        (ac.depthwise_conv2d, ac.DepthwiseConv2d),
        (ac.conv_transpose2d, ac.ConvTranspose2d),
    ],
)
def test_one_call_takes_the_keywords_of_the_constructor_and_the_call(function, cls):
    both = inspect.signature(cls.__init__).parameters | inspect.signature(cls.__call__).parameters
    expected = {name: (x.default, x.annotation) for name, x in both.items()}
    del expected["self"], expected["window"]
    given = inspect.signature(function).parameters
    assert {name: (x.default, x.annotation) for name, x in given.items()} == expected


def test_reprs():
    class Blur(ac.DepthwiseConv2d):
        def __init__(self, size, **keywords):
            super().__init__(np.ones((size, size, 1), np.float32), **keywords)

    quant = ac.Quantization(0.5, 3)
    quants = {"input_quant": quant, "weight_quant": ac.Quantization([1, 2]), "output_quant": quant}
    for subject, text in [
        (
            ac.Conv2d(values((3, 3, 4, 8)), values(8), stride=1, padding="same"),
            "Conv2d(weights=<float32 (3, 3, 4, 8)>, bias=<float32 (8,)>, padding='same')",
        ),
        (
            ac.Linear(values((4, 2), np.int8), **quants),
            "Linear(weights=<int8 (4, 2)>, input_quant=Quantization(0.5, 3), "
            "weight_quant=Quantization(<float32 (2,)>, 0), output_quant=Quantization(0.5, 3))",
        ),
        (ac.Pad(np.array([1, 2]), "edge"), "Pad(pad_width=[1, 2], mode='edge')"),
        (Blur(3, stride=2), "Blur(size=3, stride=2)"),
        (
            Winograd((1, 6, 6, 4), (3, 3, 4, 2), padding="valid"),
            "Winograd((1, 6, 6, 4), (3, 3, 4, 2), padding='valid', tile=(2, 2))",
        ),
    ]:
        assert repr(subject) == text


NHWC, NCHW = (1, 10, 11, 4), (1, 4, 10, 11)


@pytest.mark.parametrize(
    ("cls", "weights", "layout", "x", "hint"),
    [
        (ac.Conv2d, (8, 4, 3, 3), "NHWC", NCHW, 'would fit layout="NCHW"'),
        (ac.Conv2d, (3, 3, 4, 8), "NCHW", NHWC, 'would fit layout="NHWC"'),
        (ac.Conv2d, (3, 3, 4, 8), "NHWC", NCHW, "x looks like NCHW"),
        (ac.Conv2d, (8, 4, 3, 3), "NCHW", NHWC, "x looks like NHWC"),
        (ac.Conv2d, (8, 4, 3, 3), "NHWC", NHWC, 'weights look like those of layout="NCHW"'),
        (ac.DepthwiseConv2d, (4, 1, 3, 3), "NHWC", NCHW, 'layout="NCHW"'),
        (ac.DepthwiseConv2d, (3, 3, 4), "NHWC", NCHW, "x looks like NCHW"),
        (ac.ConvTranspose2d, (4, 8, 3, 3), "NHWC", NCHW, 'would fit layout="NCHW"'),
        (ac.Linear, (8, 4), "NHWC", NHWC, 'would fit layout="NCHW"'),
        (ac.Conv2d, (3, 3, 3, 8), "NHWC", (1, 3, 10, 11), "x looks like NCHW"),
        (ac.Conv2d, (8, 3, 3, 3), "NHWC", (1, 3, 10, 11), 'would fit layout="NCHW"'),
        (ac.Conv2d, (3, 3, 5, 8), "NHWC", NHWC, r"groups is 1\)$"),
        (ac.Conv2d, (11, 4, 4, 8), "NHWC", NHWC, "padded input's 10$"),
    ],
)
def test_a_mismatch_says_what_the_other_layout_explains(cls, weights, layout, x, hint):
    with pytest.raises(ValueError, match=hint):
        cls(values(weights), layout=layout)(values(x))


@pytest.mark.parametrize(
    ("cls", "weights"),
    [(ac.Conv2d, (8, 4, 3, 3)), (ac.ConvTranspose2d, (4, 8, 3, 3)), (ac.Linear, (8, 4))],
)
def test_a_bias_or_scales_give_away_pytorchs_weights(cls, weights):
    quants = dict.fromkeys(("input_quant", "output_quant"), ac.Quantization(1))
    with pytest.raises(ValueError, match=r'bias has shape.*layout="NCHW"'):
        cls(values(weights), values(8))
    with pytest.raises(ValueError, match=r'8 scales.*layout="NCHW"'):
        cls(values(weights, np.int8), weight_quant=ac.Quantization(np.ones(8)), **quants)
    with pytest.raises(ValueError, match=r"per output channel$"):
        cls(values(weights), values(7))


def test_a_depth_multiplier_gives_away_planar_input():
    with pytest.raises(ValueError, match=r"depth_multiplier is 1.*x looks like NCHW"):
        ac.depthwise_conv2d(values((1, 8, 4, 4)), values((3, 3, 8)), depth_multiplier=1)


@pytest.mark.parametrize("convert", [partial(ac.quantize, dtype=np.int8), ac.dequantize])
def test_scales_that_fit_another_axis_say_so(convert):
    x = values((4, 1, 3, 3), np.int8 if convert is ac.dequantize else np.float32)
    with pytest.raises(ValueError, match=r"axis 3 of shape \(4, 1, 3, 3\). They would fit axis=0"):
        convert(x, ac.Quantization([1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("cls", "layers"),
    [
        (ac.DepthwiseConv2d, [((3, 3, 8), {})]),
        (ac.Conv2d, [((3, 3, 8 // n, 2 * n * (1 + n // 2)), {"groups": n}) for n in (1, 2, 8)]),
    ],
)
def test_help_lists_the_methods_that_exist(cls, layers):
    ops = [cls(values(weights), **keywords) for weights, keywords in layers]
    methods = {kernel.method for op in ops for kernel in op.kernels((1, 9, 9, 8))}
    (text,) = re.findall(r"^method\n((?:    .*\n)+)", cls.__doc__, re.M)
    assert set(re.findall(r'"(\w+)"', text)) == methods


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x, **wrong: ac.max_pool2d(x, 2, **wrong), "layout"),
        (lambda x, **wrong: ac.resize(x, 2, **wrong), "mode"),
        (lambda x, **wrong: ac.matmul(x, x, **wrong), "precision"),
        (lambda x, **wrong: ac.attention(x, x, x, **wrong), "precision"),
        (lambda x, **wrong: ac.activate(x.view(np.int8), "relu", **wrong), "input_quant"),
    ],
)
def test_an_unhashable_option_is_refused_by_name(call, name):
    with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
        call(values((1, 4, 4, 4)), **{name: [1, 0]})


def test_a_model_says_so_too():
    model = ac.builtin_model("resnet18")
    with pytest.raises(ValueError, match=r"looks like NCHW.*transpose\(0, 2, 3, 1\)"):
        model(values((1, 3, 32, 32)))
    with pytest.raises(ValueError, match=r"3\)$"):
        model(values((1, 32, 32, 4)))
