"""Format version 2: saved estimators."""

import hashlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import ROOT
from sklearn.exceptions import NotFittedError

import svm_qp
from svm_qp import RBF, Linear, NotCertifiedWarning
from svm_qp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from svm_qp.saved.model import SavedModel
from svm_qp.storage import envelope, fingerprint
from svm_qp.storage.format import read

V2 = ROOT / "tests" / "models" / "v2"
STEPS = np.arange(36)
KINDS = np.array(["ant", "bee", "猫"])[STEPS % 3]
X = np.column_stack([STEPS * 7 % 11 / 8 + STEPS % 3, STEPS * 5 % 13 / 8 - STEPS % 3 // 2, STEPS % 4 // 3])
TWO = STEPS % 3 == 2
TARGETS = X[:, 0] * X[:, 1] / 2
WEIGHTS = STEPS % 5 / 2
NEW = X[::-1] + 0.3
METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba")

KEPT = {
    "svc": (SVC(C=2, probability=True, random_state=0), KINDS),
    "svc_linear": (SVC(kernel="linear", class_weight={"ant": 2}, decision_function_shape="ovo"), KINDS),
    "nu_svc": (NuSVC(nu=0.4, break_ties=True), KINDS),
    "svr": (SVR(C=3), TARGETS),
    "nu_svr": (NuSVR(C=3, nu=0.4), TARGETS),
    "one_class_svm": (OneClassSVM(nu=0.3), None),
}
OTHERS = {
    "two classes": (SVC(probability=True, random_state=0), TWO),
    "polynomial": (SVC(kernel="poly", degree=2, coef0=1), STEPS % 3 * 1.0),
    "composed": (SVC(kernel=RBF(0.5) + Linear()), KINDS),
    "hard": (SVC(C=np.inf, gamma=3), TWO),
    "one by one": (SVC(kernel="linear", solver="native"), KINDS),
    "no intercept": (SVC(fit_intercept=False), KINDS),
    "a class of weight 0": (SVC(class_weight={"bee": 0}), KINDS),
    "nu, linear": (NuSVC(kernel="linear", nu=0.7), KINDS),
    "nu, no intercept": (NuSVC(fit_intercept=False), TWO),
    "linear regression": (SVR(kernel="linear"), TARGETS + 1e4),
    "linear nu regression": (NuSVR(kernel="linear"), TARGETS + 1e4),
    "no support vectors": (SVR(epsilon=50), TARGETS),
    "linear outliers": (OneClassSVM(kernel="linear"), None),
}


def reloaded(estimator, tmp_path):
    estimator.save(tmp_path / "m.json")
    return svm_qp.load(tmp_path / "m.json")


def assert_predicts_alike(saved, estimator, rows):
    assert hasattr(saved, "predict_proba") == hasattr(estimator, "predict_proba")
    for method in METHODS:
        if hasattr(estimator, method):
            np.testing.assert_array_equal(getattr(saved, method)(rows), getattr(estimator, method)(rows), strict=True)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", KEPT | OTHERS)
def test_a_saved_estimator_predicts_and_verifies(name, weights, tmp_path):
    estimator, y = (KEPT | OTHERS)[name]
    saved = reloaded(estimator.fit(X, y, sample_weight=weights), tmp_path)
    assert_predicts_alike(saved, estimator, NEW)
    found = saved.verify(X, y)
    assert found.ok, found.reason
    assert [each.primal for each in found] == pytest.approx([each.primal for each in estimator.certificate_], rel=1e-9)
    assert saved.support.tolist() == sorted(estimator.support_)
    assert np.abs(saved.b) == pytest.approx(np.abs(estimator.intercept_))
    assert "features differ" in saved.verify(X[::-1], y).reason
    assert "35 rows" in saved.verify(X[1:], y).reason
    if y is not None:
        assert "labels differ" in saved.verify(X, np.roll(y, 1)).reason


@pytest.mark.parametrize("name", KEPT)
def test_files_of_this_format_still_open(name):
    estimator, y = KEPT[name]
    kept = svm_qp.load(V2 / f"{name}.json")
    assert kept.verify(X, y).ok
    for method in METHODS[1:]:
        if hasattr(estimator.fit(X, y), method):
            assert getattr(kept, method)(NEW) == pytest.approx(getattr(estimator, method)(NEW), abs=1e-6)
    assert len(kept.predict(np.zeros((0, 3)))) == 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("rows", [sp.csr_array, lambda X: X + 1e7], ids=["sparse", "far from 0"])
def test_other_kinds_of_rows(kernel, rows, tmp_path):
    estimator = SVC(kernel=kernel).fit(rows(X), KINDS)
    saved = reloaded(estimator, tmp_path)
    assert_predicts_alike(saved, estimator, rows(NEW))
    assert saved.verify(rows(X), KINDS).ok


def test_the_digest_is_as_documented_and_is_of_values_alone():
    def h(u):
        return u % 2**64 ^ (u % 2**64 >> 32)

    g = 0x9E3779B97F4A7C15
    bits = X.view(np.uint64).tolist()
    sums = [sum(h(u) * (h((j + 1) * g) * g | 1) for j, u in enumerate(row)) % 2**64 for row in bits]
    expected = hashlib.sha256(np.array(sums, "<u8").tobytes()).hexdigest()
    same = [X, np.asfortranarray(X), sp.csr_array(X), np.where(X == 0, -0.0, X)]
    assert {fingerprint.of_row_sums(rows) for rows in same} == {expected}
    others = [X * [-1, -1, 1], X[:, ::-1], np.nextafter(X, 9)]
    assert expected not in map(fingerprint.of_row_sums, others)


def test_a_precomputed_kernel(tmp_path):
    estimator = SVC(kernel="precomputed").fit(X @ X.T, KINDS, sample_weight=WEIGHTS)
    saved = reloaded(estimator, tmp_path)
    assert_predicts_alike(saved, estimator, NEW @ X.T)
    assert saved.verify(X @ X.T, KINDS).ok


def test_pairs_that_are_solved_at_their_own_largest_nu(tmp_path):
    with pytest.warns(UserWarning, match="own largest nu"):
        estimator = NuSVC(nu=0.8, class_weight={"ant": 5}).fit(X, KINDS)
    assert reloaded(estimator, tmp_path).verify(X, KINDS).ok


def test_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=list("uvw"))
    estimator = SVC().fit(frame, pd.Series(KINDS))
    saved = reloaded(estimator, tmp_path)
    assert saved.predict(frame[list("wvu")]).tolist() == estimator.predict(frame).tolist()
    assert saved.verify(frame[list("wvu")], pd.Series(KINDS)).ok


def test_the_file_states_the_problem_that_was_fitted(tmp_path):
    estimator = pickle.loads(pickle.dumps(SVC(C=2).fit(X, KINDS))).set_params(C=50, gamma=9)
    saved = reloaded(estimator, tmp_path)
    assert saved.parameters["C"] == 2 and saved.verify(X, KINDS).ok


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(NotFittedError):
        SVC().save(tmp_path / "m.json")
    with pytest.raises(ValueError, match="callable kernel"):
        SVC(kernel=lambda A, B: A @ B.T).fit(X, KINDS).save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_an_uncertified_estimator_stays_so(tmp_path):
    with pytest.warns(NotCertifiedWarning):
        saved = reloaded(SVC(tol=1e-40).fit(X, KINDS), tmp_path)
    assert not saved.certified and "Classes 'ant' and 'bee'" in saved.verify(X, KINDS).reason
    assert saved.verify(X, KINDS, tol=1e-9).ok


def test_the_limit_on_size(tmp_path, monkeypatch):
    monkeypatch.setattr(envelope, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="limit"):
        SVC().fit(X, KINDS).save(tmp_path / "m.json")
    with pytest.raises(ValueError, match="limit"):
        svm_qp.load(V2 / "svc.json")


def edited(tmp_path, name, keys, change):
    """The file with one value changed, and a checksum to match."""
    document = section = json.loads((V2 / f"{name}.json").read_text())
    for key in keys[:-1]:
        section = section[key]
    section[keys[-1]] = change(section[keys[-1]])
    document["checksum"] = envelope.checksum(json.dumps(document))
    (tmp_path / "m.json").write_text(json.dumps(document))
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    "name, keys, code",
    [
        ("svc", ("model", "offsets", 2), "gap"),
        ("svc", ("model", "coefficients", "entries", -1), "gap"),
        ("svc", ("model", "landmarks", "entries", 0), "other_model"),
        ("svc", ("formulation", "C"), "gap"),
        ("svc", ("formulation", "kernel", "gamma"), "gap"),
        ("svc", ("claim", "primal", 1), "false_claim"),
        ("svc_linear", ("model", "weights", "entries", -2), "gap"),
        ("svc_linear", ("model", "shifts", 0, 0), "gap"),
        ("nu_svc", ("model", "offsets", 1), "gap"),
        ("svr", ("model", "offsets", 0), "gap"),
        ("one_class_svm", ("model", "offsets", 0), "gap"),
    ],
)
def test_verify_judges_the_numbers_that_predict(tmp_path, name, keys, code):
    saved = svm_qp.load(edited(tmp_path, name, keys, lambda value: value + 0.05))
    assert code in saved.verify(X, KEPT[name][1]).codes


