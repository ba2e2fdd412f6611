"""The dual of the hard and soft margins."""

from dataclasses import dataclass
from typing import Any, ClassVar

from formulations.arrays import Matrix
from formulations.classifier import MarginClassifier
from formulations.formulation import Formulation
from formulations.hard_margin import HardMargin
from formulations.program import Program
from formulations.soft_margin import SoftMargin
from formulations.statement import Statement


@dataclass(frozen=True, repr=False)
class LagrangianDual(MarginClassifier):
    """The best lower bound that prices alpha on the margin constraints can give.

        maximise    sum_i alpha_i - 1/2 |sum_i alpha_i y_i x_i|^2
        subject to  0 <= alpha_i <= C s_i
                    sum_i alpha_i y_i = 0

    The vector inside the norm is w. A hard margin has no upper bound, and without an intercept there is no
    equality. Written as a norm, the objective is plainly concave and needs no n x n matrix.
    """

    C: float = 1.0

    side: ClassVar[str] = "dual"

    def state(self, X: Matrix) -> Program:
        import cvxpy as cp

        alpha = cp.Variable(X.shape[0], name="alpha")
        w = X.T @ cp.multiply(self.y, alpha)
        return Program.of(
            cp.Maximize(cp.sum(alpha) - cp.sum_squares(w) / 2),
            lower=alpha >= 0,
            upper=None if self.hard else alpha <= self.C * self.s,
            balance=self.y @ alpha == 0 if self.intercept else None,
        )

    def statement(self) -> Statement:
        return Statement(
            "maximise",
            r"\sum_i \alpha_i - \tfrac12 \lVert \sum_i \alpha_i y_i x_i \rVert^2",
            {
                "lower": r"\alpha_i \ge 0",
                "upper": None if self.hard else rf"\alpha_i \le C{self._s_i}",
                "balance": r"\sum_i \alpha_i y_i = 0" if self.intercept else None,
            },
            {} if self.hard else {"C": self.C},
        )

    def primal(self) -> Formulation:
        """The problem whose dual this is."""
        if self.hard:
            return HardMargin(self.data, intercept=self.intercept)
        return SoftMargin(self.data, self.C, intercept=self.intercept)

    def counterpart(self) -> Formulation:
        return self.primal()


def dual_of(primal: HardMargin | SoftMargin, kernel: Any) -> Formulation:
    """The dual of a linear primal, with a kernel if one is given."""
    from formulations.kernel_dual import KernelDual

    if kernel is None:
        return LagrangianDual(primal.data, primal.C, intercept=primal.intercept)
    return KernelDual(primal.data, kernel, primal.C, intercept=primal.intercept)
