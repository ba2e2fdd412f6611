"""The pinball loss, exactly as the docs define it, against a plain cvxpy statement."""

import ast
import re

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from examples import ROOT, SOLVERS

import formulations
import svm_qp
from formulations import RBF, Dataset, SoftMargin

PAGE = ROOT / "docs" / "adding-a-formulation.md"
SOURCE = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
names = {"__name__": __name__}
exec(compile(SOURCE, PAGE.name, "exec"), names)
Pinball = names["Pinball"]

rng = np.random.default_rng(1)
y = np.repeat([-1, 1], [20, 25])
X, weights = rng.normal(size=(45, 3)) + 0.7 * y[:, None] + 2, rng.integers(0, 4, 45)
DATA = Dataset(X, y, sample_weight=weights)


def truth(rows, C, tau):
    w, b = cp.Variable(rows.shape[1]), cp.Variable()
    short = 1 - cp.multiply(y, rows @ w + b)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * weights @ cp.maximum(short, -tau * short)))
    return problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11), w.value


def test_it_uses_exported_names_only():
    imports = [node for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == {"dataclasses", "formulations"}
    assert {alias.name for alias in imports[-1].names} <= set(formulations.__all__)
    assert re.findall(r"\._[a-z]", SOURCE) == []


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("C", "tau"), [(0.05, 1.0), (1.0, 0.3), (20.0, 0.0)])
def test_both_sides_reach_the_true_optimum(solver, C, tau):
    optimum, w = truth(X, C, tau)
    f = Pinball(DATA, C, tau)
    for side in (f, f.counterpart()):
        s = svm_qp.solve(side, solver)
        assert s.certificate.ok and s.objective == pytest.approx(optimum, rel=1e-9)
        assert s.w == pytest.approx(w, abs=1e-6) and s.w == pytest.approx(X.T @ (s.alpha * y))


def test_state_and_read_are_right_without_the_finish():
    f, optimum = Pinball(DATA, 2.0, 0.3), truth(X, 2.0, 0.3)[0]
    for side in (f, f.counterpart()):
        assert svm_qp.solve(side, "clarabel").stats.raw_gap < 1e-7
        assert side.build().problem.solve("CLARABEL") == pytest.approx(optimum, rel=1e-7)


def test_kernels_and_sparse_rows():
    spectrum, vectors = np.linalg.eigh(np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2)))
    sparse = Dataset(sp.csr_array(X), y, sample_weight=weights)
    for f, rows in [(Pinball(DATA, kernel=RBF(gamma=0.5)), vectors * spectrum**0.5), (Pinball(sparse), X)]:
        s = svm_qp.solve(f, "native")
        assert s.certificate.ok and s.objective == pytest.approx(truth(rows, 1.0, 0.5)[0], rel=1e-9)


def test_the_checker_tells_its_answers_from_others():
    f = Pinball(DATA)
    s, hinge = svm_qp.solve(f), svm_qp.solve(SoftMargin(DATA))
    assert s.alpha.min() < 0 and svm_qp.certify(f, alpha=s.alpha).ok and svm_qp.certify(f, w=s.w, b=s.b).ok
    assert not svm_qp.certify(f, alpha=hinge.alpha).ok and not svm_qp.certify(f, w=hinge.w, b=hinge.b).ok


def test_a_row_far_beyond_its_margin_has_no_slack_and_is_not_misclassified():
    s = svm_qp.solve(Pinball(Dataset(X, y), tau=0.1))
    m = y * s.decision_function(X)
    assert m.max() > 2 and m.min() < 0
    assert s.slack == pytest.approx(np.maximum(1 - m, 0), abs=1e-9)
    assert list(s.roles) == list(
        np.select([m < 0, m < 1 - 1e-9, m < 1 + 1e-9], ["misclassified", "inside", "on"], "beyond")
    )
