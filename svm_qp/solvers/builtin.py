"""What is particular to OSQP, ECOS and Clarabel."""

from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from formulations.formulation import Formulation
from svm_qp.solvers.through_cvxpy import SIGNALS, CvxpySolver


class Osqp(CvxpySolver):
    """OSQP catches Ctrl-C itself, and takes no cones."""

    def refusal(self, formulation: Formulation) -> str | None:
        if formulation.cone == "quadratic":
            return None
        return f"it solves quadratic programs with linear constraints only, and this is a {formulation.cone} program"

    def exclusive(self) -> AbstractContextManager[Any]:
        return SIGNALS

    def inspect(self, raw: Any) -> Any:
        if raw.info.status == "interrupted":
            raise KeyboardInterrupt
        return raw


class Ecos(CvxpySolver):
    """ECOS catches Ctrl-C itself, and has no clock."""

    keeps_time = False

    def exclusive(self) -> AbstractContextManager[Any]:
        return SIGNALS

    def inspect(self, raw: Any) -> Any:
        if raw["info"]["exitFlag"] == -4:
            raise KeyboardInterrupt
        if raw["info"]["exitFlag"] in (-2, -3):  # numerical trouble: its best iterate is still worth judging
            raw["info"]["exitFlag"] = 10
        return raw


class Clarabel(CvxpySolver):
    """Clarabel's last iterate is worth judging when it stalls, though cvxpy would throw it away."""

    def inspect(self, raw: Any) -> Any:
        if str(raw.status) not in ("InsufficientProgress", "NumericalError"):
            return raw
        kept = ("x", "z", "obj_val", "solve_time", "iterations")
        return SimpleNamespace(status="AlmostSolved", **{name: getattr(raw, name) for name in kept})


def _timed(time_limit: float | None, **keywords: Any) -> dict[str, Any]:
    return keywords if time_limit is None else {**keywords, "time_limit": time_limit}


OSQP = Osqp(
    "osqp",
    "OSQP",
    # Its own polishing prints unasked, and the finish does that job. A first-order method "detects"
    # infeasibility in hard problems that are feasible, unless it is asked to be very sure.
    lambda tol, time_limit: _timed(
        time_limit, eps_abs=tol, eps_rel=tol, max_iter=10_000, polishing=False, eps_prim_inf=1e-9, eps_dual_inf=1e-9
    ),
    "first-order (ADMM); quadratic programs",
    "pip install osqp",
)
ECOS = Ecos(
    "ecos",
    "ECOS",
    lambda tol, time_limit: {"abstol": tol, "reltol": tol, "feastol": tol, "max_iters": 200},
    "interior point; cone programs; cannot stop at a time limit; GPL",
    "pip install ecos (it is GPL, and needs a C compiler where it has no wheel)",
)
CLARABEL = Clarabel(
    "clarabel",
    "CLARABEL",
    lambda tol, time_limit: _timed(time_limit, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol),
    "interior point; cone programs",
    "pip install clarabel",
)
