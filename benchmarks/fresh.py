"""Fresh processes that import the armcore that this process has, as an installed one would be."""

from __future__ import annotations

import compileall
import os
from pathlib import Path

import armcore

_PACKAGE = Path(armcore.__file__).parent


def compile_armcore() -> None:
    """As pip does for the peers."""
    compileall.compile_dir(_PACKAGE, quiet=1)


def armcore_environment() -> dict[str, str]:
    places = [str(_PACKAGE.parent), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, places))}
