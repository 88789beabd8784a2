"""Who races on what, and the figure that armcore is held to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import armcore as ac
from armcore._bench.cases import Case
from armcore._bench.network import ROUNDED_ERROR
from benchmarks import layers, zoo
from benchmarks.cases import BuiltinNetwork, NetworkFile, Padding, Stage
from benchmarks.contenders import Entrant
from benchmarks.layers import typed


@dataclass(frozen=True)
class Target:
    """A ratio: the fastest rival's time over ours, case by case. Above 1, we are faster."""

    label: str
    mean: float | None = None  # the floor for the geometric mean
    each: float | None = None  # the floor for every case
    ours: str = "armcore"
    rivals: tuple[str, ...] | None = None  # None: every other library
    cases: tuple[str, ...] | None = None
    threads: tuple[int, ...] | None = None  # where the floors apply; None: at every count
    needs: str | None = None  # an entrant without whose try a case has no ratio
    per_thread: bool = False  # divided by the thread count: parallel efficiency


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    cases: tuple[Case, ...]
    entrants: tuple[Entrant, ...]
    targets: tuple[Target, ...]
    sweep: bool = False  # runs from 1 thread to every core, where the others run at 1 and 2
    turn: int = 1  # in bursts: slow cases and small differences need longer
    published: int = 1  # how many of its targets the performance page shows
    every_kernel: bool = False  # each kernel that is not the default joins as an entrant
    joins: Callable[[Entrant, Case], bool] = lambda entrant, case: True

    def entrants_for(self, case: Case) -> tuple[Entrant, ...]:
        entrants = [entrant for entrant in self.entrants if self.joins(entrant, case)]
        if self.every_kernel:
            op, x = case.operator()
            others = (k.name for k in op.kernels(x.shape, x.dtype) if not k.is_default)
            entrants += [Entrant(name, "armcore", {"kernel": name}) for name in others]
        return tuple(entrants)


def ours(variant: str, **options) -> Entrant:
    return Entrant(f"armcore {variant}", "armcore", options, exact=True)


FLOAT_ROUNDING = {"rounding": "float"}  # what the peers compute
ARMCORE = Entrant("armcore", "armcore", exact=True)
ALLOCATING = replace(ARMCORE, options={"allocate": True})
AS_FLOAT32 = replace(ours("f32"), dtype="float32")
ONE_THREAD = replace(ours("serial"), threads=1)
XNNPACK = Entrant("XNNPACK", "litert")
ONNXRUNTIME = Entrant("ONNX Runtime", "onnxruntime")
ONEDNN = Entrant("oneDNN", "pytorch")
OPENVINO = Entrant("OpenVINO", "openvino")
NUMPY = Entrant("NumPy", "numpy")
DIRECT_PEERS = (XNNPACK, ONNXRUNTIME, ONEDNN, Entrant("ncnn", "ncnn"))
PEERS = (*DIRECT_PEERS, Entrant("ncnn Winograd", "ncnn", {"winograd": True}))
NETWORK_PEERS = (XNNPACK, ONNXRUNTIME, OPENVINO, ONEDNN, Entrant("ncnn", "ncnn"))
SWEEP_ENTRANTS = (ARMCORE, ONE_THREAD, ONNXRUNTIME, ONEDNN)

MOBILENET, RESNET = BuiltinNetwork("mobilenet_v2"), BuiltinNetwork("resnet18")
MOBILENET_INT8 = NetworkFile("mobilenet_v2_224_int8.tflite")
VISUAL_WAKE_WORDS = NetworkFile("vww_96_f32.tflite")
FASTESTDET = NetworkFile("fastestdet_f32.onnx")
NETWORKS = (
    MOBILENET,
    RESNET,
    MOBILENET_INT8,
    NetworkFile("mobilenet_v1_025_128_uint8.tflite"),
    VISUAL_WAKE_WORDS,
    NetworkFile("blazeface_f16.tflite"),
    FASTESTDET,
)
PADDINGS = (
    Padding(8, 8, 1),
    Padding(28, 32, 1),
    Padding(224, 3, 3, dtype="uint8"),
    Padding(224, 3, 3, "reflect"),
    Padding(56, 144, 1, "symmetric"),
    Padding(112, 96, 1),
    Padding(1080, 3, 16, "edge", "uint8"),
    Padding(1024, 3, 8),
)


def _names(entrants: tuple[Entrant, ...]) -> tuple[str, ...]:
    return tuple(entrant.name for entrant in entrants)


