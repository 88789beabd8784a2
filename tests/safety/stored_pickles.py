"""Pickles from earlier releases, each of (object, input, the result then).

`python -m tests.safety.stored_pickles` writes the missing ones. Never rewrite or delete one: a new
format gets a new folder.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np

import armcore as ac
from armcore.winograd import Winograd
from tests.safety import jobs

FOLDER = Path(__file__).with_name("pickles")
CURRENT = FOLDER / "format1"


def apply(subject, x):
    if isinstance(subject, Winograd):
        return subject.transform_output(subject.transform_input(x)[..., :16].copy())
    if isinstance(subject, ac.OutputStage):
        return ac.offset_contribution_output_stage(x, subject, k=1)
    return subject(x)


def load(name, folder=CURRENT):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def _tflite_model(folder):
    from tests.graph.tflite_writer import Writer

    file, quant = Writer(), (0.5, 3)
    inputs = [
        file.input((1, 5, 5, 3), np.int8, quant),
        file.constant(jobs.values((4, 3, 3, 3), np.int8), (0.002, 0)),
        file.constant(jobs.values(4, np.int32), (0.001, 0)),
    ]
    output = file.tensor((1, 5, 5, 4), np.int8, quant)
    file.operator("CONV_2D", inputs, [output], "Conv2D", StrideH=1, StrideW=1)
    return ac.load(file.save(folder), "acl")


def _onnx_model(folder):
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        tiny (float[1, 2, 5, 5] x) => (float[1, 3, 5, 5] y)
        <float[3, 2, 1, 1] w = {1.0, -2.0, 0.5, 3.0, -1.5, 0.25}> {
            mixed = Conv(x, w)
            y = Relu(mixed)
        }
    """)
    onnx.save(model, folder / "model.onnx")
    return ac.load(folder / "model.onnx")


def _subjects(folder):
    floats, integers = (jobs.values((1, 5, 5, jobs.CHANNELS), t) for t in (np.float32, np.int8))
    shape = (2, 2, jobs.CHANNELS // 4, 8)
    grouped = {"groups": 4, "stride": (1, 2), "dilation": (2, 1), "activation": "relu6"}
    nchw = ac.DepthwiseConv2d(jobs.values((5, 1, 3, 3)), padding=1, layout="NCHW", kernel="native")
    stage = ac.OutputStage(
        [2**30, 1_500_000_000], [1, 0], offset=-3, dtype=np.int8, bounds=(-9, 40)
    )
    return {
        "conv2d_f32": (jobs.convolution(ac.Conv2d, shape, **grouped), floats),
        "conv2d_int8": (jobs.convolution(ac.Conv2d, shape, np.int8, **grouped), integers),
        "depthwise_f32": (nchw, floats),
        "depthwise_int8": (jobs.depthwise(np.int8, rounding="float"), integers),
        "conv_transpose2d": (
            jobs.convolution(ac.ConvTranspose2d, (3, 3, jobs.CHANNELS, 2), stride=2),
            floats,
        ),
        "linear": (ac.Linear(jobs.values((jobs.CHANNELS, 3)), activation="gelu"), floats),
        "pad": (ac.Pad(((0, 0), (1, 2), (2, 0), (0, 0)), constant_values=7), integers),
        "winograd": (
            Winograd((1, 6, 6, 16), (3, 3, 16, 2), padding="valid"),
            jobs.values((1, 6, 6, 16)),
        ),
        "output_stage": (stage, jobs.values((9, 2), np.int32)),
        "model_builtin": (ac.builtin_model("mobilenet_v2", seed=3), jobs.values((1, 16, 16, 3))),
        "model_tflite": (_tflite_model(folder), jobs.values((1, 5, 5, 3), np.int8)),
        "model_onnx": (_onnx_model(folder), jobs.values((1, 2, 5, 5))),
    }


def descriptions():
    """Public values that name a class of their own."""
    depthwise = ac.DepthwiseConv2d(jobs.values((3, 3, 4)))
    layers = ac.builtin_model("resnet18").plan().layers
    return (
        depthwise.plan((1, 5, 5, 4)),
        depthwise.kernels((1, 5, 5, 4))[0],
        layers[0],
        ac.cpu_info(),
    )


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, (subject, x) in _subjects(Path(scratch)).items():
            if not (path := CURRENT / f"{name}.pickle").exists():
                path.write_bytes(pickle.dumps((subject, x, apply(subject, x)), protocol=4))
    if not (path := CURRENT / "descriptions.values").exists():
        path.write_bytes(pickle.dumps([(x, repr(x)) for x in descriptions()], protocol=4))
