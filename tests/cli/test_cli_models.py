"""fit, predict and verify."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import svm_qp
from formulations import Dataset, OneClass, Regression, SoftMargin
from svm_qp.cli import main

TABLE = "u,v,kind\n1,0,a\n0,0,a\n3,0,b\n4,0,b\n"  # f(x) = u - 2
SPARSE = "-1 1:1\n-1 3:0\n+1 1:3\n+1 1:4\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, with this text in the file `data`."""

    def run(command, content):
        Path("data").write_text(content, encoding="utf-8")
        return main(command.split()), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_fit_predict_and_verify(run):
    code, out, err = run("fit data -o model", TABLE)
    assert (code, err) == (0, "") and "Certified" in out and "Saved model: 2 support vectors" in out
    assert run("predict model data", "note,v,u\nx,9,1.5\ny,9,2.5\n") == (0, "a\nb\n", "")
    assert run("predict model data", "u,v,kind\n0,0,a\n9,0,a\n")[2] == "Accuracy: 50.00% (1 of 2 rows).\n"
    result = json.loads(run("predict model data --json --dropna", "u,v\n5,0\n,1\n0,0\n")[1])
    assert (result["line"], result["prediction"]) == ([2, 4], ["b", "a"])
    assert result["decision"] == pytest.approx([3, -2]) and "Left out 1 row" in result["notes"][0]
    code, _, err = run("predict model data", "u,w\n1,2\n")
    assert code == 2 and "lacks columns that the model needs: 'v'" in err
    assert run("predict model data", "u,v,v\n1,2,3\n")[0] == 2
    code, out, _ = run("verify model data", TABLE)
    assert code == 0 and "Verified" in out
    assert run("verify model data", "kind,v,more,u\na,0,x,1\na,0,x,0\nb,0,x,3\nb,0,x,4\n")[0] == 0


def test_verify_fails_on_a_label_or_a_multiplier(run):
    run("fit data -o model", TABLE)
    code, out, _ = run("verify model data --json", TABLE.replace("0,0,a", "0,0,b"))
    assert code == 1 and "labels differ" in json.loads(out)["verdict"]
    assert run("verify model data", TABLE + "5,0,b\n")[0] == 1
    document = json.loads(Path("model").read_text())
    alpha = document["multipliers"]["alpha"]["entries"]
    alpha[1] += max(alpha) / 100
    Path("model").write_text(json.dumps(document))
    code, out, _ = run("verify model data", TABLE)
    assert code == 1 and "multipliers are infeasible" in out
    code, out, err = run("predict model data", TABLE)
    assert (code, out) == (2, "") and "damaged" in err


def test_libsvm_text_may_be_narrower_or_wider(run):
    assert run("fit data -o model", SPARSE)[0] == run("verify model data", SPARSE)[0] == 0
    assert run("predict model data -o out", "1 1:2.5\n1 1:1.5\n")[:2] == (0, "")
    assert Path("out").read_text() == "1\n-1\n"
    assert "the training file has no feature 4" in run("predict model data", "1 4:1\n")[2]


def test_the_first_index_is_that_of_the_training_file(run):
    run("fit data -o model", "-1 0:1 1:0\n+1 0:3\n")
    assert run("predict model data", "1 1:9\n")[1] == "-1\n"


def test_verify_reads_the_file_as_fit_did(run):
    content = "A title\n7;a;1,5\n8;c;2\n9;b;3,5\n10;b;\n"
    flags = "--skip-rows 1 --decimal , --label 2 --drop 1 --classes a b --dropna --standardize --kernel rbf"
    assert run(f"fit data -o model {flags}", content)[0] == run("verify model data", content)[0] == 0
    assert run("predict model data", "1.4\n3.6\n")[1] == "a\nb\n"
    assert run("predict model data", "1,b,1.4\n2,b,3.6\n")[1] == "a\nb\n"


def test_labels_stay_text(run):
    run("fit data -o model", TABLE.replace(",a", ",=1+1").replace(",b", ',"x,y"'))
    assert run("predict model data", "u,v\n0,0\n9,0\n")[1] == "=1+1\nx,y\n"
    header, first, second = run("predict model data --csv", "u,v\n0,0\n9,0\n")[1].splitlines()
    assert header == "line,prediction,decision" and first.startswith("2,'=1+1,") and second.startswith('3,"x,y",')


@pytest.mark.parametrize(
    "kind, y", [(SoftMargin, [False, True, True]), (Regression, [0.5, 1.0, 2.25]), (OneClass, [0, 0, 0])]
)
def test_models_saved_from_python(run, kind, y):
    solution = svm_qp.solve(kind(Dataset([[1], [3], [4]], y, sample_weight=[1, 2, 3])), "clarabel")
    solution.save("model")
    content = "".join(f"{x},{label}\n" for x, label in zip([1, 3, 4], y, strict=True))
    assert run("verify model data --label 2", content)[0] == 0
    assert run("predict model data", "7\n")[1] == f"{solution.predict([[7]])[0]}\n"


def test_nothing_is_saved_or_overwritten_by_mistake(run):
    assert run("fit data -o model --hard", TABLE + "0,0,b\n")[0] == 1 and not Path("model").exists()
    for target in ("data", "absent/model", "."):
        assert run(f"fit data -o {target}", TABLE)[:2] == (2, "") and Path("data").read_text() == TABLE
    assert "not a saved model" in run("predict data data", TABLE)[2]


def test_remedies_name_flags(run):
    code, out, _ = run("fit data -o model --no-refine --tol 1e-30 --solver osqp", TABLE)
    assert code == 1 and "Leave out --no-refine, or raise --tol" in out
    assert "not certified" in run("predict model data", TABLE)[2]


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "goal 1e-09" in run("fit data -o model", TABLE)[2]


def test_verify_imports_no_solver(run):
    run("fit data -o model", TABLE)
    script = "import sys, svm_qp.cli; assert svm_qp.cli.main(['verify', 'model', 'data']) == 0; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cvxpy", "svm_qp.solvers.base", "svm_qp.solvers.native", "svm_qp.core.solving"} & set(modules)


def test_labels_that_the_model_lacks_are_named(run):
    run("fit data -o model", SPARSE)
    notes = run("predict model data", "0 1:0\n1 1:4\n")[2]
    assert "other labels than the model's in 1 row: 0. The model's are -1, 1." in notes
