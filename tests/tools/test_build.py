"""What setup.py makes of a compiler, and what a test run says of the targets that it left out."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import armcore as ac
from armcore._native import scheduler as native
from armcore.runtime import cpu
from tests.safety import jobs
from tests.support.processes import run_python
from tests.support.targets import unexecuted_targets

ROOT = Path(__file__).parents[2]
TARGETS = ["portable", "avx2", "avx512bw", "avx512", "neon", "neon_dot"]

# Runs setup.py up to the point of compiling, and prints each module's flags by its folder.
_CONFIGURE = """
    import json, os, runpy, sys
    import Cython.Build
    from setuptools.command.build_ext import build_ext

    def report(self):
        print(json.dumps({e.name.split(".")[2]: e.extra_compile_args for e in self.extensions}))

    def translate(extensions, build_dir, **_):
        extensions[0].sources = [f"{build_dir}/translated.c"]
        os.makedirs(build_dir, exist_ok=True)
        with open(extensions[0].sources[0], "w") as translated:
            translated.write(os.environ.get("TRANSLATED", "TARGET_NAME"))
        return extensions

    Cython.Build.cythonize, build_ext.build_extensions = translate, report
    build_ext.copy_file = lambda *_: None
    os.chdir(os.environ["PROJECT"])
    sys.argv = ["setup.py", "-q", "build_ext"]
    runpy.run_path("setup.py")
"""

# The real compiler, except that it predefines the macro of another architecture.
_DISGUISE = """#!/bin/sh
case "$*" in
    *"-arch arm64"*"-arch x86_64"*-dM*) exit 1 ;;
    *"-arch arm64"*-dM*) echo "#define __aarch64__ 1" ;;
    *"-arch x86_64"*-dM*) echo "#define __x86_64__ 1" ;;
    *-dM*) echo "#define $MACRO 1" ;;
    *) exec cc "$@" ;;
esac
"""


@pytest.fixture
def configure(tmp_path):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    if not (ROOT / "setup.py").exists() or not shutil.which("cc"):
        pytest.skip("needs the sources and a compiler")
    shutil.copy(ROOT / "setup.py", tmp_path)
    shutil.copytree(ROOT / "pyx", tmp_path / "pyx")
    (tmp_path / "disguised").write_text(_DISGUISE)
    (tmp_path / "disguised").chmod(0o755)

    def flags(**environment):
        usual = {"ARMCORE_TARGETS": "", "ARMCORE_FAMILIES": "target", "ARMCORE_OPENMP": ""}
        modules = json.loads(run_python(_CONFIGURE, PROJECT=str(tmp_path), **usual | environment))
        del modules["planning"]
        return modules

    return flags


@pytest.fixture
def disguised(configure, tmp_path):
    compiler = {"CC": str(tmp_path / "disguised"), "ARMCORE_OPENMP": "0", "CFLAGS": "-O2"}
    platform = {"_PYTHON_HOST_PLATFORM": "macosx-11.0-universal2"}
    return lambda **environment: configure(**compiler | platform | environment)


@pytest.mark.parametrize(
    ("macro", "targets"),
    [
        ("__x86_64__", ["avx2", "avx512bw", "avx512"]),
        ("__aarch64__", ["neon", "neon_dot"]),
        ("__riscv", []),
    ],
)
def test_the_compiler_decides_the_targets_whatever_the_platform_is_called(
    disguised, macro, targets
):
    assert list(disguised(MACRO=macro)) == ["scheduler", "portable", *targets]


@pytest.mark.parametrize("code", ["vf_fma", "vi_dot_pair", "HAS_QUAD_DOT", "HAS_VNNI"])
def test_targets_of_one_header_share_a_family_that_has_no_integer_products(disguised, code):
    compiled = list(disguised(MACRO="__x86_64__", TRANSLATED=code))
    assert compiled[1:] == TARGETS[: 3 if code == "vf_fma" else 4]
    alone = disguised(MACRO="__x86_64__", TRANSLATED=code, ARMCORE_TARGETS="avx512")
    assert list(alone) == ["scheduler", "avx512"]


def test_a_universal_build_compiles_each_target_for_its_own_architecture(disguised):
    modules = disguised(CFLAGS="-arch arm64 -arch x86_64")
    own = {
        name: flags[flags.index("-arch") + 1] for name, flags in modules.items() if "-arch" in flags
    }
    assert list(modules) == ["scheduler", *TARGETS]
    assert own == {name: "arm64" if "neon" in name else "x86_64" for name in TARGETS[1:]}


def test_a_target_of_another_architecture_is_refused(disguised):
    with pytest.raises(AssertionError, match=r"ARMCORE_TARGETS names \['avx2'\].*neon"):
        disguised(MACRO="__aarch64__", ARMCORE_TARGETS="avx2")


@jobs.needs_openmp
@pytest.mark.parametrize(
    ("missing", "threaded"),
    [("omp_pause_resource_all", True), ("omp_get_num_places", True), ("omp_get_num_procs", False)],
)
def test_the_build_does_without_an_openmp_call_that_does_not_link(configure, missing, threaded):
    rename = f"-D{missing}=not_in_this_runtime"
    flags = configure(CFLAGS=rename)["scheduler"]
    assert ("-fopenmp" in flags, "-DHAS_omp_get_proc_bind" in flags) == (threaded, threaded)
    assert f"-DHAS_{missing}" not in flags
    # What is left of the header must not name the call.
    command = [*os.environ.get("CC", "cc").split(), *flags, "-E", ROOT / "pyx/scheduler/openmp.h"]
    assert missing not in subprocess.check_output(command, text=True).partition("HAS_OPENMP")[2]


_NEW_ROWS = """
[wider]
extends = "portable"
header = "wider.h"
flags = ["-DWIDER"]
features = ["2 > 1"]

