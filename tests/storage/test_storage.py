"""Saved models. The files in tests/models/v1 were written once and are never written again."""

import inspect
import json
import math
import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from examples import ROOT

import formulations as F
import svm_qp
from formulations import RBF, Dataset, KernelDual, SoftMargin
from svm_qp.saved.model import SavedModel
from svm_qp.storage import contents, envelope
from svm_qp.storage.format import read

V1 = ROOT / "tests" / "models" / "v1"
X = np.array([[0, 0.1], [1, 0], [0.3, 1], [1.2, 0.9], [2, 2.1], [3, 1.5], [1.7, 3], [3.1, 2.9]])
Y = np.array(["no"] * 4 + ["sí"] * 4)
FAR, TARGETS, WEIGHTS = X + 1e6, 1e3 + X @ [1, -2] + np.arange(8) % 3, [1, 0, 2, 0.5, 1, 1, 3, 1]
FRAME = pd.DataFrame(X, columns=["u", "v"])
GRAM = (1 + np.einsum("ik,jk->ijk", X[:, ::-1].round(), X[:, ::-1].round()).sum(axis=2)) ** 2


def constrained(data):
    return SoftMargin(data, 2).subject_to(steep=lambda w, b: w >= [1.5, 0], level=lambda w, b: w[1] + b == -3)


