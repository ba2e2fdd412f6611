"""LAPACK's Cholesky factorisations, in place, and so that Ctrl-C does not wait for a long one.

`scipy.linalg.lapack` holds the interpreter's lock. A large matrix therefore goes to the same routine through
the address that `scipy.linalg.cython_lapack` publishes.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack, lapack

from formulations.numerics.arrays import Array
from svm_qp.runtime import interrupts

_LONG_ORDER = 1_500


def cholesky(A: Array) -> int:
    """Overwrite the lower triangle of A, which is in Fortran order, with L, where A = L L'.

    Returns 0, or the order of the first leading block that is not positive definite.
    """
    _require_fortran(A)
    if len(A) <= _LONG_ORDER or not _routine("dpotrf"):
        return int(lapack.dpotrf(A, lower=True, overwrite_a=True, clean=False)[1])
    n = np.array([len(A)], np.intc)
    info = np.zeros(1, np.intc)
    _call_on_lower("dpotrf", n, A, n, info)
    return int(info[0])


def pivoted_cholesky(A: Array, tol: float) -> tuple[Array, int]:
    """The same for A[order][:, order], until no pivot exceeds `tol`. Returns the order, and L's number of columns."""
    _require_fortran(A)
    if len(A) <= _LONG_ORDER or not _routine("dpstrf"):
        _, pivots, columns, _ = lapack.dpstrf(A, tol=tol, lower=True, overwrite_a=True)
        return pivots - 1, int(columns)
    n = np.array([len(A)], np.intc)
    rank, info = np.zeros(1, np.intc), np.zeros(1, np.intc)
    pivots = np.zeros(len(A), np.intc)
    workspace = np.empty(2 * len(A))
    _call_on_lower("dpstrf", n, A, n, pivots, rank, np.array([tol], float), workspace, info)
    return pivots - 1, int(rank[0])


def _require_fortran(A: Array) -> None:
    if A.shape != (len(A), len(A)) or A.dtype != np.float64 or not (A.flags.f_contiguous and A.flags.writeable):
        raise ValueError("A factorisation in place needs a square, writeable float64 matrix in Fortran order.")


def _call_on_lower(name: str, *arrays: Array) -> None:
    routine = _routine(name)
    assert routine is not None
    interrupts.interruptible(lambda: routine(b"L", *(ctypes.c_void_p(array.ctypes.data) for array in arrays)))


@cache
def _routine(name: str) -> Callable[..., Any] | None:
    """None if this build of SciPy does not publish it with C's int."""
    capsule = getattr(cython_lapack, "__pyx_capi__", {}).get(name)
    if capsule is None:
        return None
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = signature_of(capsule)
    if not signature.startswith(b"void (char *, int *"):
        return None
    return ctypes.CFUNCTYPE(None)(address_of(capsule, signature))