[absent]
extends = "wider"
flags = ["-DABSENT"]
features = ["1 > 2"]

[after_absent]
extends = "absent"

[foreign]
extends = "wider"
architecture = "__no_such_cpu__"
"""

_DETECT = """
#include <stdio.h>
#include "targets.h"
int main(void) {
    for (int n = 0; n < TARGET_COUNT; n++) if (runs_target(n)) puts(target_names[n]);
}
"""


def test_a_row_is_all_that_the_build_and_the_detection_need(configure, tmp_path):
    with open(tmp_path / "pyx/targets.toml", "a") as table:
        table.write(_NEW_ROWS)
    modules = configure(ARMCORE_OPENMP="0")
    assert modules["after_absent"][:2] == ["-DWIDER", "-DABSENT"]
    assert "foreign" not in modules
    assert '"wider.h"' in (tmp_path / "build/cython/absent/translated.c").read_text()

    (tmp_path / "detect.c").write_text(_DETECT)
    subprocess.check_call(["cc", "-Ibuild/cython", "-Ipyx/scheduler", "detect.c"], cwd=tmp_path)
    detected = subprocess.check_output(tmp_path / "a.out", text=True).split()
    assert detected == [*native.runnable_targets(), "wider"]


@pytest.mark.parametrize(("instruction", "is_built"), [("nop", True), ("no_such_thing", False)])
def test_an_engine_that_the_compiler_lacks_is_left_out_with_a_warning(
    configure, tmp_path, instruction, is_built
):
    row = (
        f'[new]\nbase = "portable"\nflags = ["-DNEW"]\ninstruction = "{instruction}"\nfeatures = []'
    )
    (tmp_path / "pyx/engines.toml").write_text(row)
    settings = {"ARMCORE_FAMILIES": "new", "ARMCORE_TWINS": "", "ARMCORE_OPENMP": "0"}
    assert list(configure(**settings)) == ["scheduler", *["portable"] * is_built]
    if not is_built:
        with pytest.raises(AssertionError, match="building without new: the compiler is too old"):
            configure(**settings, PYTHONWARNINGS="error:building without new")


def test_unexecuted_targets_are_named_with_the_reason(monkeypatch):
    monkeypatch.setattr(native, "runnable_targets", lambda: TARGETS[:4])
    monkeypatch.setattr(cpu, "AVAILABLE", TARGETS[:3])
    expected = "could not execute: neon, neon_dot (not on this CPU); avx512 (not built)"
    assert unexecuted_targets() == expected


def test_a_test_run_ends_by_naming_them():
    test = f"{__file__}::{test_unexecuted_targets_are_named_with_the_reason.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    ending = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-2]
    assert ending == f"tested {ac.cpu_info().isa}; {unexecuted_targets()}"
