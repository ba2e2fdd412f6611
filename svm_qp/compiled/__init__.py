"""The native solver's loops, in Cython. They are compiled when the package is built, if there is a C++ compiler."""

from functools import cache
from importlib import import_module
from pathlib import Path


@cache
def failure() -> str | None:
    """Load every compiled module, and return why one cannot be loaded; None if all can.

    Each module has a stub, which is installed whether or not the module was compiled.
    """
    for stub in sorted(Path(__file__).parent.glob("*.pyi")):
        try:
            import_module(f"{__name__}.{stub.stem}")
        except ModuleNotFoundError:
            return "it was not compiled when svm-qp was installed, which takes a C++ compiler and Python's headers"
        except (ImportError, TypeError) as error:  # Cython raises the second if SciPy's BLAS has other signatures
            return f"its compiled code does not load ({error})"
    return None
