"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import copy
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import armcore
from armcore.compat._threads import on_threads
from armcore.compat.onnxruntime import _environment
from armcore.compat.onnxruntime._descriptions import ModelMetadata, NodeArg, described
from armcore.compat.onnxruntime._environment import CPU_PROVIDER, Providers, check_providers
from armcore.compat.onnxruntime._errors import Fail, InvalidArgument
from armcore.compat.onnxruntime._network import Network
from armcore.compat.onnxruntime._options import RunOptions, SessionOptions
from armcore.compat.onnxruntime._values import IOBinding, OrtValue
from armcore.runtime.locks import ProcessLock
from armcore.runtime.tensor import Array, as_array, as_integer
from armcore.runtime.threads import MOST_THREADS

if TYPE_CHECKING:
    from armcore.profiler import Profile

Names = Iterable[str] | None

_NO_VERSION = 2**63 - 1  # As ONNX Runtime reports it.


def _thread_count(options: SessionOptions) -> int:
    """0 leaves it to armcore's own setting."""
    is_own = options.use_per_session_threads
    count = options.intra_op_num_threads if is_own else _environment.global_thread_count()
    return min(max(as_integer(count, "intra_op_num_threads"), 0), MOST_THREADS)


class InferenceSession:
    """An ONNX model, with ONNX Runtime's interface. Many threads may run it at once.

    The other keywords that ONNX Runtime takes, such as `disabled_optimizers`, only tune it.
    """

    # Libraries read ONNX Runtime's private attributes, so those that it has keep its names.
    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(
                f"the model is a {type(path_or_bytes).__name__}; expected a path or bytes"
            )
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is {sess_options!r}; expected armcore's SessionOptions")
        try:
            check_providers(providers, provider_options)
        except ValueError as error:
            if not int(kwargs.get("enable_fallback", 1)):
                raise
            warnings.warn(f"{error}; falling back to {CPU_PROVIDER!r}", stacklevel=2)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = copy.copy(sess_options or SessionOptions())
        self._threads = _thread_count(options)
        self._profile: Profile | None = armcore.profile() if options.enable_profiling else None
        self._profile_start = time.time_ns() if options.enable_profiling else 0
        self._profile_lock = ProcessLock()
        self._network = network = on_threads(self._threads, Network, source, options)
        self._input_names = frozenset(spec.name for spec in network.inputs)
        self._output_names = tuple(spec.name for spec in network.file.outputs)
        self._inputs_meta = described(network.inputs, network.input_axes)
        self._outputs_meta = described(network.file.outputs, network.output_axes)
        self._overridable_initializers = described(network.defaulted, network.input_axes)
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """New arrays: the named outputs, or all of them."""
        if not input_feed.keys() >= self._input_names:
            missing = sorted(self._input_names.difference(input_feed))
            raise ValueError(f"the inputs {missing} are missing from the feed {list(input_feed)}")
        feed = {
            name: self._array(name, value)
            for name, value in input_feed.items()
            if value is not None or name in self._input_names
        }
        names = self._checked(output_names) if output_names else self._output_names
        if run_options is not None and run_options.terminate:
            raise Fail("the run's terminate flag is set")
        if (profile := self._profile) is None:
            return on_threads(self._threads, self._network.run, names, feed)
        with self._profile_lock.held(), profile:
            return on_threads(self._threads, self._network.run, names, feed)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback(results, user_data, error)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("the binding belongs to another session")
        if not iobinding._targets:
            raise RuntimeError("no output is bound")
        try:
            results = self.run(list(iobinding._targets), iobinding._inputs, run_options)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(str(error)) from error
        iobinding._store(results)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_modelmeta(self) -> ModelMetadata:
        declared = self._network.file.declarations
        return ModelMetadata(
            declared.producer_name,
            declared.graph_name,
            declared.domain,
            declared.description,
            declared.graph_description,
            _NO_VERSION if declared.version is None else declared.version,
            dict(self._network.file.metadata),
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """There is one provider, and so nothing to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Writes the runs so far as a Chrome trace, and gives its path, or "" if there is none."""
        with self._profile_lock.held():
            if self._profile is None:
                return ""
            path = f"{self._sess_options.profile_file_prefix}_{self._profile_start}.json"
            self._profile.save(path)
            self._profile = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start

    def _checked(self, names: Iterable[str]) -> tuple[str, ...]:
        if isinstance(names, str):
            raise TypeError(f"output_names is the string {names!r}; expected a list of names")
        for name in (names := tuple(names)):
            if name not in self._network.outputs:
                raise InvalidArgument(f"there is no output {name!r}; expected {self._output_names}")
        return names

    def _array(self, name: str, value: Any) -> Array:
        """As in ONNX Runtime, a list takes the input's type, and an array must have it."""
        if (spec := self._network.specs.get(name)) is None:
            raise InvalidArgument(
                f"there is no input {name!r}; expected {list(self._network.specs)}"
            )
        if type(value) is not np.ndarray or not value.flags.carray or value.dtype != spec.dtype:
            if isinstance(value, list):
                try:
                    return np.array(value, spec.dtype)
                except (ValueError, TypeError, OverflowError) as error:
                    raise RuntimeError(f"input {name!r} does not form an array: {error}") from None
            value = value.numpy() if isinstance(value, OrtValue) else value
            value = np.asarray(as_array(value, f"input {name!r}"), order="C")
            if value.dtype != spec.dtype:
                raise InvalidArgument(f"input {name!r} is {value.dtype}; expected {spec.dtype}")
        return value
