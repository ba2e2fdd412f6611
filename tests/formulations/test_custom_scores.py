"""A primal predicts by X @ w + b only if that is how it scores its rows, and has a kernel form only if it is true."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure

import svm_qp
from svm_qp import RBF, Custom, Dataset, Polynomial, Precomputed, SoftMargin, plot

RANDOM = np.random.default_rng(0)
N = 24
Y = np.tile([-1.0, 1.0], N // 2)
X = RANDOM.normal(size=(N, 3)) + Y[:, None] + 2
Z, U = RANDOM.normal(size=(N, 2)), RANDOM.normal(size=(5, 3))
TARGETS = {"classify": Y, "regress": X @ [1, -2, 0.5] + Z[:, 0], "outliers": None}
mul = cp.multiply


class Variables:
    """Makes each variable when it is first asked for."""

    def __init__(self, X):
        self.shapes = {"w": X.shape[1], "xi": X.shape[0], "f": X.shape[0], "v": 2}

    def __getattr__(self, name):
        vars(self)[name] = cp.Variable(self.shapes.get(name, ()), name=name)
        return vars(self)[name]


def model(parts, task="classify", rows=X, **settings):
    """|w|^2 / 2 plus the first of the parts, subject to the others."""

    def build(X, y):
        v = Variables(X)
        cost, *rules = found if isinstance(found := parts(X, y, v), tuple) else (found,)
        return cp.Problem(cp.Minimize(cp.sum_squares(v.w) / 2 + cost), rules)

    return Custom(Dataset(rows, TARGETS[task]), build, task, **settings)


def hinge(y, f):
    return cp.sum(cp.pos(1 - mul(y, f)))


def svm_plus(X, y, v):
    xi = Z @ v.v + v.d
    return cp.sum_squares(v.v) + cp.sum(xi), mul(y, X @ v.w + v.b) >= 1 - xi, xi >= 0


def nu_regression(X, y, v):
    r = y - X @ v.w - v.b
    return 5 * v.eps + cp.sum(v.xi), r <= v.eps + v.xi, -r <= v.eps + v.xi, v.xi >= 0


PLAIN = {
    "hinge": lambda X, y, v: hinge(y, X @ v.w + v.b),
    "no intercept": lambda X, y, v: hinge(y, X @ v.w),
    "signed rows": lambda X, y, v: cp.sum(cp.pos(1 - (sp.diags_array(y) @ X) @ v.w - y * v.b)),
    "by class": lambda X, y, v: cp.sum(cp.pos(1 - X[y > 0] @ v.w - v.b)) + cp.sum(cp.pos(1 + X[y < 0] @ v.w + v.b)),
    "loop": lambda X, y, v: (
        cp.sum(v.xi),
        v.xi >= 0,
        *(y[i] * (X[[i]] @ v.w + v.b) >= 1 - v.xi[i] for i in range(N)),
    ),
    "named scores": lambda X, y, v: (hinge(y, v.f + v.b), v.f == X @ v.w),
    "nu": lambda X, y, v: cp.sum(cp.pos(v.rho - mul(y, X @ v.w + v.b))) - 10 * v.rho,
    "svm+": svm_plus,
    "twin": lambda X, y, v: cp.sum_squares(X[y > 0] @ v.w + v.b) + cp.sum(cp.pos(1 + X[y < 0] @ v.w + v.b)),
    "laplacian": lambda X, y, v: hinge(y, X @ v.w + v.b) + cp.quad_form(X @ v.w, np.eye(N) - 1 / (2 * N)),
    "least squares": lambda X, y, v: cp.sum_squares(X @ v.w + v.b - y),
    "likelihood": lambda X, y, v: cp.sum(cp.logistic(X @ v.w + v.b)) - (y > 0) @ (X @ v.w + v.b),
    "robust": lambda X, y, v: cp.sum(cp.pos(1 + 0.1 * cp.norm(v.w) - mul(y, X @ v.w + v.b))),
    "pairs": lambda X, y, v: cp.sum(cp.pos(1 - (X[y > 0] - X[y < 0]) @ v.w)),
    "mean margin": lambda X, y, v: -y @ (X @ v.w),
    "penalised b": lambda X, y, v: hinge(y, X @ v.w + v.b) + cp.sum_squares(cp.hstack([v.w, v.b])),
    "squares": lambda X, y, v: hinge(y, X @ v.w) + cp.sum(v.w**2) + cp.quad_form(v.w, np.eye(X.shape[1])),
    "mean row": lambda X, y, v: (hinge(y, X @ v.w + v.b), X.mean(axis=0) @ v.w <= 0.1, cp.norm(v.w) <= 1),
    "regress: nu": nu_regression,
    "regress: weighted": lambda X, y, v: cp.sum_squares(mul(1 + Z[:, 0] ** 2, y - X @ v.w - v.b)),
    "regress: quantile": lambda X, y, v: cp.sum(cp.maximum(0.9 * (r := y - X @ v.w - v.b), -0.1 * r)),
    "outliers: plus b": lambda X, y, v: cp.sum(cp.pos(-(X @ v.w + v.b))) + 5 * v.b,
}
OTHER = {
    "minus b": (lambda X, y, v: hinge(y, X @ v.w - v.b), "X @ w - b"),
    "twice b": (lambda X, y, v: hinge(y, X @ v.w + 2 * v.b), r"X @ w \+ 2 \* b"),
    "twice X": (lambda X, y, v: hinge(y, 2 * X @ v.w + v.b), r"X @ w \+ 0.5 \* b"),
    "b outside": (lambda X, y, v: cp.sum(cp.pos(1 - mul(y, X @ v.w) - v.b)) + v.b**2, "b has another weight"),
    "bias": (lambda X, y, v: hinge(y, X @ v.w + v.bias) + v.bias**2, "variable bias"),
    "bias in a loop": (lambda X, y, v: sum(cp.pos(1 - y[i] * (X[i] @ v.w + v.w0)) for i in range(N)), "variable w0"),
    "bias on named scores": (lambda X, y, v: (hinge(y, v.f + v.bias), v.f == X @ v.w), "variable bias"),
    "minus b by class": (lambda X, y, v: hinge(1, X[y > 0] @ v.w - v.b) + hinge(-1, X[y < 0] @ v.w - v.b), "w - b"),
    "more features": (lambda X, y, v: hinge(y, X @ v.w + Z @ v.v + v.b) + cp.sum_squares(v.v), "variable v"),
    "centred": (lambda X, y, v: hinge(y, (X - X.mean(axis=0)) @ v.w + v.b), "other than the rows"),
    "scaled": (lambda X, y, v: hinge(y, (X / X.std(axis=0)) @ v.w), "other than the rows"),
    "squared, but smooth": (lambda X, y, v: hinge(y, X**2 @ v.w) + cp.sum_squares(X @ v.w), "other than the rows"),
    "squared": (lambda X, y, v: hinge(y, X**2 @ v.w + v.b), "other than the rows"),
    "offset": (lambda X, y, v: hinge(y, X @ v.w + v.b + 0.5), "constant is added"),
    "flipped": (lambda X, y, v: hinge(-y, X @ v.w + v.b), "positive class"),
    "labels 0 and 1": (lambda X, y, v: cp.sum_squares(X @ v.w + v.b - (y > 0)), "positive class"),
    "regress: plus b": (lambda X, y, v: cp.sum_squares(y - X @ v.w + v.b), "X @ w - b"),
    "regress: twice": (lambda X, y, v: cp.sum_squares(y - 2 * X @ v.w), "other than y"),
    "regress: centred y": (lambda X, y, v: cp.norm1(y - y.mean() - X @ v.w), "other than y"),
    "outliers: rho": (lambda X, y, v: cp.sum(cp.pos(v.rho - X @ v.w)) - 5 * v.rho, "variable rho"),
    "outliers: one": (lambda X, y, v: cp.sum(cp.pos(1 - X @ v.w)), "inliers"),
}


def task_of(name):
    return name.partition(":")[0] if ":" in name else "classify"


def refusal_of(f):
    return f.why_no_decision(f.build(), f.coordinates())


@pytest.mark.parametrize("name", PLAIN)
def test_the_plain_score_is_recognised_however_it_is_written(name):
    grid = np.c_[Y * (np.arange(N) // 2 % 3), np.arange(N) % 2 * (np.arange(N) % 3)]  # repeated, parallel and zero rows
    for rows in (X, sp.csr_array(X), X[:, :1], X + 1e6, X * [1e-6, 1, 1e6], grid):
        assert refusal_of(model(PLAIN[name], task_of(name), rows)) == ""
    assert refusal_of(model(PLAIN[name], task_of(name), kernel=RBF(0.5))) == ""


@pytest.mark.parametrize("name", OTHER)
def test_another_score_is_certified_and_cannot_predict(name):
    parts, words = OTHER[name]
    solution = svm_qp.solve(model(parts, task_of(name)))
    assert solution.certificate.ok
    with pytest.raises(ValueError, match=words):
        solution.predict(X)
    assert refusal_of(model(parts, task_of(name), X[:, :1])) or name == "scaled"  # one scale keeps the sign


@pytest.mark.parametrize("rows", [[[0, 0], [2, 0.5]], [[-1], [1]], [[1, 1], [1, 1]]])
def test_two_rows_are_enough_to_tell(rows):
    data = Dataset(rows, [-1, 1])
    assert refusal_of(model(PLAIN["nu"]).replace(data=data)) == ""
    assert all(refusal_of(model(OTHER[name][0]).replace(data=data)) for name in ("bias", "minus b", "flipped"))


def test_nothing_that_needs_the_score_is_given(tmp_path):
    f = model(OTHER["minus b"][0])
    solution, theirs = svm_qp.solve(f), svm_qp.solve(SoftMargin(f.data))
    assert solution.values["b"] == pytest.approx(-theirs.b) and solution.alpha == pytest.approx(theirs.alpha, abs=1e-7)
    assert np.isnan(solution.slack).all() and "ertified" in solution._repr_html_()
    solution.save(tmp_path / "m.json")
    saved = svm_qp.load(tmp_path / "m.json")
    assert saved.verify(X, Y, build=f.function).ok
    for use in (
        lambda: solution.decision_function(X),
        lambda: solution.roles,
        solution.to_frame,
        lambda: saved.predict(X),
        lambda: pickle.loads(pickle.dumps(solution._model)).predict(X),
        lambda: svm_qp.solve(f.dual(kernel=RBF(1))).predict(X),
        lambda: svm_qp.solve(f.subject_to(sign=lambda w, b: w >= 0)).predict(X),
        lambda: svm_qp.solve(f.subject_to_scores(up=lambda f: f(U) >= 0)),
        lambda: svm_qp.cross_validate(f, cv=2),
        lambda: svm_qp.leave_one_out(f),
        lambda: plot.boundary(solution, Figure().subplots()),
        lambda: plot.kkt(solution, Figure().subplots()),
    ):
        with pytest.raises(ValueError, match="X @ w - b"):
            use()


@pytest.mark.parametrize("sign, name, words", [(1, "b", ""), (-1, "b", "w - b"), (1, "bias", "variable bias")])
def test_an_intercept_for_each_class(sign, name, words):
    def softmax(X, y):
        w, b = cp.Variable((X.shape[1], 3), name="w"), cp.Variable((1, 3), name=name)
        f = X @ w + sign * b
        loss = cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(mul(np.eye(3)[y], f))
        return cp.Problem(cp.Minimize(cp.norm(w, "fro") + cp.normNuc(w) + cp.sum_squares(w[:, 0]) + loss))

    why = refusal_of(Custom(Dataset(X, np.arange(N) % 3), softmax, kernel=RBF(1)))
    assert words in why and bool(why) == bool(words)


def test_a_subclass_is_held_to_the_same_score():
    class Minus(SoftMargin):
        def state(self, X):
            v = Variables(X)
            return svm_qp.Program.of(cp.Minimize(cp.sum_squares(v.w) + hinge(self.y, X @ v.w - v.b)))

    with pytest.raises(ValueError, match="X @ w - b"):
        svm_qp.solve(Minus(Dataset(X, Y))).predict(X)


@pytest.mark.parametrize("name", ["svm+", "penalised b", "squares", "mean row", "robust"])
def test_a_kernel_form_has_the_optimum_of_the_linear_form(name):
    theirs = model(PLAIN[name]).build().problem.solve("CLARABEL")
    mine = model(PLAIN[name], rows=X @ X.T, kernel=Precomputed()).build().problem.solve("CLARABEL")
    assert mine == pytest.approx(theirs, rel=1e-6)


COORDINATES = {
    "a slice": lambda X, w: cp.sum_squares(w[:10]),
    "a long slice": lambda X, w: cp.sum_squares(w[:1000]),
    "the width": lambda X, w: cp.sum_squares(w) / X.shape[1],
    "a mean": lambda X, w: cp.mean(cp.square(w)),
    "a column": lambda X, w: X[:, 0] @ (X @ w),
    "the columns' spread": lambda X, w: cp.sum_squares(mul(X.std(axis=0), w)),
    "behind a kink": lambda X, w: cp.pos(cp.norm1(w) - 1e9),
    "a square until far out": lambda X, w: cp.sum(cp.huber(w, 1e9)),
    "a weight on a flat piece": lambda X, w: X.shape[1] * cp.pos(cp.norm(w) - 1e9),
    "a tiny term": lambda X, w: 1e-14 * cp.sum(w),
    "only at the real width": lambda X, w: cp.norm1(w) if X.shape[1] in (10, N, N + 5) else 0,
}


@pytest.mark.parametrize("kernel", [RBF(0.5), Polynomial(2)], ids=repr)
@pytest.mark.parametrize("name", COORDINATES)
def test_a_term_in_the_coordinates_has_no_kernel_form(name, kernel):
    with pytest.raises(ValueError, match="no kernel form"):
        svm_qp.solve(model(lambda X, y, v: hinge(y, X @ v.w) + COORDINATES[name](X, v.w), kernel=kernel))
