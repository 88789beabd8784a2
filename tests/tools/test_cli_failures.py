"""Writes that fail: to files, and to the standard streams."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from armcore._files import write_whole
from armcore.profiler import plots
from tests.support.full_disk import files_limited_to

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("run", "-o"), "y.npy"),
        (("run", "-o"), "y.npz"),
        (("profile", "--trace"), "trace.json"),
        (("profile", "--plot"), "profile.png"),
        (("bench", "--seconds", "0.01", "-t", "1", "--plot"), "scaling.svg"),
    ],
)
def test_a_failed_write_leaves_the_old_file(command, colour_model, tmp_path, arguments, name):
    if "--plot" in arguments:
        pytest.importorskip("matplotlib")
        plots.new_figure("Matplotlib writes its font cache on first use", (1, 1))
    path = tmp_path / name
    path.write_bytes(b"old")
    with files_limited_to(132):
        message = command.error(*arguments, path, colour_model, statuses=[1])
    assert f"File too large: '{path}'" in message
    assert path.read_bytes() == b"old"
    assert set(tmp_path.iterdir()) == {colour_model, path}


def test_links_and_permissions_are_kept(tmp_path):
    target, link, usual = tmp_path / "target", tmp_path / "link", tmp_path / "usual"
    link.symlink_to(target)
    usual.touch()
    write_whole(link, b"old")
    assert target.stat().st_mode == usual.stat().st_mode
    target.chmod(0o640)
    write_whole(link, b"new")
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o640)
    assert link.is_symlink()


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(tmp_path / "pipe", b"new")
        assert reader.read() == b"new"


def armcore(*arguments, redirect="", stdout=subprocess.PIPE, unbuffered=""):
    line = ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-m", "armcore", *arguments]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run(
        line, cwd=ROOT, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_closed_standard_output(colour_model, tmp_path, form):
    done = armcore("run", colour_model, "-o", tmp_path / "y.npy", *form, redirect=">&-")
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "y.npy").read_bytes().startswith(b"\x93NUMPY")


def test_an_error_stays_off_standard_output_when_standard_error_is_closed():
    done = armcore("run", "absent.onnx", redirect="2>&-")
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize(
    ("option", "unbuffered"),
    [("--layers", ""), ("--layers", "1"), ("--json", ""), ("--json", "1"), ("--help", "")],
)
def test_a_closed_pipe_has_one_status(colour_model, option, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = armcore("run", colour_model, option, stdout=pipe, unbuffered=unbuffered)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("option", ["--layers", "--json"])
def test_a_full_standard_output_is_one_error(colour_model, option):
    done = armcore("run", colour_model, option, redirect=">/dev/full")
    assert done.returncode == 1
    assert done.stderr == "armcore: error: [Errno 28] No space left on device\n"


@pytest.mark.parametrize("refusal", ["os.access", "os.rename"])
def test_a_file_that_cannot_be_replaced_is_written_in_place(tmp_path, monkeypatch, refusal):
    def busy(*paths):
        raise OSError(errno.EBUSY, "mounted")

    (path := tmp_path / "trace.json").write_text("old")
    inode = path.stat().st_ino
    monkeypatch.setattr(refusal, busy if refusal == "os.rename" else lambda *_: False)
    write_whole(path, b"new")
    assert (path.read_text(), path.stat().st_ino) == ("new", inode)
