"""Problems whose gap float64 cannot resolve are certified, and their bounds hold the optimum found to 300 bits."""

import numpy as np
import pytest

import svm_qp
from formulations import RBF, Dataset, HardMargin, KernelDual, Laplacian, NuMargin, Regression, SquaredHinge
from svm_qp.duality import extended
from svm_qp.estimators import SVC, NuSVC

flint = pytest.importorskip("flint")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5))
LABELS = X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=60) > 1
DATA = Dataset(X, LABELS)
TARGETS = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
CASES = {
    "large C": KernelDual(DATA, RBF(2.0**-15), 2.0**23),
    "hard margin": HardMargin(DATA, kernel=RBF(2.0**-10)),
    "squared hinge": SquaredHinge(DATA, 1e12, kernel=RBF(2.0**-12)),
    "small nu": NuMargin(DATA, 0.01, kernel=RBF(2.0**-11)),
    "nearly constant kernel": NuMargin(DATA, 0.3, kernel=RBF(2.0**-14)),
    "no intercept": NuMargin(DATA, 0.1, kernel=RBF(2.0**-12), intercept=False),
    "Laplacian": NuMargin(DATA, 0.01, kernel=Laplacian(2.0**-20)),
    "no tube": Regression(Dataset(X, TARGETS), 1e9, 0, kernel=RBF(2.0**-8)),
    "tiny targets": Regression(Dataset(X, 1e-9 * TARGETS), 1, 1e-10, kernel=RBF(0.2)),
}


@pytest.fixture(autouse=True)
def precision(monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 300)


def optimum(f, alpha):
    """The objective at the solution of the KKT equations on the free rows of alpha, once that is shown optimal."""
    form, exactly = f.standard_form(), np.frompyfunc(flint.arb, 1, 1)
    alpha = f.alpha_to_form(form, alpha)
    differences = exactly(X)[:, None] - exactly(X)
    distances = (differences * differences if isinstance(f.kernel, RBF) else np.abs(differences)).sum(axis=2)
    points = form.points(np.arange(len(form)))
    Q = np.exp(-f.kernel.gamma * distances)[points][:, points] * np.outer(form.sign, form.sign) + np.diag(form.d)
    free, k = (alpha > 0) & (alpha < form.u), len(form.q)
    x = exactly(np.where(free, 0.0, alpha))
    M = np.block([[Q[free][:, free], form.c[free]], [form.c[free].T, np.zeros((k, k))]])
    right = np.concatenate([(form.p - Q @ x)[free], form.q - x @ form.c])
    unknowns = np.array(flint.arb_mat(M.tolist()).solve(flint.arb_mat(right[:, None].tolist())).entries())
    x[free], b = np.split(unknowns, [free.sum()])
    gradient = (form.p - Q @ x - form.c @ b).astype(float)
    assert np.all((x[free].astype(float) > 0) & (x[free].astype(float) < form.u[free]))
    assert np.all(gradient[alpha == 0] < 1e-50)
    assert np.all(gradient[alpha == form.u] > -1e-50)
    return form.p @ x - x @ Q @ x / 2


@pytest.mark.parametrize("f", CASES.values(), ids=CASES)
def test_the_bounds_hold_the_optimum_where_float64_alone_fails(f, monkeypatch):
    solution = svm_qp.solve(f)
    certificate = solution.certificate
    assert certificate.ok
    assert certificate.dual <= optimum(f, solution.alpha) <= certificate.primal

    monkeypatch.setattr(extended, "applies", lambda *_: False)
    with pytest.warns(svm_qp.NotCertifiedWarning):
        svm_qp.solve(f)


@pytest.mark.parametrize(("name", "y"), [("large C", LABELS), ("small nu", LABELS), ("tiny targets", 1e-9 * TARGETS)])
def test_a_saved_model_verifies(name, y, tmp_path):
    svm_qp.solve(CASES[name]).save(tmp_path / "model.json")
    assert svm_qp.load(tmp_path / "model.json").verify(X, y).ok


def test_the_correction_does_not_pass_an_answer_that_is_off_by_more_than_the_tolerance():
    f = CASES["large C"]
    solution = svm_qp.solve(f)
    assert svm_qp.certify(f, alpha=solution.alpha, b=solution.b).ok
    assert not svm_qp.certify(f, alpha=solution.alpha, b=solution.b + 1e-8 / solution.margin).ok


def test_a_combination_of_kernels_has_the_optimum_of_the_kernel_that_it_equals():
    plain, half = CASES["small nu"], RBF(2.0**-12)
    certificate = svm_qp.solve(plain.replace(kernel=0.25 * (half * half) + 0.75 * plain.kernel)).certificate
    assert certificate.ok
    assert certificate.dual <= optimum(plain, svm_qp.solve(plain).alpha) <= certificate.primal


def test_a_margin_too_thin_for_float64_is_reported_with_a_bound_on_the_optimum():
    with pytest.raises(ValueError, match=r"The optimum is 0 to within \de-1[3-7]"):
        svm_qp.solve(NuMargin(Dataset(X[:, :1], LABELS), 0.1, kernel=RBF(2.0**-11)))


def test_a_thin_margin_is_found_from_a_solver_that_stopped_far_away():
    f = CASES["nearly constant kernel"]
    solution = svm_qp.solve(f, "native", options={"max_iter": 1})
    assert solution.stats.raw_gap > 0.5
    assert solution.certificate.dual <= optimum(f, solution.alpha) <= solution.certificate.primal


def test_the_estimators_are_certified_too():
    assert SVC(C=2.0**23, gamma=2.0**-15).fit(X, LABELS).certificate_.ok
    assert NuSVC(nu=0.01, gamma=2.0**-11).fit(X, LABELS).certificate_.ok
