"""The commands give one answer for a table, however a spreadsheet saved it."""

import json

import pytest

from svm_qp.cli import main

CLEAN = "u,v,price\n" + "".join(f"{i / 4},{i % 3},{i / 2 + i % 3 / 8}\n" for i in range(20))
SAVED = "sep=;\nPrices in May;;\n;;\n" + CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize("fitted, other", [("clean", "saved"), ("saved", "clean")])
def test_a_model_of_one_spelling_verifies_and_scores_the_other(tmp_path, monkeypatch, capsys, fitted, other):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "saved").write_text(SAVED)
    assert main(["fit", fitted, "-o", "model", "--formulation", "regression"]) == 0
    assert main(["verify", "model", other]) == 0
    capsys.readouterr()
    answers = []
    for name in (fitted, other):
        assert main(["predict", "model", name, "--json"]) == 0
        answers.append(json.loads(capsys.readouterr().out))
    assert answers[0]["prediction"] == answers[1]["prediction"]
    assert answers[0]["r2"] == answers[1]["r2"] > 0.99
