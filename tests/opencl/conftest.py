"""These tests skip without OpenCL, unless ARMCORE_REQUIRE_OPENCL=1 makes that a failure."""

import os

import pytest

from armcore.opencl import _device


@pytest.fixture(scope="session", autouse=True)
def queue():
    """The default queue; PYOPENCL_CTX picks its device."""
    try:
        return _device.choose_queue(None, {})
    except (ImportError, RuntimeError) as error:
        if os.environ.get("ARMCORE_REQUIRE_OPENCL") == "1":
            raise
        pytest.skip(str(error))


@pytest.fixture
def cl():
    return _device.pyopencl()


@pytest.fixture
def to_device(cl, queue):
    """Move a call's arrays to the device."""

    def move(call, queue=queue):
        return {
            name: cl.array.to_device(queue, value) if hasattr(value, "strides") else value
            for name, value in call.items()
        }

    return move
