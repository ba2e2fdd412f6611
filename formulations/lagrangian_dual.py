"""The dual of the hard and soft margins."""

from dataclasses import dataclass
from typing import Any, ClassVar

from formulations.arrays import Matrix
from formulations.constrained import ConstrainedClassifier
from formulations.formulation import Formulation
from formulations.hard_margin import HardMargin
from formulations.program import Program
from formulations.soft_margin import SoftMargin
from formulations.statement import Statement


@dataclass(frozen=True, repr=False)
class LagrangianDual(ConstrainedClassifier):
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

        alpha, side = cp.Variable(X.shape[0], name="alpha"), self._side_multipliers()
        w = X.T @ cp.multiply(self.y, alpha) + side.w
        return Program.of(
            cp.Maximize(cp.sum(alpha) + side.gain - cp.sum_squares(w) / 2),
            lower=alpha >= 0,
            upper=None if self.hard else alpha <= self.C * self.s,
            balance=self.y @ alpha + side.balance == 0 if self.intercept else None,
            **side.signs,
        )

    def statement(self) -> Statement:
        G, g, h = map(self._side_terms, "Ggh")
        return Statement(
            "maximise",
            rf"\sum_i \alpha_i{h} - \tfrac12 \lVert \sum_i \alpha_i y_i x_i{G} \rVert^2",
            {
                "lower": r"\alpha_i \ge 0",
                "upper": None if self.hard else rf"\alpha_i \le C{self._s_i}",
                "balance": rf"\sum_i \alpha_i y_i{g} = 0" if self.intercept else None,
                **self._side_formulas(),
            },
            {} if self.hard else {"C": self.C},
        )

    def primal(self) -> Formulation:
        """The problem whose dual this is."""
        if self.hard:
            return HardMargin(self.data, **self._settings)
        return SoftMargin(self.data, self.C, **self._settings)

    def counterpart(self) -> Formulation:
        return self.primal()


def dual_of(primal: HardMargin | SoftMargin, kernel: Any) -> Formulation:
    """The dual of a linear primal, with a kernel if one is given."""
    from formulations.kernel_dual import KernelDual

    if kernel is not None:
        primal._refuse_kernel(kernel)
    if kernel is None or primal.constraints:
        return LagrangianDual(primal.data, primal.C, **primal._settings)
    return KernelDual(primal.data, kernel, primal.C, intercept=primal.intercept)
