"""The project's measurements: of the armcore that is built here, or else of the installed one."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
if not any((_ROOT / f"armcore/_native/scheduler{end}").exists() for end in EXTENSION_SUFFIXES):
    sys.path.sort(key=lambda folder: Path(folder).resolve() == _ROOT)  # Unbuilt, so it goes last.
