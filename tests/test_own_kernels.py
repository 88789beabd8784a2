"""scheduler.Kernel, and the header that a user's kernel is compiled against."""

import copy
import ctypes
import gc
import json
import pickle
import shutil
import subprocess
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armcore as ac
from armcore.scheduler import Hints, Kernel, Window, run, split
from tests.safety import jobs
from tests.support.arrays import assert_same_bits
from tests.support.processes import run_python

ROOT = Path(__file__).parents[1]
POINTER = ctypes.c_void_p
RUN = ctypes.CFUNCTYPE(None, POINTER, POINTER, POINTER, POINTER)
NOTHING = RUN(lambda *pointers: None)
LINE = Window([(0, 64, 1)])


def compile_with(compiler, *arguments, source=None):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    command = [compiler, "-I", ac.get_include(), *map(str, arguments)]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own_kernels.so"
    compile_with("cc", "-shared", "-fPIC", ROOT / "tests/data/own_kernels.c", "-o", path)
    return ctypes.CDLL(str(path))


def capsule(function, name=None):
    new = ctypes.PYFUNCTYPE(ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)
    return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.cast(function, POINTER), name, None)


def reports(library, window, hints, *tensors, **policy):
    table = np.zeros(1 + 40 * 64, np.int64)
    run(Kernel(library.report, b"args"), window, hints, tensors=[table, *tensors], **policy)
    return table[1:].reshape(-1, 40)[: table[0]]


def tripled(kernel, x):
    out = np.zeros_like(x)
    run(kernel, [(0, len(x), 1)], Hints(0, "dynamic", 9), 1, x.nbytes, tensors=[out, x])
    return out


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c99"), ("c++", "c++11")])
def test_the_header_is_standard_and_has_the_schedulers_layouts(compiler, language):
    structs = {
        ("armcore_dimension", "Dimension"): ("start", "end", "step"),
        ("armcore_window", "Window"): ("dims",),
        ("armcore_thread_info", "ThreadInfo"): ("thread_id", "num_threads", "working_space"),
    }
    facts = [f"ARMCORE_{n} == {n}" for n in ("MAX_DIMENSIONS", "MAX_TENSORS", "CACHE_LINE")]
    facts.append(f"ARMCORE_ABI_VERSION == {Kernel.abi_version}")
    for (public, own), fields in structs.items():
        facts.append(f"sizeof({public}) == sizeof({own})")
        for field in fields:
            facts.append(f"offsetof({public}, {field}) == offsetof({own}, {field})")
            facts.append(f"sizeof((({public} *)0)->{field}) == sizeof((({own} *)0)->{field})")
    lines = ["#include <armcore/kernel.h>", "#include <armcore/kernel.h>", '#include "routine.h"']
    lines += [f"typedef char fact{n}[{fact} ? 1 : -1];" for n, fact in enumerate(facts)]
    for name, (kind, window, thread) in {
        "a": ("armcore_run", "armcore_window", "armcore_thread_info"),
        "b": ("Run", "Window", "ThreadInfo"),
    }.items():
        lines.append(f"void {name}(const void *, const {window} *, char **, const {thread} *);")
        lines.append(f"{kind} {name}_pointer = {name};")
    flags = [f"-std={language}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    flags += ["-I", ROOT / "pyx/include", "-x", language.rstrip("19"), "-"]
    compile_with(compiler, *flags, source="\n".join(lines) + "\n")


@pytest.mark.parametrize("threads", [1, 3, 4])
@pytest.mark.parametrize("hints", [Hints(0), Hints(1, "dynamic", 7), Hints("all")], ids=repr)
@pytest.mark.parametrize("mws", [1, 9, lambda count: 2 * count], ids=["1", "9", "function"])
def test_a_kernel_gets_acls_windows_and_its_threads_own_space(library, threads, hints, mws):
    window = Window([(8, 32, 8), (-3, 20, 1), (0, 2, 0)])
    with ac.num_threads(threads):
        rows = reports(library, window, hints, mws=mws, working_size=100)
    parts = split(window, threads, hints, mws)
    seen = [Window(row[:18].reshape(6, 3).tolist()) for row in rows]
    assert len(seen) == len(parts) and set(seen) == set(parts)
    assert set(rows[:, 19]) == {min(threads, len(parts))}
    spaces = sorted({(row[18], row[20]) for row in rows})
    assert [thread for thread, _ in spaces] == list(range(rows[0, 19]))
    assert all(np.diff([address for _, address in spaces]) >= 100)
    assert not (rows[:, 20] % 64).any() and not (rows[:, 21] % 16).any()


def test_a_kernel_never_gets_an_empty_window(library):
    with ac.num_threads(4), ac.profile() as profile:
        assert len(reports(library, Window([(0, 0, 1)]), Hints(0))) == 0
        assert profile.records() == []
        assert len(reports(library, Window([(0, 1, 1), (0, 1, 1)]), Hints("all"))) == 1
        assert len(reports(library, LINE, Hints(0), parallelisable=False)) == 1


def test_tensors_arrive_uncopied_in_order_and_then_null(library):
    image, raw = np.ones((4, 6), np.float32), bytearray(8)
    given = image[::-1, ::2], np.broadcast_to(image, (2, 4, 6)), raw, np.frombuffer(b"fixed", "u1")
    row = reports(library, LINE, Hints(0), *given)[0]
    assert row[25:].tolist() == [np.asarray(x).ctypes.data for x in given] + [0] * 11
    assert reports(library, LINE, Hints(0), *[image] * 15)[0, 39] == image.ctypes.data
    with pytest.raises(ValueError, match="at most 16 tensors, got 17"):
        reports(library, LINE, Hints(0), *[image] * 16)


# A capsule does not keep its name alive.
OTHER_NAME, WRONG_NAME = b"mine.accumulate", b"double (double, void *)"
CYTHONS_NAME = b"void (void const *, armcore_window const *, char **, armcore_thread_info const *)"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda function: function,
        lambda function: ctypes.cast(function, RUN),
        capsule,
        lambda function: capsule(function, OTHER_NAME),
        lambda function: capsule(function, CYTHONS_NAME),
    ],
)
def test_each_kind_of_function_runs_with_the_args_it_was_made_with(library, wrap):
    factor, x = ctypes.c_float(3), jobs.values(1000)
    kernel = Kernel(wrap(library.accumulate), factor)
    factor.value = 5
    with ac.num_threads(3):
        assert_same_bits(tripled(kernel, x), 3 * x)


