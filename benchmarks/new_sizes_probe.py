"""One turn of benchmarks.new_sizes, in a fresh process. Prints a JSON object.

python new_sizes_probe.py {armcore,onnxruntime} FILE THREADS COUNT
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

Feed = dict[str, np.ndarray]
SAMPLES = 64  # Of each output, for the check.


def text_line(rng: np.random.Generator) -> Feed:
    width = rng.integers(96, 1200, endpoint=True)
    return {"x": 2 * rng.random((1, 3, 48, width), np.float32) - 1}


def sentence(rng: np.random.Generator) -> Feed:
    ids = rng.integers(1000, 30000, (1, rng.integers(5, 200, endpoint=True)))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def photo(rng: np.random.Generator) -> Feed:
    """About four by three."""
    width = int(rng.integers(160 // 32, 1280 // 32, endpoint=True))
    return {"input": 255 * rng.random((1, 3, 32 * round(0.75 * width), 32 * width), np.float32)}


NETWORKS = {"ppocr_v6_rec": text_line, "minilm_l6": sentence, "yunet_n_dynamic": photo}


def with_armcore(path: str, threads: int) -> Callable[[Feed], Iterable[np.ndarray]]:
    import armcore as ac

    ac.set_num_threads(threads)
    model = ac.load(path)
    return lambda feed: model.run(feed).values()


def with_onnxruntime(path: str, threads: int) -> Callable[[Feed], Iterable[np.ndarray]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def summary(output: np.ndarray) -> tuple[tuple[int, ...], list[float]]:
    """Its shape, its greatest value, and elements from all through it."""
    places = np.linspace(0, output.size - 1, SAMPLES).astype(int)
    return output.shape, [float(output.max()), *output.flat[places].tolist()]


def main(library: str, path: str, threads: str, count: str) -> None:
    """Making the inputs and sampling the outputs are not timed."""
    rng, draw = np.random.default_rng(0), NETWORKS[Path(path).stem]
    start = clocks()
    run = {"armcore": with_armcore, "onnxruntime": with_onnxruntime}[library](path, int(threads))
    loading, calls, outputs = clocks() - start, np.zeros(2), []
    for _ in range(int(count)):
        feed = draw(rng)
        start = clocks()
        results = run(feed)
        calls += clocks() - start
        outputs += map(summary, results)
    wall, cpu = loading + calls
    times = {"calls": calls[0], "with_loading": wall, "cpu_with_loading": cpu}
    print(json.dumps(times | {"outputs": outputs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
