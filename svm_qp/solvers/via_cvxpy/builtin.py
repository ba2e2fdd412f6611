"""What is particular to each of the solvers that come with cvxpy."""

import warnings
from types import SimpleNamespace
from typing import Any

import scipy.sparse as sp

from svm_qp.runtime import interrupts, threads
from svm_qp.solvers.base import CONES, Structure
from svm_qp.solvers.via_cvxpy.keywords import KEYWORDS
from svm_qp.solvers.via_cvxpy.signals import interrupt_flag, run_with_own_handler
from svm_qp.solvers.via_cvxpy.solver import Call, CvxpySolver


class Osqp(CvxpySolver):
    """OSQP catches Ctrl-C itself, and takes no cones."""

    def refusal(self, structure: Structure) -> str | None:
        if structure.cone in ("linear", "quadratic"):
            return None
        return f"it solves quadratic programs with linear constraints only, and this is a {structure.cone} program"

    def execute(self, call: Call) -> Any:
        return run_with_own_handler(call, interrupt_flag("osqp.ext_builtin", "osqp_is_interrupted"))

    def inspect(self, raw: Any) -> Any:
        if raw.info.status == "interrupted":
            raise KeyboardInterrupt
        return raw


class Ecos(CvxpySolver):
    """ECOS catches Ctrl-C itself. Near the optimum it then says "inaccurate", and not that it was interrupted."""

    def execute(self, call: Call) -> Any:
        if (G := call.data.get("G")) is not None and not G.nnz:  # ECOS would crash the interpreter
            raise ValueError("no inequality depends on the variables")
        flag = interrupt_flag("_ecos", "check_ctrlc")
        if flag is None:  # only its exit flag can tell, so put "inaccurate" out of its reach
            for name in ("abstol_inacc", "reltol_inacc", "feastol_inacc"):
                call.keywords.setdefault(name, 1e-300)
        return run_with_own_handler(call, flag)

    def inspect(self, raw: Any) -> Any:
        if raw["info"]["exitFlag"] == -4:
            raise KeyboardInterrupt
        if raw["info"]["exitFlag"] in (-2, -3):  # numerical trouble: its best iterate is still worth judging
            raw["info"]["exitFlag"] = 10
        return raw


class Scs(CvxpySolver):
    """SCS catches Ctrl-C itself."""

    def execute(self, call: Call) -> Any:
        return run_with_own_handler(call)

    def inspect(self, raw: Any) -> Any:
        if raw["info"]["status_val"] == -5:
            raise KeyboardInterrupt
        return raw


class Clarabel(CvxpySolver):
    """Clarabel's last iterate is worth judging when it stalls, though cvxpy would throw it away."""

    def execute(self, call: Call) -> Any:
        call.keywords.setdefault("max_threads", threads.thread_count())
        return interrupts.interruptible(lambda: self._solve(call))

    @staticmethod
    def _solve(call: Call) -> Any:
        """What cvxpy does, and a callback that stops the iterations after Ctrl-C, for which cvxpy has no place."""
        import clarabel
        from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
        from cvxpy.reductions.solvers.solving_chain import _validate_problem_data

        data, order = call.data, len(call.data["c"])
        _validate_problem_data(data)
        P = sp.triu(data.get("P", sp.csc_array((order, order))), format="csc")
        settings = call.chain.solver.parse_solver_opts(call.verbose, call.keywords)
        solver = clarabel.DefaultSolver(
            P, data["c"], data["A"], data["b"], dims_to_solver_cones(data["dims"]), settings
        )
        solver.set_termination_callback(lambda info: interrupts.abandoned())
        return solver.solve()

    def inspect(self, raw: Any) -> Any:
        if str(raw.status) not in ("InsufficientProgress", "NumericalError"):
            return raw
        kept = ("x", "z", "obj_val", "solve_time", "iterations")
        return SimpleNamespace(status="AlmostSolved", **{name: getattr(raw, name) for name in kept})


class Highs(CvxpySolver):
    """HiGHS fixes its number of threads once for each thread that calls it, and each call here has a new one."""

    def execute(self, call: Call) -> Any:
        call.keywords.update(call.keywords.pop("highs_options", {}))
        call.keywords.setdefault("threads", threads.thread_count())
        return super().execute(call)


class Scipy(CvxpySolver):
    """SciPy only warns of a bad option, and runs without it."""

    def execute(self, call: Call) -> Any:
        from scipy.optimize import OptimizeWarning

        if not call.has_user_options:
            return super().execute(call)
        if set(call.keywords) != {"scipy_options"}:
            raise ValueError("its keywords go in a dict named scipy_options.")
        with warnings.catch_warnings():
            warnings.simplefilter("error", OptimizeWarning)
            return super().execute(call)


KINDS: dict[str, type[CvxpySolver]] = {
    "OSQP": Osqp,
    "ECOS": Ecos,
    "SCS": Scs,
    "CLARABEL": Clarabel,
    "HIGHS": Highs,
    "SCIPY": Scipy,
}
"""By cvxpy's name. Any other solver is a plain `CvxpySolver`."""

OSQP = Osqp("osqp", "OSQP", KEYWORDS["OSQP"], "first-order (ADMM); quadratic programs", "pip install osqp")
ECOS = Ecos(
    "ecos",
    "ECOS",
    KEYWORDS["ECOS"],
    "interior point; cone programs; cannot stop at a time limit; GPL",
    "pip install ecos (it is GPL, and needs a C compiler where it has no wheel)",
    CONES[: CONES.index("exponential cone") + 1],
)
CLARABEL = Clarabel(
    "clarabel", "CLARABEL", KEYWORDS["CLARABEL"], "interior point; cone programs", "pip install clarabel"
)
