"""What `importlib.metadata` finds for a runtime that is not installed."""

from __future__ import annotations

from importlib.metadata import Distribution
from pathlib import Path
from typing import Any


class StandInDistribution(Distribution):
    def __init__(self, name: str, version: str) -> None:
        self._metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path
