import numpy as np
import pytest

import armcore as ac
from armcore import opencl
from armcore.opencl import _output_stage
from tests.kernels.test_output_stage import TestRefusals, TestResults  # noqa: F401
from tests.support import assert_same_bits
from tests.support.lowp import KINDS, random_stage, random_stage_call


@pytest.fixture
def backend():
    return opencl


@pytest.mark.parametrize(
    ("width", "leftover"), [(width, n) for width in (4, 8, 16) for n in range(width)]
)
def test_every_leftover_of_every_vector_width_equals_the_cpu(
    monkeypatch, to_device, width, leftover
):
    # Whatever the device, run the kernel as other devices would have it.
    monkeypatch.setattr(_output_stage, "_vector_width", lambda device, columns: width)
    monkeypatch.setattr(_output_stage, "is_gpu", lambda device: width == 4)
    rng = np.random.default_rng([width, leftover])
    for columns in (leftover or width, 3 * width + leftover):
        channels = columns if leftover % 4 > 1 else 1
        dtype = (np.uint8, np.int8)[leftover % 2]
        stage = random_stage(rng, KINDS[leftover % 3], channels, dtype, bounded=leftover % 5 == 0)
        call = random_stage_call(rng, (3, 45, columns), stage)
        call["sum_col"] = rng.integers(-999, 999, (3, columns), np.int32)
        expected = np.full((5, 45, columns), 77, dtype)
        resident = to_device(call | {"out": expected.ravel()})
        canvas, region = resident.pop("out"), slice(16, 16 + 3 * 45 * columns)
        out = canvas[region].reshape(3, 45, columns)
        opencl.offset_contribution_output_stage(**resident, out=out)
        expected.ravel()[region] = ac.offset_contribution_output_stage(**call).ravel()
        assert_same_bits(canvas.get(), expected.ravel())


@pytest.mark.parametrize("shape", [(70_000, 2, 4), (600_000, 4), (1, 300_000)])
def test_more_work_groups_than_a_gpu_grid_has_along_an_axis(shape):
    rng = np.random.default_rng(1)
    call = random_stage_call(rng, shape, random_stage(rng))
    call["sum_col"] = rng.integers(-999, 999, (*shape[:-2], shape[-1]), np.int32)
    expected = ac.offset_contribution_output_stage(**call)
    assert_same_bits(opencl.offset_contribution_output_stage(**call), expected)