@pytest.mark.parametrize("name", ["svc", "svc_linear"])
def test_any_damaged_value_gets_a_clear_error(tmp_path, name):
    def places(section):
        for key, value in section.items():
            yield (key,)
            yield from ((key, *rest) for rest in (places(value) if isinstance(value, dict) else ()))

    document = json.loads((V2 / f"{name}.json").read_text())
    for keys in places({key: document[key] for key in ("labels", "estimator", "columns", "claim", "model")}):
        if document["model"].get(keys[-1], True) is not None:
            with pytest.raises(ValueError, match="is damaged"):
                svm_qp.load(edited(tmp_path, name, keys, lambda _: [["x"]]))


def test_an_edited_sigmoid_breaks_the_checksum(tmp_path):
    document = json.loads((V2 / "svc.json").read_text())
    document["estimator"]["sigmoids"]["A"][0] *= 2
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="checksum"):
        svm_qp.load(tmp_path / "m.json")
    assert SavedModel(read(tmp_path / "m.json")).verify(X, KINDS).codes == ("damaged_file",)


def test_loading_and_predicting_need_no_scikit_learn():
    script = "import sys, svm_qp; svm_qp.load(sys.argv[1]).predict_proba([[1, 2, 3]]); print('sklearn' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", script, V2 / "svc.json"], capture_output=True).stdout.strip() == b"False"
    )
