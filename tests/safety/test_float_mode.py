"""The caller's floating-point mode is used, and never changed."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest

import armcore as ac
from armcore.scheduler import Hints, Window, run
from tests.safety import jobs
from tests.support.arrays import assert_same_bits
from tests.support.processes import run_python

_C = ctypes.CDLL(None)
_FE_UPWARD = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}.get(platform.machine())


@contextmanager
def rounding_upward():
    if _FE_UPWARD is None:
        pytest.skip("FE_UPWARD is not known for this architecture")
    previous = _C.fegetround()
    assert _C.fesetround(_FE_UPWARD) == 0
    try:
        yield
    finally:
        _C.fesetround(previous)


def rounds_upward():
    return bool(np.float32(1) + np.float32(1e-10) > 1)


def test_importing_and_calling_leave_denormals_alive():
    code = """
        import numpy as np

        def doubled_denormal():
            return (np.array([3], np.int32).view(np.float32) * np.float32(2)).view(np.int32)[0]

        from tests.safety import jobs
        print(doubled_denormal())
        jobs.fingerprints(2)
        print(doubled_denormal())
    """
    assert run_python(code).split() == ["6", "6"]


@pytest.mark.parametrize("threads", [1, 3])
def test_denormal_weights_are_not_flushed(threads):
    weights, x = np.full((3, 3, 8, 8), 1e-40, np.float32), np.ones((1, 12, 12, 8), np.float32)
    bits = weights.view(np.int32).flat[0]
    with ac.num_threads(threads):
        depthwise = ac.DepthwiseConv2d(weights[:, :, 0])(x, mws=1)
        dense = ac.Conv2d(weights, kernel="gemm")(x, mws=1)
    assert (depthwise.view(np.int32) == 9 * bits).all()
    assert (dense.view(np.int32) == 72 * bits).all()


@pytest.mark.parametrize("name", ["depthwise", "gemm", "winograd", "model"])
def test_workers_round_as_the_caller_does(name):
    call, x = jobs.make(name), jobs.image(name)
    with ac.num_threads(4):
        nearest = call(x)  # The workers now exist, so they do not inherit the mode below.
        with rounding_upward():
            threaded = call(x)
            with ac.num_threads(1):
                serial = call(x)
            assert rounds_upward()
        assert_same_bits(call(x), nearest)
    assert_same_bits(threaded, serial)
    assert (serial != nearest).any()


def test_a_python_function_sees_the_callers_mode_on_every_thread():
    def modes():
        seen = []
        run(lambda *_: seen.append(rounds_upward()), Window([(0, 4, 1)]), Hints(0))
        return seen

    with ac.num_threads(4):
        assert modes() == [False] * 4
        with rounding_upward():
            assert modes() == [True] * 4
        assert modes() == [False] * 4
