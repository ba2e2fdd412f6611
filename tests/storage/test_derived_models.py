"""Format version 2: models that are solved through a derived dual."""

import json

import cvxpy as cp
import numpy as np
import pytest
from examples import ROOT

import svm_qp
from svm_qp import RBF, Custom, Dataset, L1Margin, NuMargin, SoftMargin
from svm_qp.saved.model import SavedModel
from svm_qp.storage.envelope import checksum
from svm_qp.storage.format import read

X = np.array([[0, 0], [1, 0.5], [0.5, 2], [2, 0], [3, 1], [2.5, 2.5], [1.5, 1], [0.25, 3], [3, 3.5]])
Y = np.array(["no", "no", "no", "yes", "yes", "yes", "yes", "no", "no"])
KINDS = np.array(list("aabccbabb"))
NEW = X[::-1] + 0.3
V2 = ROOT / "tests" / "models" / "v2"


def pinball(X, y, C=1.0, tau=0.5):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    u = 1 - cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.maximum(u, -tau * u))))


def least_squares(X, y):
    w = cp.Variable((X.shape[1], 3), name="w")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(X @ w - np.eye(3)[y])))


MODELS = {
    "custom": (Custom(Dataset(X, Y).standardized(), pinball, C=2.0), Y, pinball),
    "kernel": (Custom(Dataset(X, Y), pinball).dual(kernel=RBF(0.5)), Y, pinball),
    "classes": (Custom(Dataset(X, KINDS), least_squares), KINDS, least_squares),
    "l1": (L1Margin(Dataset(X, Y), 5.0).subject_to(sign=lambda w, b: w >= 0.1), Y, None),
    "nu": (NuMargin(Dataset(X, Y), 0.7).subject_to(flat=lambda w, b: w[1] >= -0.1), Y, None),
    "scores": (SoftMargin(Dataset(X, Y), kernel=RBF(0.5)).subject_to_scores(up=lambda f: f(NEW[:2]) >= 1), Y, None),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_and_verifies(name, tmp_path):
    f, y, build = MODELS[name]
    solution = svm_qp.solve(f)
    solution.save(tmp_path / "m.json")
    saved = svm_qp.load(tmp_path / "m.json")
    assert saved.decision_function(NEW).tobytes() == solution.decision_function(NEW).tobytes()
    assert saved.predict(NEW).tolist() == solution.predict(NEW).tolist()
    assert saved.verify(X, y, build=build).ok
    assert "labels differ" in saved.verify(X, np.roll(y, 1), build=build).reason

    kept = svm_qp.load(V2 / f"{name}.json")
    assert kept.verify(X, y, build=build).ok
    assert kept.decision_function(NEW) == pytest.approx(solution.decision_function(NEW), abs=1e-6)


def test_the_function_is_not_in_the_file_and_another_does_not_verify():
    saved = svm_qp.load(V2 / "custom.json")
    assert "pinball" not in (V2 / "custom.json").read_text()
    with pytest.raises(ValueError, match="build="):
        saved.verify(X, Y)
    assert not saved.verify(X, Y, build=lambda X, y, C, tau: pinball(X, y, C, 0.0)).ok


def test_an_edited_weight_is_noticed(tmp_path):
    document = json.loads((V2 / "kernel.json").read_text())
    document["model"]["weights"]["entries"][0] += 0.01
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="checksum"):
        svm_qp.load(tmp_path / "m.json")
    assert "gap" in SavedModel(read(tmp_path / "m.json")).verify(X, Y, build=pinball).codes


def forged(name, folder, edit):
    """A kept file after an edit, with its checksum made anew."""
    document = json.loads((V2 / f"{name}.json").read_text())
    edit(document)
    (folder / "m.json").write_text(json.dumps(document | {"checksum": checksum(json.dumps(document))}))
    return svm_qp.load(folder / "m.json").verify(X, MODELS[name][1], build=MODELS[name][2])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("change", [lambda a: 0 * a - 1, lambda a: 0 * a, lambda a: 1.01 * a, lambda a: a[::-1]])
def test_a_false_alpha_does_not_verify(name, change, tmp_path):
    def edit(document):
        alpha = document["multipliers"]["alpha"]
        alpha["entries"] = change(np.array(alpha["entries"])).tolist()

    assert forged(name, tmp_path, edit).codes == ("false_claim",)


@pytest.mark.parametrize(
    "edit, code",
    [
        (lambda file: file["claim"].update(b=7.0), "false_claim"),
        (lambda file: file["claim"].update(dual=0.0), "false_claim"),
        (lambda file: file["model"]["offset"].update(entries=[7.0]), "other_model"),
        (lambda file: file["model"].update(intercepts={}), "other_model"),
        (lambda file: file["labels"].reverse(), "other_model"),
    ],
)
def test_other_false_claims_do_not_verify(edit, code, tmp_path):
    assert forged("custom", tmp_path, edit).codes == (code,)


def test_any_optimal_alpha_verifies(tmp_path):
    twice, labels = np.vstack([X, X]), np.tile(Y, 2)
    svm_qp.solve(Custom(Dataset(twice, labels), pinball, C=50.0)).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    alpha = np.reshape(document["multipliers"]["alpha"]["entries"], (2, -1))
    free = np.argmin(np.abs(alpha - 12.5).max(axis=0))  # well inside the box from -25 to 50
    alpha[:, free] += [1, -1]
    document["multipliers"]["alpha"]["entries"] = alpha.ravel().tolist()
    path.write_text(json.dumps(document | {"checksum": checksum(json.dumps(document))}))
    assert svm_qp.load(path).verify(twice, labels, build=pinball).ok


@pytest.mark.parametrize("seed", [1, 2])
def test_slacks_that_one_solver_misses_are_still_found(seed, tmp_path):
    def two_sided(X, y):
        w, below, above = cp.Variable(X.shape[1], name="w"), cp.Variable(len(y)), cp.Variable(len(y))
        cost = cp.sum_squares(w) / 2 + (cp.sum_squares(below) + cp.sum_squares(above) / 2) / 5.12
        margins = cp.multiply(y, X @ w)
        return cp.Problem(cp.Minimize(cost), [margins >= 0.8 - below, margins <= 1.2 + above])

    y = np.repeat([-1, 1], 40)
    rows = np.random.default_rng(seed).normal(size=(80, 6)) + y[:, None] / 2
    svm_qp.solve(Custom(Dataset(rows, y), two_sided)).save(tmp_path / "m.json")
    assert svm_qp.load(tmp_path / "m.json").verify(rows, y, build=two_sided).ok


def test_a_file_that_predicts_by_another_score_than_its_primal_does_not_verify(tmp_path):
    def minus(X, y):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w - b)))))

    svm_qp.solve(Custom(Dataset(X, Y), minus)).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["functions"]["refusal"] = ""
    path.write_text(json.dumps(document | {"checksum": checksum(json.dumps(document))}))
    assert svm_qp.load(path).verify(X, Y, build=minus).codes == ("other_model",)


def test_a_model_of_outliers_needs_no_labels(tmp_path):
    def novelty(X, y):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(-X @ w - b)) + 3 * b))

    svm_qp.solve(Custom(Dataset(X), novelty, "outliers")).save(tmp_path / "m.json")
    assert svm_qp.load(tmp_path / "m.json").verify(X, build=novelty).ok
