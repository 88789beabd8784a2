"""Builds the scheduler and planners once, and each kernel family once for every instruction set.

ARMCORE_TARGETS (comma-separated) builds only some targets, ARMCORE_FAMILIES only some kernel
families and engines, ARMCORE_OPENMP=0 builds without threads, and ARMCORE_SANITIZE=1 builds with
AddressSanitizer and UBSan. ARMCORE_TWINS=1 adds the engines' portable twins, for the tests.
ARMCORE_JOBS limits the compilers run at once. CC, CFLAGS and LDFLAGS work as usual.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Fusing is explicit in the SIMD headers, so that a result never depends on the optimiser.
COMMON_FLAGS = ["-O3", "-g0", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"]
# A register tile must unroll completely, or its accumulators live in memory.
GCC_KERNEL_FLAGS = [
    "--param=max-completely-peeled-insns=8000",
    "--param=max-completely-peel-times=40",
    "--param=max-peel-branches=400",
    "-fno-tree-loop-distribute-patterns",
    "-fno-unswitch-loops",
    "-fno-split-loops",
    "-fno-tree-loop-ivcanon",
    "-fno-ipa-cp-clone",
    "-fno-schedule-insns",
    "-fno-predictive-commoning",
    "-Wno-array-bounds",
    "-Wno-stringop-overread",
    "-Wno-discarded-qualifiers",
    "-Wno-psabi",
    "-Wno-unused-function",
]
# Keeps register copies out of the x86 tiles, but makes NEON's GEMM spill.
GCC_X86_FLAGS = ["-fno-tree-coalesce-vars"]
CLANG_KERNEL_FLAGS = ["-mllvm", "-unroll-threshold=8000", "-mllvm", "-unroll-runtime=false"]
# Unrolled tiles take minutes to instrument, and touch the same memory as their loops do.
SANITIZERS = ["-fsanitize=address,undefined"]
SANITIZER_FLAGS = [*SANITIZERS, "-Og", "-g1", "-fno-wrapv", "-fno-sanitize-address-use-after-scope"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}
GENERATED = Path("build/cython")
HEADERS = [str(path) for path in Path("pyx").glob("*/*.h")]
INCLUDES = ["pyx/include", "pyx/simd", "pyx/scheduler", "pyx/kernels", "pyx/engines"]
# What a family's C must mention, if it is to differ between two targets of one header.
TARGET_SPECIFIC = re.compile(r"HAS_\w*(QUAD_DOT|VNNI)|vi_dot|vi_add_pairs|TARGET_NAME")
FAMILIES = {path.stem: path for path in sorted(Path("pyx/kernels").rglob("*.pyx"))}


class Target(NamedTuple):
    """A row of pyx/targets.toml."""

    header: str = ""
    vector_bytes: int = 0
    architecture: str = ""
    flags: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    extends: str = ""


def read_targets() -> dict[str, Target]:
    targets: dict[str, Target] = {}
    for name, row in tomllib.loads(Path("pyx/targets.toml").read_text()).items():
        base = targets[row["extends"]] if "extends" in row else Target()
        added = {key: (*getattr(base, key), *row.get(key, ())) for key in ("flags", "features")}
        targets[name] = base._replace(**row | added)
    return targets


class Engine(NamedTuple):
    """A row of pyx/engines.toml."""

    base: str
    flags: list[str]
    instruction: str
    features: list[str]
    permission: str = "1"


TARGETS = read_targets()
ENGINES = {
    name: Engine(**row) for name, row in tomllib.loads(Path("pyx/engines.toml").read_text()).items()
}


def generate(path: Path, lines: list[str]) -> str:
    """An unchanged file keeps its date, so that nothing is rebuilt for it."""
    text = "\n".join([*lines, ""])
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return str(path)


def c_tests(function: str, tests: list[tuple[Target, list[str]]]) -> list[str]:
    """A function of an index. Each test is compiled only for its target's architecture."""
    lines = [f"static int {function}(int index) {{"]
    for index, (target, calls) in enumerate(tests):
        test = f"    if (index == {index}) return {' && '.join([*target.features, *calls]) or 1};"
        lines += [f"#if {target.architecture or 1}", test, "#endif"]
    return [*lines, "    return 0;", "}"]


