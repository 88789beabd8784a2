import json

import numpy as np
import pytest

from armcore import opencl
from armcore._files import write_whole
from armcore.opencl import _programs, _tuner
from armcore.reference import lowp as reference
from tests.support import assert_same_bits
from tests.support.full_disk import files_limited_to
from tests.support.lowp import random_gemm_call, random_stage, random_stage_call


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuning.json"


@pytest.fixture
def local_sizes(monkeypatch):
    """The local size of each launch, as it happens."""
    sizes, enqueue = [], _programs.DeviceKernel.enqueue

    def record(kernel, queue, items, local_size, *rest):
        sizes.append(list(local_size))
        return enqueue(kernel, queue, items, local_size, *rest)

    monkeypatch.setattr(_programs.DeviceKernel, "enqueue", record)
    return sizes


def run_tuned(path, rows=20):
    rng = np.random.default_rng(0)
    call = random_stage_call(rng, (rows, 64), random_stage(rng))
    with opencl.tuning(path):
        result = opencl.offset_contribution_output_stage(**call)
    assert_same_bits(result, reference.offset_contribution_output_stage(**call))


def stored_sizes(path):
    stored = json.loads(path.read_text())
    assert stored["version"] == 1
    return stored["local_sizes"]


def overwrite_sizes(path, size):
    path.write_text(
        json.dumps({"version": 1, "local_sizes": dict.fromkeys(stored_sizes(path), size)})
    )


def test_sizes_are_timed_once_then_read_from_the_file(path, local_sizes, queue):
    run_tuned(path)
    [(key, best)] = stored_sizes(path).items()
    assert key.startswith(queue.device.name)
    assert local_sizes[-1] == best
    other = next(size for size in local_sizes if size != best)
    overwrite_sizes(path, other)
    local_sizes.clear()
    run_tuned(path)
    assert local_sizes == [other]


def test_each_shape_and_kernel_has_its_own_entry(path):
    run_tuned(path)
    run_tuned(path, rows=30)
    call = random_gemm_call(np.random.default_rng(1), (70, 9), (9, 16))
    with opencl.tuning(path):
        assert_same_bits(opencl.gemmlowp(**call), reference.gemmlowp(**call))
    assert len(stored_sizes(path)) == 3
    assert list(path.parent.iterdir()) == [path]


def test_tuning_ends_with_its_block(path, local_sizes):
    with opencl.tuning(path):
        pass
    rng = np.random.default_rng(2)
    opencl.offset_contribution_output_stage(**random_stage_call(rng, (20, 64), random_stage(rng)))
    assert len(local_sizes) == 1
    assert not path.exists()


@pytest.mark.parametrize(
    "contents",
    [b"", b'{"version": 1, "local_si', b"\xff\x00\x80", b"[]", b'{"version": 1, "local_sizes": 3}'],
)
def test_a_damaged_file_warns_and_is_replaced(path, contents):
    path.write_bytes(contents)
    with pytest.warns(RuntimeWarning, match="tuning.json is damaged"):
        run_tuned(path)
    assert len(stored_sizes(path)) == 1


@pytest.mark.parametrize("size", [[0, 0, 0], [3, 1, 1], [2**20, 1, 1], [32], "wide", None])
def test_an_unusable_entry_warns_and_is_tuned_again(path, size):
    run_tuned(path)
    overwrite_sizes(path, size)
    with pytest.warns(RuntimeWarning, match="unusable work size"):
        run_tuned(path)
    assert size not in stored_sizes(path).values()


def test_a_file_of_another_version_is_left_alone(path):
    path.write_text('{"version": 2}')
    with pytest.warns(RuntimeWarning, match="has version 2"):
        run_tuned(path)
    assert path.read_text() == '{"version": 2}'


def test_a_failed_write_warns_and_keeps_the_old_file(path, monkeypatch):
    run_tuned(path)
    before = path.read_bytes()

    def on_a_full_disk(*arguments):  # Only here, since the driver writes files too.
        with files_limited_to(9):
            write_whole(*arguments)

    monkeypatch.setattr(_tuner, "write_whole", on_a_full_disk)
    with pytest.warns(RuntimeWarning, match="cannot be written"):
        run_tuned(path, rows=30)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
