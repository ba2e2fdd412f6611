"""The nu-SVM, in which a share of the rows takes the place of C."""

from dataclasses import dataclass
from typing import Any, ClassVar

from formulations.arrays import Matrix
from formulations.formulation import Formulation
from formulations.nu_problem import NuProblem
from formulations.program import Program
from formulations.standard_form import Candidate
from formulations.statement import Statement


@dataclass(frozen=True, repr=False)
class NuMargin(NuProblem):
    """A margin rho that is rewarded, so that at most a share nu of the rows fall short of it.

        minimise    1/2 |w|^2 - nu S rho + sum_i s_i xi_i,       S = sum_i s_i
        subject to  y_i (w.x_i + b) >= rho - xi_i
                    xi_i >= 0

    A solution's w, b and slack are divided by rho, which makes them those of the soft margin at C = 1 / rho.
    """

    def state(self, X: Matrix) -> Program:
        import cvxpy as cp

        n, d = X.shape
        w, b = cp.Variable(d, name="w"), cp.Variable(name="b") if self.intercept else 0.0
        rho, xi = cp.Variable(name="rho"), cp.Variable(n, name="xi")
        return Program.of(
            cp.Minimize(cp.sum_squares(w) / 2 - self._total * rho + self.s @ xi),
            margin=cp.multiply(self.y, X @ w + b) >= rho - xi,
            slack=xi >= 0,
        )

    def statement(self) -> Statement:
        total, s_i = self._weighted(r"(\sum_i s_i)", "n"), self._weighted(" s_i")
        return Statement(
            "minimise",
            rf"\tfrac12 \lVert w \rVert^2 - \nu {total} \rho + \sum_i{s_i} \xi_i",
            {"margin": rf"y_i ({self._w_x}{' + b' * self.intercept}) \ge \rho - \xi_i", "slack": r"\xi_i \ge 0"},
            {r"\nu": self.nu, **self._kernel_entry},
        )

    def read(self, program: Program) -> Candidate:
        b, rho = program.value("b"), program.value("rho")
        intercepts = None if b is None or rho is None else self._intercepts(b.sum(), rho[0])
        return Candidate(program.multiplier("margin"), program.value("w"), intercepts)

    def dual(self, kernel: Any = None) -> "NuDual":
        """The Lagrangian dual, in which a kernel may replace the inner products."""
        return self._as(NuDual, kernel)

    def counterpart(self) -> Formulation:
        return self.dual()


@dataclass(frozen=True, repr=False)
class NuDual(NuProblem):
    """The nearest points of the classes' reduced hulls, times nu S / 2.

    maximise    -1/2 |sum_i alpha_i y_i x_i|^2
    subject to  0 <= alpha_i <= s_i
                sum_i alpha_i y_i = 0
                sum_i alpha_i = nu S
    """

    side: ClassVar[str] = "dual"

    def state(self, X: Matrix) -> Program:
        import cvxpy as cp

        alpha = cp.Variable(X.shape[0], name="alpha")
        return Program.of(
            cp.Maximize(-cp.sum_squares(X.T @ cp.multiply(self.y, alpha)) / 2),
            lower=alpha >= 0,
            upper=alpha <= self.s,
            balance=self.y @ alpha == 0 if self.intercept else None,
            total=cp.sum(alpha) == self._total,
        )

    def statement(self) -> Statement:
        return Statement(
            "maximise",
            "-" + self._half_square(r"\alpha_i y_i"),
            {
                "lower": r"\alpha_i \ge 0",
                "upper": r"\alpha_i \le " + self._weighted("s_i", "1"),
                "balance": r"\sum_i \alpha_i y_i = 0" if self.intercept else None,
                "total": r"\sum_i \alpha_i = \nu " + self._weighted(r"\sum_i s_i", "n"),
            },
            {r"\nu": self.nu, **self._kernel_entry},
        )

    def primal(self) -> NuMargin:
        """The problem whose dual this is."""
        return self._as(NuMargin)

    def counterpart(self) -> Formulation:
        return self.primal()