def detection_header() -> str:
    """The targets' and engines' names, and the functions that say whether each can execute."""
    lines = ['#include "cpu_features.h"']
    for kind, table in (("target", TARGETS), ("engine", ENGINES)):
        names = ", ".join(f'"{name}"' for name in table)
        lines += [
            f"enum {{ {kind.upper()}_COUNT = {len(table)} }};",
            f"static const char *{kind}_names[] = {{{names}}};",
        ]
    engines = [(TARGETS[row.base], row) for row in ENGINES.values()]
    lines += c_tests("runs_target", [(target, []) for target in TARGETS.values()])
    lines += c_tests("runs_engine", [(base, row.features) for base, row in engines])
    lines += c_tests("permits_engine", [(base, [row.permission]) for base, row in engines])
    return generate(GENERATED / "targets.h", lines)


def chosen(variable: str, known: list[str]) -> list[str]:
    names = os.environ.get(variable, "").replace(",", " ").split() or known
    if unknown := set(names) - set(known):
        raise SystemExit(f"{variable} names {sorted(unknown)}; expected some of {known}")
    return names


def translate(name: str, source: str, **directives: bool) -> Extension:
    extension = Extension(name, [source], include_dirs=INCLUDES, depends=HEADERS)
    return cythonize(
        [extension],
        build_dir=str(GENERATED),
        include_path=INCLUDES,
        compiler_directives=DIRECTIVES | directives,
    )[0]


def translated_module(name: str, source: Path | str) -> Path:
    # Cython also enters this name in sys.modules, where a bare one would shadow a user's module.
    return Path(translate(f"armcore._native.{name}", str(source), binding=False).sources[0])


def compiled_for(target: str, name: str, translated: Path, extra_flags: list[str]) -> Extension:
    """One translation to C serves every target; a stub gives each its own object file."""
    row = TARGETS[target]
    flags, folder = [*row.flags, *extra_flags], ".".join([target, *name.split(".")[:-1]])
    stub = [
        f"/* {' '.join(flags)} */",  # So that other flags rebuild it.
        f"#define ARMCORE_{target.upper()} 1",
        f'#define TARGET_NAME "{target}"',
        f'#define TARGET_HEADER "{row.header}"',
        f"#define VECTOR_BYTES {row.vector_bytes}",
        f'#include "../{translated.relative_to(GENERATED)}"',
    ]
    return Extension(
        f"armcore._native.{target}.{name}",
        [generate(GENERATED / folder / translated.name, stub)],
        include_dirs=INCLUDES,
        depends=[str(translated), *HEADERS],
        define_macros=[("CYTHON_INLINE", "inline __attribute__((always_inline))")],
        extra_compile_args=flags,
    )


def kernel_extensions(family: str) -> list[Extension]:
    translated = translated_module(family, FAMILIES[family])
    targets = chosen("ARMCORE_TARGETS", list(TARGETS))
    return [compiled_for(target, family, translated, []) for target in targets]


def engine_extensions(name: str) -> list[Extension]:
    """The engine over its base, and if they are wanted its twin over every target."""
    row, targets = ENGINES[name], chosen("ARMCORE_TARGETS", list(TARGETS))
    builds = [(row.base, name, row.flags)] * (row.base in targets)
    if os.environ.get("ARMCORE_TWINS") == "1":
        builds += [(target, f"twins.{name}", ["-DENGINE_TWIN"]) for target in targets]
    if not builds:
        return []
    translated = translated_module(name, f"pyx/engines/{name}.pyx")
    return [compiled_for(target, module, translated, flags) for target, module, flags in builds]


def target_of(extension: Extension) -> str | None:
    folder = extension.name.split(".")[2]
    return folder if folder in TARGETS else None