def test_many_threads_run_one_kernel(library):
    kernel = Kernel(library.accumulate, np.float32(3))

    def call(size):
        x = jobs.values(size)
        with ac.num_threads(3):
            assert_same_bits(tripled(kernel, x), 3 * x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(100, 300)))


@jobs.needs_openmp
@pytest.mark.timeout(60, method="thread")
def test_a_waiting_kernel_holds_up_neither_python_nor_operators(library):
    flags, op, x = np.zeros(2, np.int64), jobs.make("gemm"), jobs.image("gemm")
    expected = op(x)

    def call():
        with ac.num_threads(3):
            run(Kernel(library.wait_for_flag), LINE, Hints(0), tensors=[flags])

    caller = threading.Thread(target=call, daemon=True)
    caller.start()
    while flags[0] < 3:
        time.sleep(0.001)
    with ac.num_threads(3):
        assert_same_bits(op(x), expected)
        assert len(reports(library, LINE, Hints(0))) == 3
    flags[1] = 1
    caller.join()


def test_a_kernel_may_call_python_and_so_operators_and_kernels(library):
    inner, op, x = Kernel(library.accumulate, np.float32(3)), jobs.make("gemm"), jobs.image("gemm")
    results = []

    def call_back(*pointers):
        with ac.num_threads(2):
            results.append(tripled(inner, op(x).ravel()))

    with ac.num_threads(3):
        run(Kernel(RUN(call_back)), LINE, Hints(0), working_size=64)
        run(lambda window, info: call_back(), LINE, Hints(0))
    assert len(results) == 6
    for result in results:
        assert_same_bits(result, 3 * op(x).ravel())


@jobs.needs_openmp
def test_a_child_forked_during_a_run_has_threads_of_its_own(library):
    code = f"""
        import ctypes, os, signal, threading, time, numpy as np, armcore as ac
        from armcore.scheduler import Hints, Kernel, run

        kernel = Kernel(ctypes.CDLL({library._name!r}).wait_for_flag)
        ac.set_num_threads(2)

        def until_both_wait():
            signal.alarm(60)
            flags = np.zeros(2, np.int64)
            call = lambda: run(kernel, [(0, 2, 1)], Hints(0), tensors=[flags])
            (caller := threading.Thread(target=call)).start()
            while flags[0] < 2:
                time.sleep(0.001)
            return lambda: (flags.fill(1), caller.join())

        finish = until_both_wait()
        if not os.fork():
            until_both_wait()()
            os._exit(0)
        finish()
        print(os.wait()[1])
    """
    assert run_python(code) == "0"


