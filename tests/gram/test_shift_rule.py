"""On a rounded Gram matrix, what is reported is true of the model that predicts, or the fit is refused."""

import json

import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm

import svm_qp
from formulations import RBF, Dataset, NotPSDError, Precomputed
from svm_qp import estimators
from svm_qp.duality import shift
from svm_qp.saved.model import SavedModel
from svm_qp.storage.format import read

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
TARGET = X[:, 0] + RNG.normal(size=80)
Y = np.where(TARGET > 0, 1, -1)
EXACT = RBF(0.2)(X)
K = EXACT.round(4)
ROUNDED = {
    "4 decimals": K,
    "9 decimals": EXACT.round(9),
    "float32": EXACT.astype(np.float32).astype(float),
    "asymmetric": (EXACT + 1e-5 * np.tri(80)).round(4),
}
REFUSAL = r"rounded too coarsely.*float64"


def model(name, K=K, **parameters):
    y = TARGET if "Regression" in name else Y
    return getattr(svm_qp, name)(Dataset(K, y), kernel=Precomputed(), **parameters)


@pytest.mark.parametrize("rounding", ROUNDED)
@pytest.mark.parametrize("C", [1, 10, 100])
def test_the_report_is_that_of_the_model_that_predicts(rounding, C, tmp_path):
    K = ROUNDED[rounding]
    s = svm_qp.solve(model("SoftMargin", K, C=C))
    beta, margins = s.alpha * Y, Y * s.decision_function(K)
    slack = np.maximum(1 - margins, 0)
    assert s.certificate.ok and s.certificate.shift > 0
    np.testing.assert_allclose(s.slack, slack, atol=1e-10)
    assert s.objective == pytest.approx(beta @ K @ beta / 2 + C * slack.sum(), rel=1e-10)
    assert s.margin == pytest.approx((beta @ K @ beta) ** -0.5, rel=1e-10)
    assert np.array_equal(s.roles == "misclassified", s.predict(K) != Y)
    assert np.abs(margins[s.roles == "on"] - 1).max(initial=0) <= 1e-3
    s.save(tmp_path / "model.json")
    saved = svm_qp.load(tmp_path / "model.json")
    assert saved.objective == s.objective and saved.verify(K, Y).ok


@pytest.mark.parametrize("name", ["SquaredHinge", "NuMargin", "Regression", "NuRegression", "OneClass"])
def test_every_model_reports_the_slack_of_its_predictions(name):
    f = model(name, **({"nu": 0.7} if name == "NuMargin" else {}))
    s = svm_qp.solve(f)
    values = s.decision_function(K)
    if name == "NuRegression":  # its tube is the certified problem's
        rows = np.flatnonzero(s.slack)
        assert np.ptp(np.abs(TARGET - values)[rows] - s.slack[rows]) < 1e-10
    else:
        short = {"Regression": np.abs(TARGET - values) - 0.1, "OneClass": -values}.get(name, 1 - Y * values)
        np.testing.assert_allclose(s.slack, np.maximum(short, 0), atol=1e-10)
    assert s.certificate.ok and 0 < s.certificate.shift_effect < 0.1


def test_a_hard_margin_that_does_not_need_the_shift_fits():
    y = np.where(X[:, 0] > 0, 1, -1)
    K = RBF(0.2)(X + np.outer(y, [0.5, 0])).round(4)
    s = svm_qp.solve(svm_qp.HardMargin(Dataset(K, y), kernel=Precomputed()))
    assert s.certificate.ok and s.certificate.shift > 0 and np.array_equal(s.predict(K), y)


@pytest.mark.parametrize(
    ("name", "parameters", "remedy"),
    [
        ("HardMargin", {}, "C"),
        ("SoftMargin", {"C": 1e5}, "lower C"),
        ("SquaredHinge", {"C": 1e5}, "lower C"),
        ("Regression", {"C": 1e5}, "lower C"),
        ("NuRegression", {"C": 1e5}, "lower C"),
        ("NuMargin", {"nu": 0.1}, "raise nu"),
    ],
)
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_model_that_the_shift_changes_is_refused(name, parameters, remedy, solver):
    with pytest.raises(NotPSDError, match=f"{REFUSAL}.*{remedy}"):
        svm_qp.solve(model(name, **parameters), solver)


def test_the_level_of_the_targets_does_not_matter():
    fits = [svm_qp.Regression(Dataset(K, TARGET + level), kernel=Precomputed()) for level in (0, 5, 1000)]
    effects = [svm_qp.solve(f).certificate.shift_effect for f in fits]
    assert effects == pytest.approx([effects[0]] * 3)


