"""Build the native solver's loops, which are in svm_qp/compiled. Everything else is declared in pyproject.toml.

The loops are optional: if any cannot be compiled, the package is installed with none. With SVM_QP_BOUNDS_CHECKS=1
they check every index, and a failure to compile is an error.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

FOLDER = Path("svm_qp/compiled")
IS_CHECKED = os.environ.get("SVM_QP_BOUNDS_CHECKS") == "1"
BUILD = "build/checked" if IS_CHECKED else "build"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_CHECKED,
    "wraparound": False,
    "initializedcheck": IS_CHECKED,
    "cdivision": True,
}
AS_WRITTEN = "# rounding: as written"
"""A module with this line keeps the order of its sums. In any other they may be reordered, so that they vectorise."""


class BuildLoops(build_ext):
    """Compiles all the modules or none, on every core."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True

    def build_extensions(self) -> None:
        is_optional = all(extension.optional for extension in self.extensions)
        for extension in self.extensions:
            extension.optional = False  # or setuptools would go on with the others
            extension.extra_compile_args = self.flags(Path(extension.sources[0]))
            (translated,) = cythonize(extension, build_dir=f"{BUILD}/cython", compiler_directives=DIRECTIVES)
            extension.sources = translated.sources
        try:
            super().build_extensions()
        except (CCompilerError, ExecError, PlatformError) as error:
            if not is_optional:
                raise
            self.warn(f"svm-qp will lack its native solver, which could not be compiled: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
                if self.editable_mode:  # what an earlier build left beside the sources is out of date
                    Path(self.get_ext_filename(extension.name)).unlink(missing_ok=True)
            self.extensions = []

    def flags(self, source: Path) -> list[str]:
        """The compiler's flags for this module. None of them names a processor."""
        if self.compiler.compiler_type == "msvc":
            return ["/O2", "/std:c++17"]
        flags = ["-O3", "-g0", "-std=c++17", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
        if AS_WRITTEN in source.read_text(encoding="utf-8"):
            return flags
        return [*flags, "-fassociative-math", "-fno-signed-zeros"]  # infinities keep their meaning: bounds have them


extensions = [
    Extension(
        f"svm_qp.compiled.{source.stem}",
        [source.as_posix()],
        include_dirs=[FOLDER.as_posix()],
        depends=[header.as_posix() for header in FOLDER.glob("*.hpp")],
        language="c++",
        optional=not IS_CHECKED,
    )
    for source in sorted(FOLDER.glob("*.pyx"))
]
setup(ext_modules=extensions, cmdclass={"build_ext": BuildLoops}, options={"build": {"build_base": BUILD}})
