"""Runs an unmodified application once, and prints what it found as JSON.

    python application_probe.py {armcore,onnxruntime} {rapidocr,magika} THREADS FILE...

On armcore, ONNX Runtime cannot be imported, whether or not it is installed.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any


class WithoutOnnxRuntime(PathFinder):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        return (
            None if name.split(".")[0] == "onnxruntime" else super().find_spec(name, path, target)
        )


def rapidocr(files: list[str], threads: int) -> list[Any]:
    from rapidocr import RapidOCR

    settings = {
        "Global.log_level": "error",
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
    }
    return [
        {"texts": page.txts, "scores": page.scores, "boxes": page.boxes.tolist()}
        for page in map(RapidOCR(params=settings), files)
    ]


def magika(files: list[str], threads: int) -> list[Any]:
    """It has no setting for threads."""
    from magika import Magika

    return [
        {"label": x.output.label, "model_label": x.dl.label, "score": x.score}
        for x in Magika().identify_paths(list(map(Path, files)))
    ]


def main(runtime: str, application: str, threads: str, *files: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if runtime == "armcore":
        sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutOnnxRuntime
        import armcore.compat

        armcore.compat.install()
    results = {"rapidocr": rapidocr, "magika": magika}[application](list(files), int(threads))
    print(json.dumps({"runtime": sys.modules["onnxruntime"].__name__, "results": results}))


if __name__ == "__main__":
    main(*sys.argv[1:])
