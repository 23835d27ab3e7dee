"""Build the kernels: pylod/_kernels/NAME.pyx wraps src_c/NAME/*.c, compiled per instruction set.

PYLOD_OPENMP=0 builds without threads. PYLOD_WERROR=1 makes warnings in src_c/ errors.
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("pylod uses the stable ABI, which free-threaded Python lacks: use a regular build")

ISA_FLAGS: dict[str, list[str]] = {"portable": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    ISA_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    if sys.platform == "win32":  # GCC cannot align the stack for wide vectors there
        ISA_FLAGS["avx2"].append("-Wa,-muse-unaligned-vector-move")
    ISA_FLAGS["avx512"] = ISA_FLAGS["avx2"] + [
        f"-mavx512{part}" for part in ("f", "dq", "bw", "vl")
    ]

KERNEL_FLAGS = ["-std=c11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-wrapv"]
KERNEL_FLAGS += ["-fvisibility=hidden", "-D_POSIX_C_SOURCE=200809L"]
KERNEL_FLAGS += ["-Wall", "-Wextra", "-Wshadow", "-Wvla", "-Wno-unknown-pragmas"]
if os.environ.get("PYLOD_WERROR") == "1":
    KERNEL_FLAGS.append("-Werror")

WITH_TERMS = "fit", "infer", "sampled", "shapes"  # these link src_c/terms/ too

# (compiler flags, linker flags) to try in turn; the second pair is Apple's clang.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROBE = "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }\n"


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise CompileError("pylod's kernels use vector extensions: build with GCC or clang")
        self.openmp_compile, self.openmp_link = self.find_openmp()
        super().build_extensions()

    def get_libraries(self, ext: Extension) -> list[str]:
        """MinGW would link one version's DLL, and not that of the stable ABI."""
        return (
            [*ext.libraries, "python3"] if sys.platform == "win32" else super().get_libraries(ext)
        )

    def find_openmp(self) -> tuple[list[str], list[str]]:
        candidates = [] if os.environ.get("PYLOD_OPENMP") == "0" else OPENMP_FLAGS
        for compile_flags, link_flags in candidates:
            with tempfile.TemporaryDirectory() as folder:
                probe = Path(folder, "probe.c")
                probe.write_text(OPENMP_PROBE)
                try:
                    objects = self.compiler.compile(
                        [str(probe)], folder, extra_postargs=compile_flags
                    )
                    # As a library, like the kernels: an executable would be linked without LDFLAGS.
                    self.compiler.link_shared_object(
                        objects, "probe.so", folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        print("pylod: building without OpenMP; the kernels will use one thread", file=sys.stderr)
        return [], []

    def build_extension(self, ext: Extension) -> None:
        built = Path(self.get_ext_fullpath(ext.name))
        changed = max(Path(source).stat().st_mtime for source in ext.sources + ext.depends)
        if not self.force and built.exists() and built.stat().st_mtime > changed:
            return
        for isa, flags in ISA_FLAGS.items():
            ext.extra_objects += self.compiler.compile(
                [source for source in ext.depends if source.endswith(".c")],
                output_dir=os.path.join(self.build_temp, ext.name, isa),
                macros=[*ext.define_macros, ("PYLOD_ISA", isa)],
                include_dirs=ext.include_dirs,
                extra_postargs=KERNEL_FLAGS + flags + self.openmp_compile,
            )
        ext.extra_compile_args += self.openmp_compile
        ext.extra_link_args += self.openmp_link
        super().build_extension(ext)


def extension(wrapper: Path) -> Extension:
    folders = [wrapper.stem, "common", *["terms"] * (wrapper.stem in WITH_TERMS)]
    folders += ["sparse"] * (wrapper.stem == "fit")  # for its E-step
    sources = [source for folder in folders for source in Path("src_c", folder).glob("*.[ch]")]
    return Extension(
        f"pylod._kernels.{wrapper.stem}",
        [wrapper.as_posix()],
        depends=sorted(source.as_posix() for source in sources),
        include_dirs=["src_c"],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("PYLOD_N_ISAS", str(len(ISA_FLAGS)))],
        extra_compile_args=["-O1", "-g0"],  # the wrappers hold no hot loops
        libraries=[] if sys.platform == "win32" else ["m"],
        py_limited_api=True,
    )


setup(
    ext_modules=cythonize(
        [extension(wrapper) for wrapper in sorted(Path("pylod/_kernels").glob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "show_performance_hints": False},
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
