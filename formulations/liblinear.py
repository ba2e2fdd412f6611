"""The problems of LIBLINEAR (Fan, Chang, Hsieh, Wang and Lin, 2008), as LinearSVC and LinearSVR pose them.

None has a free intercept. A constant column is appended to X instead, and its weight is penalised like any other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from formulations.base.classifier import Coefficients, PenalisedClassifier
from formulations.base.formulation import Formulation
from formulations.custom import Custom
from formulations.data import checks
from formulations.data.dataset import Dataset
from formulations.derivation.program import Program
from formulations.kernels.standard import Linear
from formulations.naming.pickling import Named
from formulations.numerics.arrays import Array, Matrix, rows_at
from formulations.regression import Regression
from formulations.soft_margin import SoftMargin
from formulations.squared_hinge import SquaredHinge, with_squared_slack
from formulations.squared_regression import SquaredRegression
from formulations.standard_form.penalties import Lasso

CLASSIFYING = ("hinge", "squared_hinge", "l1_squared_hinge", "crammer_singer")
REGRESSING = ("epsilon_insensitive", "squared_epsilon_insensitive")


@dataclass(frozen=True, repr=False)
class L1SquaredHinge(PenalisedClassifier):
    """The problem of `LinearSVC(penalty="l1")`.

    minimise    |w|_1 + C sum_i s_i xi_i^2
    subject to  y_i (w.x_i + b) >= 1 - xi_i
    """

    def penalty(self) -> Lasso:
        return Lasso()

    def coefficients(self, y: Array, s: Array, starts: Array) -> Coefficients:
        return with_squared_slack(super().coefficients(y, s, starts))

    def state(self, X: Matrix) -> Program:
        import cvxpy as cp

        n, d = X.shape
        w, b, xi = cp.Variable(d, name="w"), self._intercept_variable(), cp.Variable(n, name="xi")
        return Program.of(
            cp.Minimize(cp.norm1(w) + self.C * cp.sum_squares(cp.multiply(self.s**0.5, xi))),
            margin=cp.multiply(self.y, X @ w + b) >= 1 - xi,
        )


def crammer_singer(X: Matrix, y: Array, s: Array, C: float) -> Program:
    """minimise 1/2 sum_k |w_k|^2 + C sum_i s_i xi_i, subject to (w_(y_i) - w_k).x_i >= 1 - xi_i for k != y_i

    The entry of `margin` for a row's own class never binds, and xi_i >= 0 stands apart. Otherwise that entry's
    multiplier would be near C, and would cancel in w.
    """
    import cvxpy as cp

    Y = np.eye(y.max() + 1)[y]
    w, xi = cp.Variable((X.shape[1], Y.shape[1]), name="w"), cp.Variable(len(y), name="xi")
    own = cp.sum(cp.multiply(Y, X @ w), axis=1)
    return Program.of(
        cp.Minimize(cp.sum_squares(w) / 2 + C * (s @ xi)),
        margin=own[:, None] - X @ w >= 1 - 2 * Y - xi[:, None],
        slack=xi >= 0,
    )


def is_crammer_singer(problem: Formulation) -> bool:
    """Whether this is Crammer and Singer's problem on the rows themselves."""
    return isinstance(problem, Custom) and problem.function is crammer_singer and problem.kernel == Linear()


