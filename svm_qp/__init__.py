"""Solve support vector machines as convex programs, with a proof of how near the optimum each answer is.

Problems are stated with the `formulations` package. Each name here is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from formulations.errors import NotPSDError, NotSeparableError
    from svm_qp.auditing import audit
    from svm_qp.certifying import certify, check_duality
    from svm_qp.comparison import compare
    from svm_qp.duality.certificate import Certificate
    from svm_qp.errors import NotCertifiedWarning
    from svm_qp.exact import prove
    from svm_qp.explorer import explore
    from svm_qp.homework import check_model
    from svm_qp.own_problems import compare_problems
    from svm_qp.selection.cross_validation import cross_validate
    from svm_qp.selection.left_out import leave_one_out
    from svm_qp.selection.path import c_path
    from svm_qp.solution import Solution
    from svm_qp.solvers.registry import available_solvers, register_solver
    from svm_qp.solving import solve
    from svm_qp.storage import load

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "NotCertifiedWarning",
    "NotPSDError",
    "NotSeparableError",
    "Solution",
    "audit",
    "available_solvers",
    "c_path",
    "certify",
    "check_duality",
    "check_model",
    "compare",
    "compare_problems",
    "cross_validate",
    "explore",
    "leave_one_out",
    "load",
    "prove",
    "register_solver",
    "solve",
]

_HOMES = {
    "Certificate": "svm_qp.duality.certificate",
    "NotCertifiedWarning": "svm_qp.errors",
    "NotPSDError": "formulations.errors",
    "NotSeparableError": "formulations.errors",
    "Solution": "svm_qp.solution",
    "audit": "svm_qp.auditing",
    "available_solvers": "svm_qp.solvers.registry",
    "c_path": "svm_qp.selection.path",
    "certify": "svm_qp.certifying",
    "check_duality": "svm_qp.certifying",
    "check_model": "svm_qp.homework",
    "compare": "svm_qp.comparison",
    "compare_problems": "svm_qp.own_problems",
    "cross_validate": "svm_qp.selection.cross_validation",
    "explore": "svm_qp.explorer",
    "leave_one_out": "svm_qp.selection.left_out",
    "load": "svm_qp.storage",
    "prove": "svm_qp.exact",
    "register_solver": "svm_qp.solvers.registry",
    "solve": "svm_qp.solving",
}
_SUBMODULES = ("estimators", "plot", "theory")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return import_module(f"svm_qp.{name}")
    raise AttributeError(f"module 'svm_qp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
