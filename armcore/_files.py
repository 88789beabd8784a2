"""Writing a file whole, or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """If this fails, what was at `path` is as it was. Links and permissions are kept.

    What cannot be replaced is written in place, with no such promise: a pipe, a device, a file that
    is mounted on its own, or one in a read-only folder.
    """
    target = Path(os.path.realpath(path))
    try:
        if os.path.exists(path) and not (target.is_file() and os.access(target.parent, os.W_OK)):
            Path(path).write_bytes(data)
        else:
            _replace(target, data)
    except OSError as error:  # It names the draft, or no file at all.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(target: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".armcore-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            target.open("ab").close()  # Renaming alone would replace a read-only file.
            shutil.copymode(target, draft)
        shutil.move(draft, target)  # It renames, or copies where the system refuses that.
