"""The course reads well as committed, runs alone in any folder, and tells right answers from wrong ones."""

import json
import math
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from svm_qp.homework.exercise import check_answer, close

COURSE = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(COURSE.glob("*.ipynb"))
LESSONS = [path for path in NOTEBOOKS if path.stem != "index"]
RIGHT, HINT, BLANK = "Correct.", "Not yet.", "No answer yet."
WITHOUT_ECOS = """
import sys
sys.modules["ecos"] = None
import svm_qp
assert "ecos" not in svm_qp.available_solvers()
"""


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def answer_cells(notebook):
    """Their positions. The check is the next cell."""
    return [i for i, cell in enumerate(notebook.cells) if "answer" in cell.metadata.get("tags", [])]


def worked_answers(path):
    """For each exercise, the solution and then the slips."""
    text = (COURSE / "solutions" / f"{path.stem}.md").read_text(encoding="utf-8")
    sections = re.split(r"^## Exercise ", text, flags=re.MULTILINE)[1:]
    return [re.findall(r"```python\n(.*?)```", section, re.DOTALL) for section in sections]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def complaints(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


def run(notebook, folder):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    assert complaints(notebook) == []


@each(NOTEBOOKS)
def test_it_is_committed_small_clean_and_run_from_the_top(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert path.stat().st_size < 500_000
    assert "widgets" not in notebook.metadata
    assert complaints(notebook) == []
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    words = re.sub(r'"image/png": "[^"]*"', "", json.dumps(notebook))
    assert re.findall(r"(?<![\w.])/(?:home|Users|tmp|work|root|usr|opt|var)/|site-packages|\b[A-Z]:\\\\\w", words) == []


@each(LESSONS)
def test_the_index_lists_it(path):
    assert any(f"]({path.name})" in cell.source for cell in read(COURSE / "index.ipynb").cells)


@each(NOTEBOOKS)
def test_its_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    assert [link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose) if not (COURSE / link).exists()] == []


@each(LESSONS)
def test_a_lesson_has_pictures_and_open_exercises_with_solutions(path):
    notebook, worked = read(path), worked_answers(path)
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
    assert len(answer_cells(notebook)) == len(worked) > 0
    assert all(len(blocks) >= 2 for blocks in worked)
    assert all(printed(notebook.cells[i + 1]).startswith(BLANK) for i in answer_cells(notebook))


@pytest.mark.course
@each(NOTEBOOKS)
def test_it_runs_alone_unanswered_and_without_ecos(path, tmp_path):
    notebook = read(path)
    notebook.cells.insert(0, new_code_cell(WITHOUT_ECOS))
    run(notebook, tmp_path)
    assert all(printed(notebook.cells[i + 1]).startswith(BLANK) for i in answer_cells(notebook))


@pytest.mark.course
@each(LESSONS)
def test_slips_get_hints_and_solutions_pass(path, tmp_path):
    notebook, verdicts = read(path), []
    for i, (solution, *slips) in reversed(list(zip(answer_cells(notebook), worked_answers(path), strict=True))):
        cells = []
        for answer, verdict in [*((slip, HINT) for slip in slips), (solution, RIGHT)]:
            cells += [new_code_cell(answer), new_code_cell(notebook.cells[i + 1].source)]
            verdicts.append((answer, cells[-1], verdict))
        notebook.cells[i : i + 2] = cells
    run(notebook, tmp_path)
    assert [
        (answer, printed(cell)) for answer, cell, verdict in verdicts if not printed(cell).startswith(verdict)
    ] == []


@pytest.mark.course
def test_refresh_saves_outputs_and_a_picture_for_the_widget(tmp_path):
    path = tmp_path / "widget.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[new_code_cell("import svm_qp\nsvm_qp.explore()")]), path)
    subprocess.run([sys.executable, COURSE / "refresh.py", path], check=True, cwd=tmp_path)
    assert set(read(path).cells[0].outputs[0].data) == {"image/png", "text/plain"}
    assert "widgets" not in read(path).metadata


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (lambda x: 2 * x, RIGHT),
        (lambda x: x, f"{HINT} Double it."),
        (lambda x: None, HINT),
        (lambda x: ..., BLANK),
        (..., BLANK),
        ([1, (2, ...)], BLANK),
        (np.array([..., 1]), BLANK),
        (lambda x: 1 / 0, "Your answer could not be checked."),
        (6, "Your answer could not be checked."),
    ],
)
def test_a_check_prints_one_verdict_and_never_raises(answer, verdict, capsys):
    check_answer(answer)(lambda double: None if close(double(3), 6) else "Double it.")
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith(verdict)


def test_close_compares_shapes_and_sizes():
    assert close([0.3333, 0], [Fraction(1, 3), 0]) and close(1e-9, 0) and close(math.inf, math.inf)
    assert not close(2e-9, 1e-9) and not close([5, math.inf], [1, math.inf])
    assert not any(close(wrong, [1, 1]) for wrong in (1, [[1, 1]], [1, math.nan], [1, [1]], [1 + 1j, 1], "one", None))