def test_one_class_is_refused_where_only_the_shift_parts_the_rows_from_the_origin():
    with pytest.raises(NotPSDError, match=REFUSAL):
        svm_qp.solve(model("OneClass", (X @ X.T).round(4)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: estimators.SVC(kernel="precomputed", C=1e5).fit(K, Y),
        lambda: estimators.SVC(kernel="precomputed", C=1e5).fit(K, np.arange(80) % 3),
        lambda: estimators.SVC(kernel=lambda A, B: RBF(0.2)(A, B).round(4), C=np.inf).fit(X, Y),
        lambda: estimators.NuSVC(kernel="precomputed", nu=0.1).fit(K, Y),
        lambda: estimators.SVR(kernel="precomputed", C=1e5).fit(K, TARGET),
        lambda: estimators.NuSVR(kernel="precomputed", C=1e5).fit(K, TARGET),
        lambda: svm_qp.cross_validate(model("SoftMargin"), [1, 1e5], 3),
        lambda: svm_qp.leave_one_out(model("SoftMargin", C=1e5)),
        lambda: svm_qp.c_path(model("SoftMargin"), 1, 1e5),
    ],
)
def test_every_caller_refuses(call):
    with pytest.raises(NotPSDError, match=REFUSAL):
        call()


def hinge(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    xi = cp.Variable(len(y), name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi))
    return svm_qp.Program.of(objective, margin=cp.multiply(y, X @ w + b) >= 1 - xi, slack=xi >= 0)


DERIVED = {
    "custom": lambda C: svm_qp.Custom(Dataset(K, Y), hinge, kernel=Precomputed(), C=C),
    "scores": lambda C: model("SoftMargin", C=C).subject_to_scores(low=lambda f: f(K[:1]) <= 5),
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_model_with_a_derived_dual_has_the_same_rule(name):
    s = svm_qp.solve(DERIVED[name](1))
    assert s.certificate.ok and s.certificate.shift_effect == pytest.approx(s.certificate.shift, rel=1e-3)
    np.testing.assert_allclose(s.slack, np.maximum(1 - Y * s.decision_function(K), 0), atol=1e-6)
    with pytest.raises(NotPSDError, match=REFUSAL):
        svm_qp.solve(DERIVED[name](1e4))


def test_certify_has_the_rule_for_a_derived_dual(monkeypatch):
    for C, codes in ((1, ()), (1e4, ("shift",))):
        with monkeypatch.context() as lenient:
            lenient.setattr(shift, "LARGEST_EFFECT", np.inf)
            alpha = svm_qp.solve(model("SoftMargin", C=C)).alpha
        assert svm_qp.certify(DERIVED["custom"](C), alpha=alpha, tol=1e-6).codes == codes


def test_certify_charges_the_rounding_of_a_kernel_factor():
    data, kernel = Dataset(X[:40], Y[:40]), RBF(0.01)
    exact = svm_qp.solve(svm_qp.SoftMargin(data, C=1e8, kernel=kernel))
    found = svm_qp.certify(svm_qp.Custom(data, hinge, kernel=kernel, C=1e8), alpha=exact.alpha)
    assert found.dual <= exact.certificate.dual <= exact.certificate.primal <= found.primal
    assert "rounding" in found.codes


def test_leave_one_out_is_that_of_refitting():
    f = model("SoftMargin", K, C=100)
    refits = [svm_qp.solve(f.replace(data=f.data.reweighted(np.arange(80) != i))).predict(K)[i] for i in range(80)]
    assert svm_qp.leave_one_out(f).predictions.tolist() == refits


def test_certify_audit_and_verify_do_not_pass_such_a_model(tmp_path, monkeypatch):
    f = model("HardMargin")
    with monkeypatch.context() as lenient:
        lenient.setattr(shift, "LARGEST_EFFECT", np.inf)
        s = svm_qp.solve(f)
        s.save(tmp_path / "solution.json")
        estimators.SVC(kernel="precomputed", C=1e5).fit(K, Y).save(tmp_path / "svc.json")
    assert svm_qp.certify(f, alpha=s.alpha).codes == ("shift",)
    for name in ("solution", "svc"):
        assert svm_qp.load(tmp_path / f"{name}.json").verify(K, Y).codes == ("shift",)
    assert "shift" in svm_qp.audit(svm.SVC(kernel="precomputed", C=1e4).fit(K, Y), K, Y).codes


def test_verify_checks_the_objective_that_a_file_claims(tmp_path):
    svm_qp.solve(model("SoftMargin")).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["claim"]["shift_cost"] = -1.0
    path.write_text(json.dumps(document))
    assert "false_claim" in SavedModel(read(path)).verify(K, Y).codes
