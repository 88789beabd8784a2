"""Which device is used, and the errors when none will do."""

from types import SimpleNamespace

import numpy as np
import pytest

from armcore import opencl
from armcore.opencl import _device
from armcore.ops.output_stage import OutputStage
from tests.support import run_python

A, B = np.ones((2, 3), np.uint8), np.ones((3, 2), np.uint8)


def error_of_a_product(setup, **environment):
    code = f"""
        {setup}
        import numpy, armcore.opencl
        try:
            armcore.opencl.gemmlowp(*numpy.ones((2, 1), "u1"))
        except Exception as error:
            print(repr(error))
    """
    return run_python(code, **environment)


def test_without_pyopencl_the_error_names_the_extra():
    error = error_of_a_product("import sys; sys.modules['pyopencl'] = None")
    assert error.startswith("ImportError")
    assert "[opencl]" in error


def test_without_a_platform_the_error_names_a_driver(tmp_path):
    error = error_of_a_product("pass", OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert error.startswith('RuntimeError("no OpenCL platform')
    assert "pocl-opencl-icd" in error


def test_a_gpu_is_the_default_else_the_first_device(cl, monkeypatch):
    types = cl.device_type
    cpu, accelerator, gpu = (
        SimpleNamespace(type=t) for t in (types.CPU, types.ACCELERATOR, types.GPU)
    )
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(
        _device, "_find_devices", lambda: {"0:0": cpu, "0:1": accelerator, "1:0": gpu}
    )
    assert _device._default_device() is gpu
    monkeypatch.setattr(_device, "_find_devices", lambda: {"0:0": cpu, "0:1": accelerator})
    assert _device._default_device() is cpu


def test_each_listed_selector_picks_its_device(monkeypatch, queue):
    listed = opencl.devices()
    assert [device.name for device in listed if device.is_default] == [queue.device.name.strip()]
    for device in listed:
        monkeypatch.setenv("PYOPENCL_CTX", device.selector)
        assert _device.choose_queue(None, {}).device == _device._find_devices()[device.selector]


def test_a_selector_that_matches_nothing_lists_the_choices(monkeypatch, queue):
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(RuntimeError, match=r"PYOPENCL_CTX is 'no such platform'.*'0:0'"):
        opencl.gemmlowp(A, B)
    assert not any(device.is_default for device in opencl.devices())
    assert opencl.gemmlowp(A, B, queue=queue).tolist() == [[3, 3], [3, 3]]


def test_a_queue_of_the_wrong_type_is_refused(queue):
    with pytest.raises(TypeError, match="queue is a Context"):
        opencl.gemmlowp(A, B, queue=queue.context)


def test_an_input_too_large_for_the_device_says_what_to_do(queue):
    mm = np.broadcast_to(np.int32(0), (queue.device.max_mem_alloc_size // 4096 + 1, 1024))
    with pytest.raises(MemoryError, match=r"mm needs [\d,]+ bytes.*split the work"):
        opencl.offset_contribution_output_stage(mm, OutputStage(1), k=1)


def test_a_result_too_large_for_the_device_says_what_to_do():
    column = np.ones((2**20, 1), np.uint8)
    with pytest.raises(MemoryError, match=r"the result needs 4,398,046,511,104 bytes.*split"):
        opencl.gemmlowp(column, column.T)