def answer_by_name(problem: Formulation, w: Array, alpha: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Complete w and alpha to all the variables and multipliers of Crammer and Singer's program."""
    values = {"w": w, "xi": np.maximum(problem.shortfalls(problem.data.X @ w, 0.0), 0.0)}
    others = alpha * (problem.y[:, None] != np.arange(w.shape[1]))
    return values, {"margin": others, "slack": np.maximum(problem.C * problem.s - others.sum(axis=1), 0.0)}


@dataclass(frozen=True, eq=False)
class LinearProblems(Named):
    """Everything but the data that is needed to state a fit's problems.

    Attributes:
        name: One of `CLASSIFYING` or `REGRESSING`.
        constant: The entry of the appended column, or 0 for no intercept.
        class_weight: A factor for each class; None for regression.
    """

    name: str
    C: float
    constant: float
    epsilon: float = 0.0
    class_weight: Array | None = None

    def __post_init__(self) -> None:
        if self.name not in (REGRESSING if self.class_weight is None else CLASSIFYING):
            raise ValueError(f"{str(self.name)[:60]!r} is no linear model for such labels.")
        for name in ("C", "constant", "epsilon"):
            object.__setattr__(self, name, checks.positive(name, getattr(self, name), zero=name != "C"))

    @property
    def outputs(self) -> int:
        """How many decision values a row gets."""
        return 1 if self.class_weight is None or len(self.class_weight) == 2 else len(self.class_weight)

    @property
    def is_joint(self) -> bool:
        """Whether one problem gives several decision values."""
        return self.name == "crammer_singer" and self.outputs > 1

    def rows_of(self, data: Dataset, y: Array) -> tuple[Matrix, Array, Array]:
        """Return the rows of positive weight with their constant, and a line of labels and of weights for each problem.

        y holds the targets, or the numbers of the classes.
        """
        rows = data.kept
        X = self._with_constant(data.X if len(rows) == len(data) else rows_at(data.X, rows))
        y, s = y[rows], data.sample_weight[rows]
        if self.class_weight is None:
            return X, y[None], s[None]
        weighted = s * self.class_weight[y]
        if y.min() == y.max():  # only y_i x_i enters the problem, so negating a row and its label gives it two classes
            is_first = np.arange(len(y)) == 0
            X, y = sp.diags_array(1.0 - 2 * is_first) @ X, y ^ is_first
        if self.is_joint or self.outputs == 1:
            return X, y[None] if self.is_joint else y[None] == 1, weighted[None]
        is_own = y == np.arange(self.outputs)[:, None]
        return X, is_own, np.where(is_own, weighted, s)  # LIBLINEAR applies no class weights to the rest

    def on(self, data: Dataset, y: Array) -> list[Formulation]:
        """State each problem on the rows that `rows_of` gives."""
        X, labels, weights = self.rows_of(data, y)
        return [self.stated(Dataset(X, y, sample_weight=s)) for y, s in zip(labels, weights, strict=True)]

    def split(self, W: Array) -> tuple[Array, Array]:
        """The features' weights and the intercepts, from a row of weights for each decision value."""
        return (W[:, :-1].copy(), self.constant * W[:, -1]) if self.constant else (W, np.zeros(len(W)))

    def joined(self, weights: Array, intercepts: Array) -> Array:
        """The inverse of `split`."""
        return np.column_stack([weights, intercepts / self.constant]) if self.constant else weights

    def _with_constant(self, X: Matrix) -> Any:
        if not self.constant:
            return X
        column = np.full((X.shape[0], 1), self.constant)
        return sp.hstack([X, column], format="csr") if sp.issparse(X) else np.hstack([X, column])

    def stated(self, data: Dataset) -> Formulation:
        """State one problem, on rows that already have their constant."""
        match self.name:
            case "hinge":
                return SoftMargin(data, self.C, intercept=False)
            case "squared_hinge":
                return SquaredHinge(data, self.C, intercept=False)
            case "l1_squared_hinge":
                return L1SquaredHinge(data, self.C, intercept=False)
            case "crammer_singer" if self.is_joint:
                return Custom(data, crammer_singer, C=self.C)
            case "crammer_singer":  # with two classes w_0 = -w_1, and this is twice the objective in w = w_1 - w_0
                return SoftMargin(data, 2 * self.C, intercept=False)
            case "epsilon_insensitive":
                return Regression(data, self.C, self.epsilon, intercept=False)
        return SquaredRegression(data, self.C, self.epsilon, intercept=False)