def _against_peers(name: str, title: str, cases, peers=DIRECT_PEERS, **floors: float) -> Suite:
    return Suite(name, title, cases, (ARMCORE, *peers), (Target("fastest peer", **floors),))


def _default_kernel(name: str, dtype: str) -> Suite:
    target = Target("best other kernel", each=1 / 1.1, rivals=("*",))
    title, cases = f"Default kernel, {dtype}", typed(layers.TUNED, dtype)
    return Suite(name, title, cases, (ARMCORE,), (target,), published=0, every_kernel=True)


def _sweep(name: str, title: str, cases, peer: Target, efficiency: float | None = None) -> Suite:
    rivals = (ONE_THREAD.name,)
    scaling = Target("efficiency", efficiency, rivals=rivals, threads=(8,), per_thread=True)
    return Suite(name, title, cases, SWEEP_ENTRANTS, (peer, scaling), sweep=True, published=0)


def _serial(name: str, dtype: str) -> Suite:
    target = Target("one thread", each=1 / 1.1, rivals=(ONE_THREAD.name,))
    cases = typed(layers.TINY + layers.SMALL + layers.TUNED, dtype)
    title = f"Threads against one thread, {dtype}"
    return Suite(name, title, cases, (ARMCORE, ONE_THREAD), (target,), sweep=True, published=0)


def _zoo(name: str, title: str, cases, **floors: float) -> Suite:
    """The peers at armcore's precision; as they are installed; and on equal instructions."""
    equal = (ONNXRUNTIME, Entrant("LiteRT", "litert"), OPENVINO, Entrant("ncnn", "ncnn"))
    loose = {"as_installed": True}
    installed = (
        Entrant("ONNX Runtime as installed", "onnxruntime", loose),
        Entrant(
            "OpenVINO as installed",
            "openvino",
            loose | {"unless_float32": True},
            slack=ROUNDED_ERROR,
        ),
    )
    held = (
        Entrant("armcore AVX2", "armcore", FLOAT_ROUNDING, environment=(("ARMCORE_ISA", "avx2"),)),
        Entrant("OpenVINO AVX2", "openvino", environment=(("ONEDNN_MAX_CPU_ISA", "AVX2"),)),
    )

    def joins(entrant: Entrant, case: zoo.ZooFile) -> bool:
        """Those that would only repeat another, or cannot read the file, stay out."""
        if entrant in held:
            return {"avx2"} < {isa for isa in ac.cpu_info().available if isa.startswith("avx")}
        if entrant.library in ("armcore", "openvino"):
            return True
        if entrant.library == "litert" or case.format == "tflite":
            return entrant.library == "litert" and case.format == "tflite"
        if entrant.library == "ncnn":
            return not case.is_quantized  # pnnx would make it a float network
        return entrant in equal or case.is_quantized

    targets = (
        Target("fastest peer", rivals=_names(equal), **floors),
        Target(
            "fastest peer as installed", rivals=_names(equal + installed), needs=installed[1].name
        ),
        Target("OpenVINO, both on AVX2", ours=held[0].name, rivals=(held[1].name,)),
    )
    entrants = (replace(ARMCORE, options=FLOAT_ROUNDING), *equal, *installed, *held)
    return Suite(name, title, cases, entrants, targets, turn=4, published=3, joins=joins)