def same_code(extension: Extension) -> str | None:
    """The name of an earlier target's module that would compile to the same instructions."""
    target, family = target_of(extension), extension.name.split(".", 3)[-1]
    if family not in FAMILIES or not (base := TARGETS[target].extends):
        return None
    is_specific = TARGET_SPECIFIC.search(Path(extension.depends[0]).read_text())
    if is_specific or TARGETS[base].header != TARGETS[target].header:
        return None
    return f"armcore._native.{base}.{family}"


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or int(os.environ.get("ARMCORE_JOBS", os.cpu_count() or 1))

    def accepts(self, code: str, flags: list[str]) -> bool:
        """Links a program, since a shared object may leave a missing function undefined."""
        link_flags = [*flags, *shlex.split(os.environ.get("LDFLAGS", ""))]
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(f"{code}\nint main(void) {{ return 0; }}\n")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self) -> list[str]:
        header = Path("pyx/scheduler/openmp.h").read_text()
        calls = set(re.findall(r"\b(omp_\w+)\(", header))
        required = calls - set(re.findall(r"\bHAS_(omp_\w+)", header))
        if os.environ.get("ARMCORE_OPENMP") != "0":
            code = "#include <omp.h>\nvoid *volatile probe = (void *){};"
            found = {call for call in calls if self.accepts(code.format(call), ["-fopenmp"])}
            if required <= found:
                return ["-fopenmp", *(f"-DHAS_{call}" for call in sorted(found))]
        warnings.warn("building without OpenMP: kernels will run on one thread", stacklevel=1)
        return []

    def predefined_macros(self, architecture: list[str]) -> set[str]:
        """Those of the compiler as configured, but with these -arch flags for its own."""
        command = shlex.split(re.sub(r" -arch \S+", "", shlex.join(self.compiler.compiler_so)))
        command += [*architecture, "-dM", "-E", "-x", "c", os.devnull]
        return set(re.findall(r"#define (\w+)", subprocess.check_output(command, text=True)))

    def buildable_targets(self) -> dict[str, list[str]]:
        """Each with the flags that pick its architecture. A universal build on macOS has several,
        and setuptools lets an extension's own -arch replace them."""
        names = re.findall(r" -arch (\S+)", shlex.join(self.compiler.compiler_so))
        targets = {name: [] for name, row in TARGETS.items() if not row.architecture}
        for flags in [["-arch", name] for name in names] or [[]]:
            macros = self.predefined_macros(flags)
            targets |= {name: flags for name, row in TARGETS.items() if row.architecture in macros}
        return targets

    def can_build(self, extension: Extension, architecture: list[str]) -> bool:
        name = extension.name.split(".", 3)[-1]
        if name not in ENGINES:
            return True
        code = f'void probe(void) {{ __asm__("{ENGINES[name].instruction}"); }}'
        if self.accepts(code, extension.extra_compile_args + architecture):
            return True
        warnings.warn(f"building without {name}: the compiler is too old for it", stacklevel=1)
        return False

    def build_extensions(self) -> None:
        is_clang = "__clang__" in self.predefined_macros([])
        buildable = self.buildable_targets()
        wanted = [None, *chosen("ARMCORE_TARGETS", list(buildable))]
        self.extensions[:] = [
            module
            for module in self.extensions
            if target_of(module) in wanted
            and self.can_build(module, buildable.get(target_of(module), []))
        ]
        for extension in self.extensions:
            architecture = buildable.get(target_of(extension), [])
            extension.extra_compile_args += COMMON_FLAGS + architecture
            extension.extra_link_args += architecture
            if extension.name == "armcore._native.scheduler":
                openmp = self.openmp_flags()
                extension.extra_compile_args += openmp
                extension.extra_link_args += openmp
            elif extension.name == "armcore._native.planning":
                # It mostly handles Python objects.
                extension.extra_compile_args += ["-O1", "-Wno-unused-function"]
            elif is_clang:
                extension.extra_compile_args += CLANG_KERNEL_FLAGS
            else:
                is_x86 = TARGETS[target_of(extension)].architecture == "__x86_64__"
                extension.extra_compile_args += GCC_KERNEL_FLAGS + GCC_X86_FLAGS * is_x86
            if os.environ.get("ARMCORE_SANITIZE") == "1":
                extension.extra_compile_args += SANITIZER_FLAGS
                extension.extra_link_args += SANITIZERS
        self.build_or_copy()

    def build_or_copy(self) -> None:
        modules = list(self.extensions)
        names = {module.name for module in modules}
        copies = {module.name: name for module in modules if (name := same_code(module)) in names}
        self.extensions[:] = [module for module in modules if module.name not in copies]
        super().build_extensions()
        self.extensions[:] = modules
        for copy, original in copies.items():
            destination = Path(self.get_ext_fullpath(copy))
            destination.parent.mkdir(parents=True, exist_ok=True)
            self.copy_file(self.get_ext_fullpath(original), str(destination))

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(*extension.name.split(".")[:-1]).mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


def extensions() -> list[Extension]:
    scheduler = translate("armcore._native.scheduler", "pyx/scheduler/scheduler.pyx")
    scheduler.include_dirs = [*INCLUDES, str(GENERATED), numpy.get_include()]
    scheduler.depends = [*scheduler.depends, detection_header()]
    families = chosen("ARMCORE_FAMILIES", [*FAMILIES, *ENGINES])
    planning = translate("armcore._native.planning", "pyx/planning/planning.pyx", binding=False)
    kernels = [
        module
        for name in families
        for module in (engine_extensions if name in ENGINES else kernel_extensions)(name)
    ]
    return [scheduler, planning, *kernels]


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildExtensions})
