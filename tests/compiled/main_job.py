"""What an installed svm-qp must do, with or without its native solver. It needs no optional dependency.

Usage: python main_job.py SOLVER, where SOLVER is the one that "auto" should choose: native or libsvm.
"""

import io
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_iris

import svm_qp
from svm_qp import RBF, Dataset, SoftMargin, estimators
from svm_qp.cli import main

X, KIND = load_iris(return_X_y=True)
DATA = Dataset(X[50:], KIND[50:]).standardized()


def hinge(X, y):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))


def command(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        assert main([str(each) for each in arguments]) == 0, arguments
    return output.getvalue()


def check_solves(solver):
    for kernel in (svm_qp.Linear(), RBF(0.5)):
        solution = svm_qp.solve(SoftMargin(DATA, kernel=kernel))
        assert solution.stats.solver == solver and solution.certificate.ok, solution
        written = svm_qp.solve(svm_qp.Custom(DATA, hinge, kernel=kernel))
        np.testing.assert_allclose(written.objective, solution.objective, rtol=2e-9)
    for model in (svm_qp.SquaredHinge, svm_qp.L1Margin, svm_qp.NuMargin, svm_qp.Regression):
        assert svm_qp.solve(model(DATA)).certificate.ok, model


def check_estimators():
    models = [getattr(estimators, name)() for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVR")]
    models += [estimators.SVC(kernel="linear", probability=True)]
    models += [estimators.LinearSVC(**keywords) for keywords in ({}, {"loss": "hinge"}, {"penalty": "l1"})]
    models += [estimators.LinearSVC(multi_class="crammer_singer")]
    for model in models:
        for rows in (X, sp.csr_array(X)):
            assert model.fit(rows, KIND).certificate_.ok and len(model.predict(rows)) == len(X), model


def check_choosing_c():
    f = SoftMargin(DATA, kernel=RBF(0.5))
    assert svm_qp.cross_validate(f, [0.1, 1, 10]).best_error < 0.15
    assert svm_qp.leave_one_out(f).ok
    np.testing.assert_allclose(svm_qp.c_path(f, 0.1, 10).at(1).objective, svm_qp.solve(f).objective, rtol=2e-9)


def check_commands():
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "iris.csv"), Path(folder, "model.json")
        np.savetxt(table, np.column_stack([X, KIND]), "%g", ",", header="a,b,c,d,label", comments="")
        command("compare")
        command("fit", table, "--kernel", "rbf", "-o", model)
        command("verify", model, table)
        assert np.mean(np.array(command("predict", model, table).split(), float) == KIND) > 0.9


def check_that_native_is_missing():
    assert "native" not in svm_qp.available_solvers()
    assert "native is missing: it was not compiled" in command("solvers")
    with np.testing.assert_raises_regex(ValueError, "native is missing.*To get it: install a C"):
        svm_qp.solve(SoftMargin(DATA), "native")


if __name__ == "__main__":
    warnings.simplefilter("error", svm_qp.NotCertifiedWarning)
    (expected,) = sys.argv[1:]
    check_solves(expected)
    check_estimators()
    check_choosing_c()
    check_commands()
    if expected != "native":
        check_that_native_is_missing()
    print(f"Certified through {expected}.")
