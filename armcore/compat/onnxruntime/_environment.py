"""Providers, and the settings that ONNX Runtime keeps for a whole process."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import armcore
from armcore.compat._imports import VERSIONS

CPU_PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]

_global_pool = {"threads": 0}


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


get_all_providers = get_available_providers


def check_providers(providers: Providers | None, options: Sequence[Any] | None) -> None:
    """As in ONNX Runtime, one that is absent is passed over with a warning."""
    if providers is None:
        return
    if not isinstance(providers, Sequence):
        raise ValueError(f"providers is {providers!r}; expected a list")
    entries: Sequence[Any] = [providers] if isinstance(providers, str) else providers
    if options is not None:
        if not isinstance(options, Sequence) or len(options) != len(entries):
            raise ValueError(f"provider_options is {options!r}; expected a dict for each provider")
        entries = list(zip(entries, options, strict=True))
    for entry in entries:
        match entry:
            case str(name) | (str(name), dict()):
                if name != CPU_PROVIDER:
                    message = f"armcore has no provider {name!r}, and uses {CPU_PROVIDER!r}"
                    warnings.warn(message, stacklevel=3)
            case _:
                raise ValueError(f"a provider is {entry!r}; expected a name, or a name and a dict")


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return VERSIONS["onnxruntime"]


def get_build_info() -> str:
    return (
        f"armcore {armcore.__version__}, with the interface of ONNX Runtime {get_version_string()}"
    )


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For later sessions that turn `use_per_session_threads` off."""
    _global_pool["threads"] = intra_op_num_threads


def global_thread_count() -> int:
    return _global_pool["threads"]


def disable_telemetry_events() -> None:
    """armcore reports nothing, to anyone."""


enable_telemetry_events = disable_telemetry_events


def set_default_logger_severity(severity: int) -> None:
    """armcore keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """armcore keeps no log."""


def set_seed(seed: int) -> None:
    """A file with a random operator is refused, so there is nothing to seed."""


def preload_dlls(*arguments: Any, **keywords: Any) -> None:
    """There are no GPU libraries to load."""


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfo(NamedTuple):
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Tunes ONNX Runtime's allocator. armcore plans its own arenas."""

    def __init__(self, *settings: Any) -> None:
        self.settings = settings


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """armcore plans its own arenas."""
