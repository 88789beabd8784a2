import numpy as np
import pytest

import armcore as ac
from armcore import opencl
from armcore.opencl import _gemm
from tests.kernels.test_gemmlowp import TestRefusals, TestResults  # noqa: F401
from tests.support import assert_same_bits
from tests.support.lowp import random_gemm_call, random_stage


def pytest_generate_tests(metafunc):
    """Where the device has tensor cores, test the portable kernel as well."""
    try:
        best = _gemm._choose_method(opencl._device.choose_queue(None, {}).device)
    except (ImportError, RuntimeError):
        best = _gemm._TILED
    methods = list(dict.fromkeys([_gemm._TILED, best]))
    metafunc.parametrize("backend", methods, indirect=True, ids=lambda method: method.name)


@pytest.fixture
def backend(request, monkeypatch):
    monkeypatch.setattr(_gemm, "_choose_method", lambda device: request.param)
    return opencl


def test_every_leftover_of_rows_depth_and_columns_equals_the_cpu(backend):
    rng = np.random.default_rng(1)
    for columns in range(1, 70):
        rows, depth = 70 - columns, 3 * columns
        call = random_gemm_call(rng, (rows, depth), (depth, columns))
        call["stage"] = random_stage(rng, channels=columns)
        assert_same_bits(backend.gemmlowp(**call), ac.gemmlowp(**call))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((300, 520), (520, 400)), ((66_000, 1, 3), (66_000, 3, 2))]
)
def test_many_work_groups_equal_the_cpu(backend, a_shape, b_shape):
    call = random_gemm_call(np.random.default_rng(2), a_shape, b_shape)
    assert_same_bits(backend.gemmlowp(**call), ac.gemmlowp(**call))