def test_a_kernel_keeps_its_function_and_what_its_args_point_to():
    class Args(ctypes.Structure):
        _fields_ = (("value", ctypes.POINTER(ctypes.c_int)),)

    seen, value = [], ctypes.c_int(7)
    function = RUN(lambda args, *rest: seen.append(Args.from_address(args).value[0]))
    args = Args(ctypes.pointer(value))
    kernel, references = Kernel(function, args), [weakref.ref(function), weakref.ref(value)]
    args.value = ctypes.pointer(ctypes.c_int(8))
    del function, value, args
    gc.collect()
    assert None not in [reference() for reference in references]
    run(kernel, Window(), Hints(0))
    assert seen == [7]
    del kernel
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_profile_shows_kernels(library, tmp_path):
    named, x = Kernel(library.accumulate, np.float32(3), name="triple"), jobs.values(900)
    with ac.num_threads(2), ac.profile() as profile:
        for kernel in (named, named, Kernel(library.accumulate, np.float32(3))):
            tripled(kernel, x)
        run(Kernel(NOTHING), LINE, Hints(0))
    first, second, third = profile.records()
    assert [r["name"] for r in (first, second, third)] == ["triple", "accumulate", "kernel"]
    assert (first["calls"], first["sub_windows"], first["output_shape"]) == (2, 9, (900,))
    assert first["input_shapes"] == ((900,),) and first["working_size"] >= x.nbytes
    assert "triple" in str(profile)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "triple" for event in events) == 18


def test_a_kernel_copies_as_itself_and_does_not_pickle():
    kernel = Kernel(NOTHING, b"four", name="idle")
    assert copy.copy(kernel) is copy.deepcopy(kernel) is kernel
    assert repr(kernel) == "<armcore.scheduler.Kernel 'idle', 4 bytes of args>"
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(kernel)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((print,), TypeError, "must be a ctypes function, a Numba cfunc or a capsule"),
        ((4096,), TypeError, "got int"),
        ((RUN(),), ValueError, "null pointer"),
        ((ctypes.CFUNCTYPE(None, POINTER)(print),), TypeError, r"None\(c_void_p\).*four pointers"),
        ((ctypes.CFUNCTYPE(None, *[ctypes.c_double] * 4)(print),), TypeError, "c_double"),
        ((ctypes.CFUNCTYPE(ctypes.c_int, *[POINTER] * 4)(print),), TypeError, "returns void"),
        ((ctypes.pythonapi.Py_IncRef,), TypeError, "needs the GIL"),
        ((capsule(NOTHING, WRONG_NAME),), TypeError, r"double \(double"),
        ((NOTHING, 3), TypeError, "args must be bytes"),
        ((NOTHING, "text"), TypeError, "args must be bytes"),
    ],
)
def test_a_wrong_function_or_args_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        Kernel(*arguments)


@pytest.mark.parametrize(
    ("tensors", "error", "message"),
    [
        (np.ones((2, 2)), TypeError, "must be a list of arrays"),
        ([np.ones(2), [1, 2]], TypeError, r"tensors\[1\] must be an array"),
        ([np.array([None])], TypeError, "Python objects"),
        ([b"fixed"], ValueError, r"tensors\[0\] is read-only"),
        ([np.ones(2, np.dtype("f4").newbyteorder())], ValueError, "byte-swapped"),
        ([np.ones(9, np.uint8)[1:].view(np.float32)], ValueError, "misaligned"),
    ],
)
def test_wrong_tensors_are_refused(tensors, error, message):
    with pytest.raises(error, match=message):
        run(Kernel(NOTHING), LINE, Hints(0), tensors=tensors)


def test_a_bare_function_takes_no_tensors():
    with pytest.raises(TypeError, match=r"wrap compiled code in armcore\.scheduler\.Kernel"):
        run(NOTHING, LINE, Hints(0), tensors=[np.ones(2)])