SUITES = (
    _zoo("zoo", "The zoo", zoo.NETWORKS, mean=1.3, each=0.95),
    _zoo("zoo-batch", "The zoo, in batches of 16", zoo.BATCHED),
    Suite(
        "networks",
        "Seven other networks",
        NETWORKS,
        (replace(ARMCORE, options=FLOAT_ROUNDING, exact=False), *NETWORK_PEERS),
        (
            Target("fastest peer", mean=1.5, each=1.0),
            Target("fastest peer, ResNet-18", each=1.7, cases=(RESNET.label,)),
        ),
        turn=4,
    ),
    Suite(
        "bit-exact",
        "Bit-exact int8 MobileNetV2",
        (MOBILENET_INT8,),
        (ARMCORE, XNNPACK, Entrant("LiteRT reference", "litert", {"reference": True}, exact=True)),
        (
            Target("XNNPACK (inexact)", each=1.0, rivals=(XNNPACK.name,)),
            Target("LiteRT reference", rivals=("LiteRT reference",)),
        ),
        turn=4,
    ),
    _against_peers("depthwise-f32", "Depthwise, float32", layers.DEPTHWISE, mean=1.3),
    Suite(
        "depthwise-f16",
        "Depthwise, float16",
        typed(layers.DEPTHWISE, "float16"),
        (ARMCORE, AS_FLOAT32),
        (Target("our float32", mean=1 / 1.1, rivals=(AS_FLOAT32.name,)),),
        published=0,
    ),
    Suite(
        "depthwise-int8",
        "Depthwise, int8",
        typed(layers.DEPTHWISE, "int8"),
        (ARMCORE, ours("acl", rounding="acl"), ours("tflite", rounding="tflite"), *DIRECT_PEERS),
        (
            Target("fastest peer", mean=1.6),
            Target("fastest peer, acl rounding", mean=1.15, ours="armcore acl"),
            Target("fastest peer, tflite rounding", mean=1.15, ours="armcore tflite"),
        ),
    ),
    _against_peers("odd-f32", "Unusual depthwise, float32", layers.ODD_DEPTHWISE, each=1.0),
    _against_peers(
        "odd-int8", "Unusual depthwise, int8", typed(layers.ODD_DEPTHWISE, "int8"), each=1.0
    ),
    _against_peers("gemm-f32", "GEMM convolution, float32", layers.GEMM, mean=1.0),
    Suite(
        "gemm-int8",
        "GEMM convolution, int8",
        typed(layers.GEMM, "int8"),
        (ARMCORE, AS_FLOAT32, *DIRECT_PEERS),
        (
            Target("fastest peer", mean=1.1),
            Target("our float32", each=1.0, rivals=(AS_FLOAT32.name,)),
        ),
    ),
    Suite(
        "3x3",
        "3×3 convolution, float32",
        layers.THREE_BY_THREE,
        (ARMCORE, ours("gemm", kernel="gemm"), *PEERS),
        (
            Target("fastest peer", mean=1.25),
            Target("fastest direct peer", mean=2.3, rivals=_names(DIRECT_PEERS)),
            Target("our GEMM", each=1.0, rivals=("armcore gemm",)),
        ),
    ),
    _against_peers("untuned-f32", "Untuned layers, float32", layers.UNTUNED, PEERS, mean=1.2),
    _against_peers(
        "untuned-int8", "Untuned layers, int8", typed(layers.UNTUNED, "int8"), PEERS, mean=1.3
    ),
    Suite(
        "pad",
        "Padding",
        PADDINGS,
        (replace(ARMCORE, options={"one_shot": True}), NUMPY),
        (Target("numpy.pad", mean=1.5, each=1.0),),
    ),
    Suite(
        "output-stage",
        "Stand-alone output stage",
        (Stage(196, 384), Stage(3136, 144, True), Stage(784, 1001, True), Stage(2048, 2048)),
        (ARMCORE, NUMPY),
        (Target("the formula in NumPy", mean=10.0),),
    ),
    Suite(
        "overhead",
        "Cost of a call",
        (*layers.TINY, Padding(4, 8, 1)),
        (ALLOCATING, Entrant("np.add", "numpy", {"add": True})),
        (Target("np.add", each=1 / 5),),
        published=0,
    ),
    _default_kernel("kernels-f32", "float32"),
    _default_kernel("kernels-int8", "int8"),
    Suite(
        "callers",
        "Four concurrent callers",
        (MOBILENET, VISUAL_WAKE_WORDS, layers.DEPTHWISE[2], layers.THREE_BY_THREE[0]),
        (ours("4 callers", allocate=True, callers=4), ALLOCATING),
        (Target("one caller", each=0.9, ours="armcore 4 callers", rivals=(ARMCORE.name,)),),
        turn=4,
        published=0,
    ),
    Suite(
        "profiler",
        "Profiling switched on",
        (MOBILENET,),
        (ours("profiled", profiled=True), ARMCORE),
        (Target("profiling off", each=1 / 1.03, ours="armcore profiled", rivals=(ARMCORE.name,)),),
        turn=16,
    ),
    _sweep(
        "sweep-networks",
        "Thread sweep, float32 networks",
        (MOBILENET, RESNET, FASTESTDET),
        Target("fastest peer", mean=1.1, threads=(1, 8)),
    ),
    _sweep(
        "sweep-f32", "Thread sweep, large float32 layers", layers.LARGE, Target("fastest peer"), 0.8
    ),
    _sweep(
        "sweep-int8",
        "Thread sweep, large int8 layers",
        typed(layers.LARGE, "int8"),
        Target("fastest peer"),
    ),
    _serial("serial-f32", "float32"),
    _serial("serial-int8", "int8"),
)
