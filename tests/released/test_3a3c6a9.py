"""Whatever the release 3a3c6a9 stored opens whole, predicts the same and verifies."""

import json
import pickle

import numpy as np
import pytest
import stored_3a3c6a9 as stored
from examples import RELEASED

import svm_qp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FOLDER = RELEASED / "3a3c6a9"
RECORD = json.loads((FOLDER / "recorded.json").read_text(encoding="utf-8"))
PICKLES, MODELS = RECORD["pickles"], RECORD["models"]
SAVABLE = [name for name in MODELS if name in PICKLES]


def unpickled(name):
    return pickle.loads((FOLDER / "pickles" / f"{name}.pickle").read_bytes())


def assert_same(found, expected, name):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_same(found[key], value, key)
    elif np.asarray(expected).dtype == float:
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11, err_msg=name)
    else:
        assert found == expected, name


def assert_as_recorded(thing, entry):
    assert_same(stored.observed(thing, stored.rows_of(RECORD, entry["rows"], "new")), entry["values"], "")
    assert repr(thing) and str(thing)


def assert_verifies(model, entry):
    build = {"build": getattr(stored, entry["build"])} if entry["build"] else {}
    certificate = model.verify(stored.rows_of(RECORD, entry["rows"], "X"), RECORD["y"].get(entry["y"]), **build)
    assert certificate.ok, certificate.reason


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_is_whole_and_pickles_again(name):
    thing = unpickled(name)
    assert_as_recorded(thing, PICKLES[name])
    assert_as_recorded(pickle.loads(pickle.dumps(thing)), PICKLES[name])
    if hasattr(thing, "to_frame") and name != "problem":  # a cvxpy problem has no rows
        assert len(thing.to_frame())
    if hasattr(thing, "verify"):
        assert_verifies(thing, PICKLES[name])


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_is_whole_and_verifies(name):
    model = svm_qp.load(FOLDER / "models" / f"{name}.json")
    assert_as_recorded(model, MODELS[name])
    assert_verifies(model, MODELS[name])


@pytest.mark.parametrize("name", SAVABLE)
def test_a_pickled_model_is_saved_and_verifies(name, tmp_path):
    unpickled(name).save(tmp_path / "model.json")
    assert_verifies(svm_qp.load(tmp_path / "model.json"), MODELS[name])


@pytest.mark.parametrize("name", [name for name in SAVABLE if "stats.solver" in PICKLES[name]["values"]])
def test_a_pickled_solution_is_solved_again(name):
    solution = unpickled(name)
    again = svm_qp.solve(solution.formulation, warm_start=solution)
    assert again.certificate.primal == pytest.approx(solution.certificate.primal, rel=2e-9)


@pytest.mark.parametrize("name", ["path", "path_kernel"])
def test_a_pickled_path_gives_the_optimum(name):
    path = unpickled(name)
    assert path.at(1.5).objective == pytest.approx(svm_qp.solve(path.formulation.replace(C=1.5)).objective, rel=2e-9)


@pytest.mark.parametrize("name", ["search", "search_scored"])
def test_the_best_of_a_pickled_search_is_solved(name):
    assert svm_qp.solve(unpickled(name).best).certificate.ok
