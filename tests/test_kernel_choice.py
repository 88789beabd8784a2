"""The table of kernels, and what `plan` promises."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import armcore as ac
from armcore.ops.conv import choice
from armcore.scheduler import Hints, split
from tests.support import assert_close
from tests.support.convolutions import KINDS, TYPES, random_layer

ISA = ac.cpu_info().isa
SHAPE = (1, 28, 28, 32)


@pytest.fixture(params=KINDS)
def layer(request, rng):
    return random_layer(rng, request.param, "f32", SHAPE, 3, 32 if request.param == "conv" else 1)


def names(layer):
    return [kernel.name for kernel in layer.operator().kernels(layer.x.shape, layer.x.dtype)]


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize(("multiplier", "dilation"), [(1, 1), (1, 2), (3, 1)])
def test_depthwise_has_a_tiled_and_a_native_kernel(rng, multiplier, dilation, size, stride, types):
    geometry = {"stride": stride, "dilation": dilation}
    found = names(random_layer(rng, "depthwise", types, SHAPE, size, multiplier, **geometry))
    assert any("native" in name for name in found)
    assert any(f"{size}x{size}_s{stride}" in name for name in found)
    assert all(name.startswith(f"{ISA}_") for name in found)


@pytest.mark.parametrize("types", ["f32", "s8_per_channel"])
@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_layers_beyond_the_cache_take_a_tile(rng, stride, types):
    layer = random_layer(rng, "depthwise", types, (1, 3, 3, 96), stride=stride)
    for side in (56, 224, 896):
        assert "3x3" in layer.operator().plan((1, side, side, 96), layer.x.dtype).kernel


@pytest.mark.parametrize("types", TYPES)
def test_every_convolution_has_a_gemm_kernel(rng, types):
    layer = random_layer(rng, "conv", types, SHAPE, (2, 7), stride=(3, 2), dilation=2, groups=4)
    assert all(name.startswith(f"{ISA}_") for name in names(layer))
    assert any("gemm" in name for name in names(layer))


def test_the_default_has_the_lowest_estimate_and_is_what_runs(layer):
    op = layer.operator()
    kernels = op.kernels(SHAPE)
    (default,) = (kernel for kernel in kernels if kernel.is_default)
    assert default.estimate == min(kernel.estimate for kernel in kernels) > 0
    assert len({kernel.name for kernel in kernels}) == len(kernels) > 1
    with ac.profile() as profile:
        op(layer.x)
    assert op.plan(SHAPE).kernel == default.name
    assert default.name in str(profile)


def test_filters_choose_among_the_same_list(layer):
    kernels = layer.operator().kernels(SHAPE)
    for kernel in kernels:
        op = layer.operator(kernel=kernel.name)
        assert op.plan(SHAPE).kernel == kernel.name
        assert [(k.name, k.is_default) for k in op.kernels(SHAPE)] == [
            (k.name, k.name == kernel.name) for k in kernels
        ]
        cheapest = min((k for k in kernels if k.method == kernel.method), key=lambda k: k.estimate)
        assert layer.operator(method=kernel.method).plan(SHAPE).kernel == cheapest.name
    family = "gemm" if layer.kind == "conv" else "native"
    assert family in layer.operator(kernel=family).plan(SHAPE).kernel


@pytest.mark.parametrize("keywords", [{"kernel": "sve"}, {"kernel": "F32"}, {"method": "fft"}])
def test_a_filter_that_matches_nothing_lists_the_compatible_kernels(layer, keywords):
    with pytest.raises(ValueError, match=next(iter(keywords.values()))) as caught:
        layer.operator(**keywords)(layer.x)
    assert all(name in str(caught.value) for name in names(layer))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_is_as_strict_about_its_filter_as_the_original(layer, clone):
    with pytest.raises(ValueError, match="sve"):
        clone(layer.operator(kernel="sve"))(layer.x)


def test_a_pickle_keeps_its_filter(layer):
    for name, op in layer.operators().items():
        assert pickle.loads(pickle.dumps(op)).plan(SHAPE).kernel == name


def test_a_pickle_whose_filter_no_longer_matches_warns_and_takes_the_default(layer):
    name = names(layer)[0]
    data = pickle.dumps(layer.operator(kernel=name)).replace(name.encode(), name.upper().encode())
    with pytest.warns(match=name.upper()):
        op = pickle.loads(data)
        assert op.plan(SHAPE).kernel == layer.operator().plan(SHAPE).kernel
    assert_close(op(layer.x), layer.expected, 2e-5)


@pytest.mark.parametrize("shape", [SHAPE, (1, 7, 7, 32), (4, 112, 112, 32)])
def test_the_choice_never_depends_on_the_thread_count(layer, shape):
    choices = set()
    for threads in (1, 2, 3, 64):
        with ac.num_threads(threads):
            choices.add(layer.operator().plan(shape).kernel)
    assert len(choices) == 1


def test_a_plan_is_the_schedulers_own_split(layer):
    op, shape = layer.operator(), (1, 200, 200, 32)
    with ac.num_threads(4):
        own, forced = op.plan(shape), op.plan(shape, hints=Hints(1, "dynamic", 3), mws=1)
    assert own.output_shape == (1, 198, 198, 32)
    assert own.sub_windows == split(own.window, 4, own.hints, own.mws)
    assert len(own.sub_windows) >= 4
    assert forced.sub_windows == split(own.window, 4, Hints(1, "dynamic", 3))


def test_a_small_layer_stays_serial(rng):
    for kind in KINDS:
        layer = random_layer(rng, kind, "f32", (1, 6, 6, 4))
        with ac.num_threads(8):
            assert len(layer.operator().plan(layer.x.shape).sub_windows) == 1


@pytest.mark.parametrize("types", ["f32", "f16", "u8", "s8_per_channel"])
@pytest.mark.parametrize(("width", "dilation"), [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_working_space_does_not_grow_with_the_image(rng, kind, width, dilation, types):
    layer = random_layer(rng, kind, types, SHAPE, 3, width, dilation=dilation, padding=1)
    for name, op in layer.operators().items():
        shapes = [(1, 1000, 1000, 32), (1, 100_000, 1000, 32), (50, 1000, 1000, 32)]
        if "winograd" in name:
            shapes.append((1, 1000, 100_000, 32))
        sizes = {op.plan(shape, layer.x.dtype).working_size for shape in shapes}
        assert len(sizes) == 1 and max(sizes) < 8 << 20, (name, sizes)


def test_plan_takes_the_weights_type_by_default(rng):
    layer = random_layer(rng, "depthwise", "f16", SHAPE)
    assert layer.operator().plan(SHAPE) == layer.operator().plan(SHAPE, np.float16)


@pytest.mark.parametrize(
    ("kernel", "heir"),
    [
        ("avx2_f32_winograd_4x4_3x3", "avx512bw_f32_winograd_4x4_3x3"),
        ("avx2_f32_gemm_6x16", "avx512bw_f32_gemm_6x64"),
        ("4x24", "avx512bw_f32_gemm_6x64"),
        ("avx2_u8_gemm_6x16", None),
        ("gemm_5x16", None),
    ],
)
def test_a_cpu_that_ran_avx2_still_takes_its_kernels_names(monkeypatch, kernel, heir):
    monkeypatch.setattr(choice, "ISA", "avx512bw")
    rows = {
        f"avx512bw_f32_{name}": SimpleNamespace(method=name.split("_")[0])
        for name in ("gemm_6x64", "winograd_2x2_3x3", "winograd_4x4_3x3")
    }
    if heir:
        assert list(choice.filtered(rows, kernel, None, False)) == [heir]
    else:
        with pytest.raises(ValueError, match="no compatible kernel"):
            choice.filtered(rows, kernel, None, False)
