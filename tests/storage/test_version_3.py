"""The present format. The files in tests/models/v3 were written once and are never written again."""

import json
import math
import warnings

import cvxpy as cp
import numpy as np
import pytest
import test_derived_models as derived
import test_estimator_files as estimators
import test_linear_files as linear
import test_storage as standard
from examples import ROOT
from test_storage import leaves, rewritten, setting

import svm_qp
from svm_qp.storage.format import write

MODELS = ROOT / "tests" / "models"
V3 = MODELS / "v3"
TRAINING = {
    **{name: (*standard.PRIMALS[name][:2], None) for name in ("soft", "rbf", "constrained", "nu", "precomputed")},
    **{name: (derived.X, *derived.MODELS[name][1:]) for name in ("custom", "classes", "scores", "l1")},
    **{name: (estimators.X, estimators.KEPT[name][1], None) for name in ("svc", "svc_linear", "one_class_svm")},
    **{name: (estimators.X, linear.KEPT[name][1], None) for name in ("linear_svc", "linear_svr")},
}


def older(name):
    """The file of the same model in an earlier version."""
    return (
        path
        if (path := MODELS / "v2" / f"{name}.json").exists() and name != "nu"
        else standard.V1 / f"{name}_primal.json"
    )


def verified(path, name):
    X, y, build = TRAINING[name]
    return svm_qp.load(path).verify(X, y, build=build)


@pytest.mark.parametrize("name", TRAINING)
def test_a_kept_file_verifies_and_predicts_as_the_older_one(name):
    assert verified(V3 / f"{name}.json", name).ok
    kept, old, X = svm_qp.load(V3 / f"{name}.json"), svm_qp.load(older(name)), TRAINING[name][0]
    assert kept.decision_function(X) == pytest.approx(old.decision_function(X), abs=1e-6)


@pytest.mark.parametrize("name", TRAINING)
def test_version_3_holds_all_of_an_older_file(name, tmp_path):
    old, X = svm_qp.load(older(name)), TRAINING[name][0]
    write(old._contents, path := tmp_path / "m.json")
    assert svm_qp.load(path).decision_function(X).tobytes() == old.decision_function(X).tobytes()
    assert verified(path, name).ok


@pytest.mark.parametrize("name", ["soft", "rbf", "constrained", "nu", "custom", "l1"])
def test_no_number_can_be_changed_unnoticed(name, tmp_path):
    source = V3 / f"{name}.json"
    for path, value in leaves(json.loads(source.read_text())):
        if (
            type(value) is float
            and path[0] in ("functions", "variables", "multipliers", "columns", "claim")
            and path[-1] != "tol"
        ):
            edited = rewritten(source, tmp_path / "edited.json", setting(path, value + 0.01 * (1 + abs(value))))
            assert not verified(edited, name).ok, path


@pytest.mark.parametrize("name", derived.MODELS)
def test_a_derived_model_is_judged_at_its_own_numbers(name, tmp_path, monkeypatch):
    f, y, build = derived.MODELS[name]
    svm_qp.solve(f).save(tmp_path / "m.json")
    for proposer in ("_judge_with_the_best_rest", "_distance_to_optimal_alpha"):
        monkeypatch.delattr(f"svm_qp.saved.derived.{proposer}")
    assert svm_qp.load(tmp_path / "m.json").verify(derived.X, y, build=build).ok


@pytest.mark.parametrize("name", ["rbf", "constrained", "custom", "svc", "svc_linear", "linear_svc"])
@pytest.mark.slow
def test_a_value_of_the_wrong_kind_is_an_error_or_harmless(name, tmp_path):
    source, (X, y, build) = V3 / f"{name}.json", TRAINING[name]
    expected = svm_qp.load(source).decision_function(X)
    paths = {path[:k] for path, _ in leaves(json.loads(source.read_text())) for k in range(1, len(path) + 1)}
    paths -= {("problems", "parameters", key) for key in ("C", "tau") if build}  # the user's function takes these
    for path in (path for path in paths if not any(isinstance(key, int) and key for key in path)):
        for junk in (None, "os.system", {}, [[1]], math.nan, -(10**400)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    saved = svm_qp.load(rewritten(source, tmp_path / "m.json", setting(path, junk)))
                    is_ok = saved.verify(X, y, build=build).ok
                assert not is_ok or np.array_equal(saved.decision_function(X), expected), (path, junk)
            except ValueError:
                pass


def test_an_unknown_way_to_predict_is_refused(tmp_path):
    edited = rewritten(V3 / "soft.json", tmp_path / "m.json", setting(("functions", "decision"), "declared"))
    with pytest.raises(ValueError, match="'decision', which perhaps a later"):
        svm_qp.load(edited)


def test_an_estimator_cannot_claim_another_intercept(tmp_path):
    edited = rewritten(V3 / "svc_linear.json", tmp_path / "m.json", setting(("claim", "b"), [1.0, 2.0, 3.0]))
    with pytest.raises(ValueError, match="only a solution"):
        svm_qp.load(edited)


@pytest.mark.parametrize("kernel", [svm_qp.Linear(), svm_qp.RBF(0.5)])
def test_cones_unnamed_variables_and_missing_side_data_come_back(kernel, tmp_path):
    def conic(X, y, cost):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        xi, t = cp.Variable(len(y), nonneg=True), cp.Variable()
        rules = [cp.multiply(y, X @ w + b) >= 1 - xi, cp.SOC(t, xi)]
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + np.nansum(cost) * t), rules)

    cost = np.array([3, np.nan])
    solution = svm_qp.solve(svm_qp.Custom(svm_qp.Dataset(derived.X, derived.Y), conic, kernel=kernel, cost=cost))
    solution.save(tmp_path / "m.json")
    saved = svm_qp.load(tmp_path / "m.json")
    np.testing.assert_array_equal(saved.parameters["cost"], cost)
    assert saved.verify(derived.X, derived.Y, build=conic).ok