PRIMALS = {
    "hard": (FAR, Y, F.HardMargin),
    "soft": (FRAME, Y, lambda data: SoftMargin(data.reweighted(WEIGHTS).standardized(), 0.7)),
    "constrained": (sp.csr_array(X), Y == "sí", constrained),
    "rbf": (sp.csr_array(X), Y, lambda data: F.KernelPrimal(data.reweighted(WEIGHTS), RBF(0.5), math.inf)),
    "polynomial": (X, Y, lambda data: F.KernelPrimal(data, F.Polynomial(2, 0.3), intercept=False)),
    "composed": (X, Y, lambda data: F.KernelPrimal(data, 2 * RBF(1) * F.Laplacian(0.1) + F.Linear())),
    "precomputed": (GRAM, Y, lambda data: F.KernelPrimal(data.reweighted(WEIGHTS), F.Precomputed().assume_psd())),
    "squared": (X, np.arange(8) // 4, lambda data: F.SquaredHinge(data, 3, kernel=RBF(0.2))),
    "nu": (FAR, Y, lambda data: F.NuMargin(data, 0.4)),
    "regression": (X, TARGETS, lambda data: F.Regression(data, 2, 0.25)),
    "one_class": (X, None, lambda data: F.OneClass(data, 0.4, kernel=RBF(0.5))),
    "l1": (X, Y, lambda data: F.L1Margin(data, 2)),
    "robust": (X, Y, lambda data: F.RobustMargin(data, 2, 0.2)),
}
EVERY = [(name, side) for name in PRIMALS for side in ("primal", "dual")]


def solution_of(name, side="primal"):
    rows, y, state = PRIMALS[name]
    f = state(Dataset(rows, y))
    return svm_qp.solve(f if side == "primal" else f.dual(), "clarabel")


def rewritten(source, target, change):
    """An edit by someone who also mends the checksum."""
    document = json.loads(source.read_text())
    change(document)
    target.write_text(json.dumps(document | {"checksum": envelope.checksum(json.dumps(document))}))
    return target


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def setting(path, value):
    def change(document):
        for key in path[:-1]:
            document = document[key]
        document[path[-1]] = value

    return change


@pytest.mark.parametrize("name, side", EVERY)
def test_a_model_comes_back_bit_for_bit_and_so_does_version_1(name, side, tmp_path):
    solution, (rows, y, _) = solution_of(name, side), PRIMALS[name]
    solution.save(tmp_path / "model.json")
    saved, new = svm_qp.load(tmp_path / "model.json"), rows * 1.1
    assert saved.decision_function(new).tobytes() == solution.decision_function(new).tobytes()
    assert repr(saved.predict(new).tolist()) == repr(solution.predict(new).tolist())
    for field in ("w", "b", "alpha", "support", "objective"):
        np.testing.assert_array_equal(getattr(saved, field), getattr(solution, field))
    assert saved.verify(rows, y).ok

    old = svm_qp.load(V1 / f"{name}_{side}.json")
    assert old.name == type(solution.formulation).__name__ and old.verify(rows, y).ok
    assert old.objective == pytest.approx(solution.objective, rel=1e-8)
    np.testing.assert_allclose(old.decision_function(rows), solution.decision_function(rows), atol=1e-6)


def test_every_formulation_of_the_first_release_has_a_version_1_file_and_every_one_can_be_saved():
    kept = {json.loads(path.read_text())["formulation"]["name"] for path in V1.glob("*.json")}
    exported = {name for name in F.__all__ if hasattr(getattr(F, name), "standard_form")} - {"Custom"}
    assert len(kept) == 17
    assert {name for name in exported if not inspect.isabstract(getattr(F, name))} | kept <= set(contents.FORMULATIONS)


@pytest.mark.parametrize("name", ["hard", "soft", "rbf", "constrained", "nu", "regression"])
def test_no_number_can_be_changed_unnoticed(name, tmp_path):
    source, (rows, y, _) = V1 / f"{name}_primal.json", PRIMALS[name]
    for path, value in leaves(json.loads(source.read_text())):
        if type(value) is float and path[0] in ("model", "multipliers", "columns", "claim") and path[-1] != "tol":
            edited = rewritten(source, tmp_path / "edited.json", setting(path, value * 1.01 + 0.01))
            assert not svm_qp.load(edited).verify(rows, y).ok, path


def test_other_data_is_not_verified():
    saved = svm_qp.load(V1 / "soft_primal.json")
    assert saved.verify(FRAME[["v", "u"]], list(Y)).ok and saved.verify(sp.csr_array(X), Y).ok
    nudged = X.copy()
    nudged[7, 0] += 1e-12  # a row beyond the margin, so only the fingerprint can tell
    assert "features differ" in saved.verify(nudged, Y).reason
    assert "labels differ" in saved.verify(X, ["sí", *Y[1:]]).reason
    assert "7 rows" in saved.verify(X[1:], Y[1:]).reason
    assert not saved.verify(X, Y, tol=1e-30).ok


def test_swapped_labels_are_not_verified(tmp_path):
    edited = rewritten(V1 / "hard_primal.json", tmp_path / "m.json", lambda document: document["labels"].reverse())
    assert "model that predicts" in svm_qp.load(edited).verify(FAR, Y).reason


def test_reformatting_is_harmless_and_an_edit_is_not(tmp_path):
    text, path = (V1 / "soft_primal.json").read_text(), tmp_path / "m.json"
    path.write_text(json.dumps(json.loads(text), indent=4, sort_keys=True, ensure_ascii=False), encoding="utf-8-sig")
    assert svm_qp.load(path).feature_names == ("u", "v")
    path.write_text(text.replace('"tol": 1e-09', '"tol": 0.5'))
    with pytest.raises(ValueError, match="checksum"):
        svm_qp.load(path)
    assert "checksum" in SavedModel(read(path)).verify(X, Y).reason


@pytest.mark.parametrize(
    "content, words",
    [
        (b"", "not JSON"),
        (b'{"format": "svm-qp model", "vers', "cut short"),
        (b"\x80\x04\x95 a pickle", "not JSON"),
        (b"[" * 10**5, "not JSON"),
        (b"[1]", "not a saved model"),
        (b'{"format": "svm-qp model", "version": 4}', "newer format"),
        (b'{"format": "svm-qp model", "version": "1"}', "no valid version"),
        (b'{"format": "svm-qp model", "version": 1}', "'data' is missing"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_model(content, words, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(ValueError, match=words):
        svm_qp.load(tmp_path / "m.json")


@pytest.mark.parametrize("name", ["rbf", "constrained"])
@pytest.mark.slow
def test_a_value_of_the_wrong_kind_is_an_error_or_harmless(name, tmp_path):
    source, (rows, y, _) = V1 / f"{name}_primal.json", PRIMALS[name]
    expected = svm_qp.load(source).decision_function(rows)
    paths = {path[:k] for path, _ in leaves(json.loads(source.read_text())) for k in range(1, len(path) + 1)}
    for path in (path for path in paths if not (isinstance(path[-1], int) and path[-1])):
        for junk in (None, "os.system", {}, [[1]], math.nan, -(10**400)):
            try:
                saved = svm_qp.load(rewritten(source, tmp_path / "m.json", setting(path, junk)))
                assert not saved.verify(rows, y).ok or np.array_equal(saved.decision_function(rows), expected)
            except ValueError:
                pass


@pytest.mark.parametrize(
    "f, words",
    [
        (KernelDual(Dataset(X, Y), RBF(1) + (lambda A, B: A @ B.T)), "callable kernel"),
        (type("SoftMargin", (SoftMargin,), {})(Dataset(X, Y)), "cannot be saved"),
        (SoftMargin(Dataset(X, np.repeat(np.array([0, 1], dtype="M8[ns]"), 4))), "label"),
        (SoftMargin(Dataset(FRAME.set_axis([(1, 2), (1, 3)], axis=1), Y)), "column name"),
    ],
)
def test_what_cannot_be_saved(f, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        svm_qp.solve(f, "clarabel").save(tmp_path / "m.json")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.json").write_text("earlier")
    solution = solution_of("hard")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"m\.json"):
        solution.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_a_model_that_is_not_certified_says_so(tmp_path):
    with pytest.warns(svm_qp.NotCertifiedWarning):
        svm_qp.solve(SoftMargin(Dataset(X, Y)), "clarabel", tol=1e-30).save(tmp_path / "m.json")
    with pytest.warns(svm_qp.NotCertifiedWarning):
        saved = svm_qp.load(tmp_path / "m.json")
    assert "NOT certified" in repr(saved) and not saved.verify(X, Y).ok and saved.verify(X, Y, tol=1e-9).ok
