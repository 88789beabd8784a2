"""What operators say of themselves: repr, help(), and hints in errors."""

import inspect
import re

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
        (ac.Conv2d, (3, 3, 5, 8), "NHWC", NHWC, r"groups is 1\)$"),
        (ac.Conv2d, (11, 4, 4, 8), "NHWC", NHWC, "padded input's 10$"),
    ],
)
def test_a_mismatch_says_what_the_other_layout_explains(cls, weights, layout, x, hint):
    with pytest.raises(ValueError, match=hint):
        cls(values(weights), layout=layout)(values(x))


def test_a_model_says_so_too():
    model = ac.builtin_model("resnet18")
    with pytest.raises(ValueError, match=r"looks like NCHW.*transpose\(0, 2, 3, 1\)"):
        model(values((1, 3, 32, 32)))
    with pytest.raises(ValueError, match=r"3\)$"):
        model(values((1, 32, 32, 4)))
