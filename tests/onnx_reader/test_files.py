"""The forms that a sound file takes."""

import os
import pickle
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

import armcore as ac
from tests.onnx_reader.sketch import Sketch, assert_outputs, is_copy, kernels, small_cnn


@pytest.mark.parametrize("opset", [13, 18, 21])
@pytest.mark.parametrize("optimize", [True, False])
def test_every_tensor_by_name(opset, optimize):
    s = small_cnn(opset)
    if opset >= 18:
        split = next(node for node in s.graph.node if node.op_type == "Split")
        split.attribute.append(helper.make_attribute("num_outputs", 2))
    model = s.check(optimize=optimize)
    expected = s.expected(extra=[name for node in s.graph.node[:-1] for name in node.output])
    assert_outputs(model.run(s.feeds, list(expected)), expected)


def test_padding_normalisation_and_activation_are_folded():
    assert {"pad", "norm", "relu"} & set(kernels(small_cnn().load())) == set()
    assert {"pad", "norm", "relu"} <= set(kernels(small_cnn().load(optimize=False)))


@pytest.mark.parametrize("declared", [("batch", 3, "height", "width"), (None, 3, -1, -1)])
def test_dynamic_batch_and_image_size(declared):
    s = small_cnn(declared=declared)
    model = s.load()
    assert (model.inputs[0].shape, model.inputs[0].default_shape) == ((None, 3, None, None), None)
    for shape in ((1, 3, 8, 8), (3, 3, 4, 10), (1, 3, 8, 8)):
        feeds = {"x0": s.random(*shape)}
        assert_outputs(model.run(feeds), s.expected(feeds))
    assert model(s.random(0, 3, 8, 8)).shape == (0, 5)


def test_an_open_batch_defaults_to_one():
    model = small_cnn(declared=("batch", 3, 8, 8)).load()
    assert model.inputs[0].default_shape == (1, 3, 8, 8)
    assert model.outputs[0].default_shape == (1, 5)


def test_weights_listed_as_inputs():
    s = small_cnn()
    expected = s.expected()
    for x in s.graph.initializer:
        s.graph.input.insert(0, helper.make_tensor_value_info(x.name, x.data_type, x.dims))
    model = s.load()
    assert [spec.name for spec in model.inputs] == ["x0"]
    assert_outputs(model.run(s.feeds), expected)


def test_nodes_in_any_order():
    s = small_cnn()
    expected = s.expected()
    s.graph.node.reverse()
    assert_outputs(s.load().run(s.feeds), expected)


def test_weights_in_typed_fields():
    s = small_cnn()
    for x in s.graph.initializer:
        values = onnx.numpy_helper.to_array(x).ravel().tolist()
        x.CopyFrom(helper.make_tensor(x.name, x.data_type, x.dims, values))
    s.check()


def test_layers_without_a_name_of_their_own():
    s = Sketch()
    s.finish(s("Exp", s("Tanh", s("Sigmoid", s.input(4)))))
    for node, name in zip(s.graph.node, ["", "twice", "twice"], strict=True):
        node.name = name
    assert list(kernels(s.load())) == ["Sigmoid0:0", "twice", "twice#2"]


def test_outputs_that_no_node_computes():
    s = Sketch()
    x = s.input(2, 3)
    s.finish(x, s("Identity", x), s.weight(s.random(4))).check()


@pytest.mark.parametrize("one_file", [True, False])
def test_external_weights_load_and_travel_in_a_pickle(tmp_path, one_file):
    s, folder = small_cnn(), tmp_path / "model"
    expected = s.expected()
    (folder / "weights").mkdir(parents=True)
    options = {"location": "weights/all.bin", "all_tensors_to_one_file": one_file}
    onnx.save(s.model, folder / "m.onnx", save_as_external_data=True, size_threshold=0, **options)
    assert not any(x.raw_data for x in s.graph.initializer)
    (tmp_path / "link").symlink_to(folder)
    model = ac.load(tmp_path / "link" / "m.onnx")
    shutil.rmtree(folder)
    for copy in (model, pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))):
        assert_outputs(copy.run(s.feeds), expected)


def test_tensor_names_need_no_shape():
    s = small_cnn(declared=["batch", 3, "height", "width"])
    pool = next(node for node in s.graph.node if node.name == "pool")
    pool.output.append("unread indices")
    model = s.load()
    names = set(model.run(s.feeds, model.tensor_names()))
    assert names >= {"x0", "w0", *(node.output[0] for node in s.graph.node)}


def hub_cache(cache, subfolder="", shared=()):
    """Files are links to blobs, and the `shared` ones link on into a store for the whole cache."""
    repository, s = cache / "models--maker--net", small_cnn()
    folder, expected = repository / "snapshots" / "0a1b" / subfolder, s.expected()
    for made in (folder, repository / "blobs", cache / "blobs" / "ff"):
        made.mkdir(parents=True)
    onnx.save(
        s.model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    for number, name in enumerate(["m.onnx", "m.data"]):
        blob = (folder / name).rename(repository / "blobs" / str(number))
        (folder / name).symlink_to(os.path.relpath(blob, folder))
        if name in shared:
            blob.symlink_to(blob.rename(cache / "blobs" / "ff" / str(number)))
    return folder / "m.onnx", s.feeds, expected


@pytest.mark.parametrize("subfolder", ["", "onnx"])
@pytest.mark.parametrize("shared", [[], ["m.data"], ["m.onnx", "m.data"]])
def test_external_weights_in_a_hub_cache(tmp_path, subfolder, shared):
    path, feeds, expected = hub_cache(tmp_path, subfolder, shared)
    assert_outputs(ac.load(path).run(feeds), expected)


def test_a_link_that_leaves_a_hub_cache_is_refused(tmp_path):
    path, *_ = hub_cache(tmp_path)
    moved = tmp_path / "models--maker--net/blobs/1"
    moved.symlink_to(moved.rename(tmp_path / "private"))
    with pytest.raises(ValueError, match="outside the model's folder"):
        ac.load(path)


def test_kernel_override_by_node_name():
    model = small_cnn().check(kernels={"depthwise": "native"})
    assert "native" in kernels(model)["depthwise"]


def test_nchw_is_converted_only_at_the_edges():
    s = Sketch()
    x = s("Conv", s.input(1, 4, 8, 8), s.random(4, 4, 3, 3), pads=[1] * 4)
    gate = s("Sigmoid", s("Conv", s("GlobalAveragePool", x), s.random(4, 4, 1, 1)))
    x = s("PRelu", s("Mul", x, gate), s.random(4, 1, 1))
    x = s(
        "Resize", s("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), "", np.float32([1, 1, 2, 2])
    )
    model = s.finish(s("Softmax", s("Conv", x, s.random(3, 4, 1, 1)), axis=1)).check()
    copies = [is_copy(layer) for layer in model.plan().layers]
    assert copies == [True, *[False] * (len(copies) - 2), True]
