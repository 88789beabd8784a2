import pickle

import numpy as np
import pytest

import armcore as ac

SHAPE = (1, 32, 32, 3)


def kernels_of(**options):
    return {
        x.name: x.kernel for x in ac.builtin_model("mobilenet_v2", **options).plan(SHAPE).layers
    }


def of_kind(kernels, suffix):
    found = [kernel for name, kernel in kernels.items() if name.endswith(suffix)]
    assert len(found) > 10
    return found


def test_a_pattern_forces_the_layers_that_have_such_a_kernel():
    kernels = kernels_of(kernels={"*": "native"})
    assert all("native" in kernel for kernel in of_kind(kernels, ".depthwise"))
    assert not any("native" in kernel for kernel in of_kind(kernels, ".expand"))


def test_a_name_beats_a_pattern_and_a_later_pattern_an_earlier():
    forced = {"block1.conv1": "winograd", "*": "winograd", "block?.conv1": "gemm"}
    model = ac.builtin_model("resnet18", kernels=forced)
    for one in (model, pickle.loads(pickle.dumps(model))):
        kernels = {x.name: x.kernel for x in one.plan(SHAPE).layers}
        uses = ["winograd" in kernels[f"block{n}"] for n in ("1.conv1", "2.conv1", "2.conv2")]
        assert uses == [True, False, True]


def test_part_of_a_network_may_lack_the_kernel():
    model = ac.builtin_model("mobilenet_v2", kernels={"*": "native"})
    first = model.tensor_names()[1]
    assert model.run({"input": np.ones(SHAPE, np.float32)}, [first])[first].shape == (1, 16, 16, 32)


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        ({"*": "gemn"}, r"no layer that matches '\*' has a kernel like 'gemn', only .*gemm"),
        ({"*.depthwise": "winograd"}, "only .*native"),
        ({"blok*": "gemm"}, r"'blok\*', which matches no convolution"),
        ({"block[1]*": "gemm"}, "matches no"),
    ],
)
def test_a_pattern_without_effect_is_refused(kernels, message):
    with pytest.raises(ValueError, match=message):
        kernels_of(kernels=kernels)


def test_a_pattern_passes_over_a_transposed_convolution():
    helper = pytest.importorskip("onnx.helper")
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["y"], "down"),
        helper.make_node("ConvTranspose", ["y", "w"], ["z"], "up", strides=[2, 2]),
    ]
    x, z = (
        helper.make_tensor_value_info(*given) for given in [("x", 1, (1, 8, 9, 9)), ("z", 1, None)]
    )
    weights = helper.make_tensor("w", 1, (8, 8, 3, 3), [1.0] * 576)
    file = helper.make_model(helper.make_graph(nodes, "g", [x], [z], [weights]))
    kernels = {x.name: x.kernel for x in ac.load(file, kernels={"*": "winograd"}).plan().layers}
    assert "winograd" in kernels["down"] and "transposed" in kernels["up"]
