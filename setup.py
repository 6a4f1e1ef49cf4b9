"""Build the kernels once per CPU level, with OpenMP where the compiler has it.

NBFAST_OPENMP=0 builds without OpenMP. NBFAST_CHECKED=1 adds bounds checks and the address and
undefined-behaviour sanitizers. NBFAST_LEVELS=baseline,avx2 builds only those levels. On Windows,
NBFAST_COMPILER=mingw32 builds with MinGW's gcc, which unlike MSVC has vector extensions.
"""

import os
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CHECKED = os.environ.get("NBFAST_CHECKED") == "1"
COMPILER = os.environ.get("NBFAST_COMPILER")
KERNELS = Path("nbfast/_kernels")
LEVEL_FLAGS = {
    "baseline": [],
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
}
# Never -ffast-math: see csrc/vecmath.h. The kernels are written to be inlined into their loops.
GNU_FLAGS = [
    "-O3",
    "-g0",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
]
# Windows aligns the stack to 16 bytes only. With libgcc inside, a module needs none of MinGW's DLLs.
MINGW_FLAGS = (["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"], ["-static-libgcc"])
SANITIZERS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-wrapv"]
# Compile and link flags, in the order to try: gcc and clang, then Apple's clang with libomp.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
USES_OPENMP = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"
USES_PAUSE = "#include <omp.h>\nint main(void) { return omp_pause_resource_all(omp_pause_soft); }"


class BuildKernels(build_ext):
    def initialize_options(self) -> None:
        super().initialize_options()
        self.compiler = COMPILER

    def builds(self, program: str, compile_flags: list[str], link_flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        # With MinGW, each module would hold an OpenMP of its own.
        if os.environ.get("NBFAST_OPENMP") != "0" and COMPILER != "mingw32":
            if self.compiler.compiler_type == "msvc":
                return ["/openmp"], []
            for compile_flags, link_flags in OPENMP_FLAGS:
                if self.builds(USES_PAUSE, compile_flags, link_flags):
                    return [*compile_flags, "-DNBFAST_OPENMP_PAUSE"], link_flags
                if self.builds(USES_OPENMP, compile_flags, link_flags):
                    return compile_flags, link_flags
        self.warn("building without OpenMP: threads will share out whole blocks of genes")
        return [], []

    def build_extensions(self) -> None:
        compile_flags, link_flags = self.openmp_flags()
        if self.compiler.compiler_type != "msvc":
            extra = SANITIZERS if CHECKED else []
            compile_flags, link_flags = GNU_FLAGS + compile_flags + extra, link_flags + extra
        if COMPILER == "mingw32":
            compile_flags, link_flags = compile_flags + MINGW_FLAGS[0], link_flags + MINGW_FLAGS[1]
        for extension in self.extensions:
            extension.extra_compile_args += compile_flags
            extension.extra_link_args += link_flags
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        f"nbfast._kernels.{name}",
        [(KERNELS / f"{name}.pyx").as_posix()],
        include_dirs=["csrc"],
        depends=sorted(path.as_posix() for path in Path("csrc").glob("*.h")),
        extra_compile_args=list(flags),
        optional=bool(flags),  # An old compiler may not know the higher levels.
    )


has_levels = sysconfig.get_platform().endswith("x86_64") or COMPILER == "mingw32"
default_levels = ",".join(LEVEL_FLAGS) if has_levels else "baseline"
levels = os.environ.get("NBFAST_LEVELS", default_levels).split(",")
modules = {"machine": [], "matrices": [], "text": [], **{level: LEVEL_FLAGS[level] for level in levels}}

setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        [extension(name, flags) for name, flags in modules.items()],
        build_dir="build/checked" if CHECKED else "build/plain",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
)
