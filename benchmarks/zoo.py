"""The zoo's networks as cases, and their outlines.

An outline lacks the large weights, which are drawn again where it is raced. It takes as long as
the original, and a zoo of them travels in a few megabytes. To write some, and to fill them:

    python -m benchmarks.zoo FOLDER NETWORK...
    python -m benchmarks.zoo --fill FOLDER OUTLINE...
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from armcore._bench.cases import UnavailableError
from armcore._bench.network import Answer, Network
from armcore._files import write_whole
from benchmarks.cases import SHARED, NamedFile

FOLDER_VARIABLE = "ARMCORE_ZOO"
# A detector's boxes of near-equal scores change places, so only its scores are checked.
_UNORDERED = {"ssd_mnv2_fpnlite_320": 0}
LARGEST_KEPT = 4096  # elements; biases, scales and shapes are smaller


def write_outline(source: Path, target: Path) -> None:
    """Leaves each large tensor's mean and deviation in its doc string."""
    import onnx

    model = onnx.load(source)
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.size > LARGEST_KEPT and values.dtype in (np.float32, np.int8, np.uint8):
            tensor.doc_string = json.dumps([float(values.mean()), float(values.std())])
            for name in ("raw_data", "float_data", "int32_data"):
                tensor.ClearField(name)
    write_whole(target, model.SerializeToString())


@lru_cache(1)
def filled(path: Path) -> bytes:
    """The network at `path`, with seeded weights if it is an outline."""
    import onnx

    model, rng = onnx.load(path), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string and not (tensor.raw_data or tensor.float_data or tensor.int32_data):
            mean, deviation = json.loads(tensor.doc_string)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            values = mean + deviation * 12**0.5 * (rng.random(tuple(tensor.dims), np.float32) - 0.5)
            if dtype.kind != "f":
                values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            tensor.raw_data = values.astype(dtype).tobytes()
    return model.SerializeToString()


@dataclass(frozen=True)
class ZooNetwork(Network):
    """An image network of that `side`, or with none a text model of 128 tokens.

    The answer is armcore's at its default precision.
    """

    label: str
    folder: Path
    side: int = 224
    allowed: float = 0.2  # of the largest output: bfloat16 and other roundings of codes drift

    format = "onnx"

    def source(self) -> bytes:
        if not (path := self.folder / f"{self.label}.onnx").exists():
            raise UnavailableError(f"{path} is absent")
        return filled(path)

    def inputs(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        if self.side:
            return {"input": rng.random((1, 3, self.side, self.side), np.float32)}
        ones = np.ones((1, 128), np.int64)
        tokens = rng.integers(0, 128, ones.shape)
        return {"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones}

    def expected(self) -> np.ndarray:
        return next(iter(self.load().run(self.inputs()).values()))

    def tolerance(self, expected: np.ndarray, *, exact: bool) -> float:
        return self.allowed * float(np.abs(expected).max())


@dataclass(frozen=True)
class ZooFile(NamedFile):
    """A file in the folder that ARMCORE_ZOO names, on the inputs that the zoo's feeds.py gives."""

    batch: int = 1

    @property
    def is_quantized(self) -> bool:
        return self.label.endswith(("_qdq", "_dynq"))

    def source(self) -> Path:
        if not (folder := os.environ.get(FOLDER_VARIABLE)):
            raise UnavailableError("the zoo's folder is unknown: give --zoo")
        if not (path := Path(folder, self.name)).exists():
            raise UnavailableError(f"{path} is absent")
        return path

    def inputs(self) -> dict[str, np.ndarray]:
        return {
            name: x.repeat(self.batch, 0) if self.batch > 1 else x
            for name, x in _feed(self.source()).items()
        }

    def expected(self) -> Answer:
        answer = super().expected()
        if self.label not in _UNORDERED:
            return answer
        name = list(answer.outputs)[_UNORDERED[self.label]]
        return answer._replace(outputs={name: answer.outputs[name]})


@lru_cache(1)
def _feed(path: Path) -> dict[str, np.ndarray]:
    places = path.with_name("feeds.py"), SHARED / "zoo" / "feeds.py"
    if not (feeds := next(filter(Path.exists, places), None)):
        raise UnavailableError("feeds.py is neither in the zoo's folder nor in ../shared/zoo")
    return runpy.run_path(str(feeds))["feed"](path)


def _files(suffix: str, names: str) -> list[ZooFile]:
    return [ZooFile(name + suffix) for name in names.split()]


NETWORKS = (
    *_files(
        ".onnx",
        """basic_pitch gtcrn magika minilm_l6 minilm_l6_dynq ppocr_cls ppocr_v6_det ppocr_v6_rec
        silero_vad style_candy yunet_n_dynamic x_convnext_tiny x_deit_tiny x_deit_tiny_legacy_dyn
        x_efficientnet_b0 x_efficientnet_b0_qdq x_mobilenetv3 x_mobilenetv3_dynq x_mobilenetv3_fp16
        x_mobilenetv3_qdq x_resnet50_dyn x_resnet50_dyn_qdq x_unet x_whisper_tiny_encoder x_yolo11n
        x_yolo11n_qdq""",
    ),
    *_files(
        ".tflite",
        """esrgan_compressed microwakeword_okay_nabu movenet_lightning_int8
        mp_face_detection_full_range_sparse mp_face_landmark mp_palm_detection_full
        mp_pose_landmark_full mp_selfie_segmentation ssd_mnv2_fpnlite_320 yamnet""",
    ),
)
# Those whose files leave the batch open.
BATCHED = tuple(
    ZooFile(f"{name}.onnx", 16)
    for name in (
        *("magika", "minilm_l6", "ppocr_cls", "ppocr_v6_rec", "x_deit_tiny_legacy_dyn"),
        *("x_resnet50_dyn", "x_resnet50_dyn_qdq", "yunet_n_dynamic"),
    )
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fill", action="store_true", help="from outlines to whole networks")
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="+", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for path in options.networks:
        if options.fill:
            write_whole(options.folder / path.name, filled(path))
        else:
            write_outline(path, options.folder / path.name)


if __name__ == "__main__":
    main()
