"""Builds the scheduler and planners once, and each kernel family once for every instruction set.

ARMCORE_TARGETS (comma-separated) builds only some targets, ARMCORE_FAMILIES only some kernel
families, ARMCORE_OPENMP=0 builds without threads, and ARMCORE_SANITIZE=1 builds with
AddressSanitizer and UBSan. ARMCORE_JOBS limits the compilers run at once. CC, CFLAGS and
LDFLAGS work as usual.
"""

import os
import sysconfig
import tempfile
import warnings
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni")]
X86_TARGETS = {"avx2": AVX2, "avx512": AVX2 + AVX512}
ARM_TARGETS = {"neon": [], "neon_dot": ["-march=armv8.2-a+dotprod"]}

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
INCLUDES = ["pyx/include", "pyx/simd", "pyx/scheduler", "pyx/kernels"]
FAMILIES = {path.stem: path for path in sorted(Path("pyx/kernels").rglob("*.pyx"))}


def chosen(variable: str, known: list[str]) -> list[str]:
    names = os.environ.get(variable, "").replace(",", " ").split() or known
    if unknown := set(names) - set(known):
        raise SystemExit(f"{variable} names {sorted(unknown)}; expected some of {known}")
    return names


def target_flags() -> dict[str, list[str]]:
    platform = sysconfig.get_platform()
    if platform.endswith("x86_64"):
        return {"portable": [], **X86_TARGETS}
    if platform.endswith(("aarch64", "arm64")):
        return {"portable": [], **ARM_TARGETS}
    return {"portable": []}


def translate(name: str, source: str, **directives: bool) -> Extension:
    extension = Extension(name, [source], include_dirs=INCLUDES, depends=HEADERS)
    return cythonize(
        [extension],
        build_dir=str(GENERATED),
        include_path=INCLUDES,
        compiler_directives=DIRECTIVES | directives,
    )[0]


def kernel_extensions(family: str) -> list[Extension]:
    """One translation to C serves every target; a stub gives each its own object file."""
    # Cython also enters this name in sys.modules, where a bare one would shadow a user's module.
    name = f"armcore._native.{family}"
    translated = Path(translate(name, str(FAMILIES[family]), binding=False).sources[0])
    flags = target_flags()
    extensions = []
    for target in chosen("ARMCORE_TARGETS", list(flags)):
        stub = GENERATED / target / translated.name
        if not stub.exists():
            stub.parent.mkdir(parents=True, exist_ok=True)
            stub.write_text(f'#include "../{translated.relative_to(GENERATED)}"\n')
        macros = [
            (f"ARMCORE_{target.upper()}", "1"),
            ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
        ]
        extensions.append(
            Extension(
                f"armcore._native.{target}.{family}",
                [str(stub)],
                include_dirs=INCLUDES,
                depends=[str(translated), *HEADERS],
                define_macros=macros,
                extra_compile_args=list(flags[target]),
            )
        )
    return extensions


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or int(os.environ.get("ARMCORE_JOBS", os.cpu_count() or 1))

    def accepts(self, code: str, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(code)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_shared_object(objects, f"{source}.so", extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self) -> list[str]:
        code = "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }\n"
        if os.environ.get("ARMCORE_OPENMP") != "0" and self.accepts(code, ["-fopenmp"]):
            return ["-fopenmp"]
        warnings.warn("building without OpenMP: kernels will run on one thread", stacklevel=1)
        return []

    def build_extensions(self) -> None:
        is_clang = not self.accepts("#ifdef __clang__\n#error Clang\n#endif\nint probe;\n", [])
        for extension in self.extensions:
            extension.extra_compile_args += COMMON_FLAGS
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
                is_x86 = extension.name.split(".")[2] in X86_TARGETS
                extension.extra_compile_args += GCC_KERNEL_FLAGS + GCC_X86_FLAGS * is_x86
            if os.environ.get("ARMCORE_SANITIZE") == "1":
                extension.extra_compile_args += SANITIZER_FLAGS
                extension.extra_link_args += SANITIZERS
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(*extension.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


def extensions() -> list[Extension]:
    scheduler = translate("armcore._native.scheduler", "pyx/scheduler/scheduler.pyx")
    scheduler.include_dirs = [*INCLUDES, numpy.get_include()]
    families = chosen("ARMCORE_FAMILIES", list(FAMILIES))
    planning = translate("armcore._native.planning", "pyx/planning/planning.pyx", binding=False)
    kernels = [module for family in families for module in kernel_extensions(family)]
    return [scheduler, planning, *kernels]


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildExtensions})
