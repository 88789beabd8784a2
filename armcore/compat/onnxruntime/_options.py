"""The options of a session and of a run, and which of them armcore refuses."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from armcore.compat.onnxruntime import _errors
from armcore.runtime.tensor import Array, aligned_copy, as_integer

if TYPE_CHECKING:
    from armcore.compat.onnxruntime._values import OrtValue

# Each entry, the value that is refused, and why. Any other only tunes ONNX Runtime, or is followed.
_REFUSED_ENTRIES = {
    ("optimization.enable_cast_chain_elimination", "1"): "it would drop the rounding of casts",
    ("optimization.enable_gelu_approximation", "1"): "it would replace GELU with another function",
    ("session.disable_cpu_ep_fallback", "1"): "the CPU is the only provider",
    ("session.enable_quant_qdq_cleanup", "1"): "it would drop the rounding of quantisation",
    ("session.load_model_format", "ORT"): "it reads only the ONNX format",
    ("session.save_model_format", "ORT"): "it writes only the ONNX format",
    ("session.set_denormal_as_zero", "1"): "it would turn tiny results into zeros",
}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def unsupported(what: str, reason: str) -> Exception:
    return _errors.NotImplemented(f"armcore does not support {what}: {reason}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """As in ONNX Runtime, an attribute that does not exist cannot be set."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"the entry is {key!r}: {value!r}; expected two strings")
        if reason := _REFUSED_ENTRIES.get((key, value)):
            raise unsupported(f"{key}={value}", reason)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = as_integer(size, "size", 0)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = as_integer(size, "size", 0)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the file's weight of that name, with a copy of the value as it is now."""
        self._initializers[name] = aligned_copy(value.numpy())

    def add_external_initializers(self, *arguments: Any) -> None:
        raise unsupported("external weights in memory", "load the model by its path")

    add_external_initializers_from_files_in_memory = add_external_initializers

    def register_custom_ops_library(self, path: str) -> None:
        raise unsupported(f"the custom operators of {path!r}", "they need ONNX Runtime itself")

    def has_providers(self) -> bool:
        return False


@dataclass(slots=True, eq=False)
class RunOptions:
    """`terminate` fails the runs that start while it is set."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


class LoraAdapter:
    """Cannot be made."""

    def __init__(self) -> None:
        raise unsupported("LoRA adapters", "feed their weights as inputs")
