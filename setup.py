"""Build the native solver's loops, which are in svm_qp/compiled. Everything else is declared in pyproject.toml.

The loops are optional: if they cannot be compiled, the package is installed without them. With
SVM_QP_BOUNDS_CHECKS=1 they check every index, and a failure to compile is an error.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDER = Path("svm_qp/compiled")
IS_CHECKED = os.environ.get("SVM_QP_BOUNDS_CHECKS") == "1"
AS_WRITTEN = "# rounding: as written"
"""A module with this line keeps the order of its sums. In any other they may be reordered, so that they vectorise."""


class BuildLoops(build_ext):
    """Compiles on every core, with flags that suit the compiler. None of them names a processor."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True

    def build_extensions(self) -> None:
        for extension in self.extensions:
            source = FOLDER / f"{extension.name.rpartition('.')[2]}.pyx"
            if self.compiler.compiler_type == "msvc":
                extension.extra_compile_args = ["/O2", "/std:c++17"]
                continue
            flags = ["-O3", "-g0", "-std=c++17", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
            if AS_WRITTEN not in source.read_text(encoding="utf-8"):  # infinities keep their meaning: bounds have them
                flags += ["-fassociative-math", "-fno-signed-zeros"]
            extension.extra_compile_args = flags
        super().build_extensions()


extensions = cythonize(
    [
        Extension(
            f"svm_qp.compiled.{source.stem}",
            [source.as_posix()],
            include_dirs=[FOLDER.as_posix()],
            depends=[header.as_posix() for header in FOLDER.glob("*.hpp")],
            language="c++",
        )
        for source in sorted(FOLDER.glob("*.pyx"))
    ],
    build_dir="build/checked" if IS_CHECKED else "build/cython",
    compiler_directives={
        "language_level": 3,
        "boundscheck": IS_CHECKED,
        "wraparound": False,
        "initializedcheck": IS_CHECKED,
        "cdivision": True,
    },
)
for each in extensions:
    each.optional = not IS_CHECKED  # cythonize drops this setting

setup(ext_modules=extensions, cmdclass={"build_ext": BuildLoops})
