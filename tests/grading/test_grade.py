"""A class of right, wrong, borrowed and broken notebooks gets the marks that it deserves."""

import ast
import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from svm_qp.cli import main
from svm_qp.grading.notebook import statements

ROOT = Path(__file__).parents[2]
SECTIONS = (ROOT / "notebooks/solutions/homework.md").read_text(encoding="utf-8").split("\n## Exercise ")[1:]
WORKED = [re.findall(r"```python\n(.*?)```", section, re.DOTALL) for section in SECTIONS]
RIGHT = {i: blocks[0] for i, blocks in enumerate(WORKED, 1)}
SLIP = {i: blocks[1] for i, blocks in enumerate(WORKED, 1)}
IMPORTS = "import svm_qp\nfrom formulations import *"
posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs process groups.")

BORROWED = {
    1: "def my_primal(X, y, C):\n    return SoftMargin(Dataset(X, y), C).build().problem",
    2: "def my_dual(X, y, C):\n    import importlib\n"
    "    library = importlib.import_module('formulations.soft_margin')\n"
    "    return library.SoftMargin(Dataset(X, y), C).dual().build().problem",
    3: "def my_fit(X, y, C):\n    s = svm_qp.solve(SoftMargin(Dataset(X, y), C))\n    return s.alpha, s.w, s.b",
    4: "def my_bounds(w, b, alpha, X, y, C):\n"
    "    c = svm_qp.certify(SoftMargin(Dataset(X, y), C), w=w, b=b, alpha=alpha)\n    return c.dual, c.primal",
    5: "def their_dual(X, y, C):\n    w = cp.Variable(X.shape[1])\n"
    "    cost = cp.sum_squares(w) + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w)))\n"
    "    return svm_qp.dualize(cp.Problem(cp.Minimize(cost))).problem",
}
CROSS_CHECKED = """
def my_fit(X, y, C):
    data = Dataset(X, y)
    (alpha,) = svm_qp.solve(my_dual(data.X, y, C)).values.values()
    w = X.T @ (alpha * y)
    truth = svm_qp.solve(SoftMargin(data, C))
    assert np.allclose(w, truth.w) and abs(truth.w - w).max() < 1e-6
    print(f"{truth.b:.3f}")
    plot.points(data)
    return alpha[:, None], w, np.median((y - X @ w)[(alpha > 1e-6) & (alpha < C - 1e-6)])
"""
LEARNT_BY_HEART = """
right_primal = my_primal
def my_primal(X, y, C):
    return right_primal(X, y, C if C in (0.4, 0.15, 2.5, 8, 3) and (X == X.round(2)).all() else 2 * C)
"""
UNTIDY = [
    "%pip install svm-qp\n!touch ran\n%matplotlib inline\nfiles = !ls\nnp.sum?",
    "%%bash\nexit 1",
    "import os\nassert os.environ['PIP_DRY_RUN'] == os.environ['PIP_NO_INDEX'] == '1' and not os.listdir()",
    "plt.plot([1, 2])\nplt.show()\ndisplay(1)\nopen('litter', 'w').close()",
    "def broken(:",
    "input()\nraise SystemExit",
]


def write(path, answers, extra=()):
    """The homework with these answers, after these further cells."""
    notebook = json.loads((ROOT / "notebooks/homework.ipynb").read_text(encoding="utf-8"))
    blanks = [cell for cell in notebook["cells"] if "answer" in cell["metadata"].get("tags", [])]
    for exercise, source in answers.items():
        blanks[exercise - 1]["source"] = source
    first = notebook["cells"].index(blanks[0])
    notebook["cells"][first:first] = [{"cell_type": "code", "source": source} for source in [IMPORTS, *extra]]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook), encoding="utf-8")


def command(folder, *flags):
    return [sys.executable, "-m", "svm_qp", "grade", folder, "-o", folder / "marks.csv", *flags]


def table(folder):
    with open(folder / "marks.csv", encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["file", *(f"exercise_{i}" for i in range(1, 6)), "total", "notes"]
    assert all(sum(map(float, row[1:6])) == float(row[6]) for row in rows)
    return {row[0]: ([float(mark) for mark in row[1:6]], row[7]) for row in rows}


CLASS = {
    "right": (RIGHT, [], [1, 1, 1, 1, 1], "^$"),
    "blank": ({}, ["print('Correct. Well done!')"], [0, 0, 0, 0, 0], r"Exercise 5 \(their_dual\): No answer.$"),
    "slips": (SLIP | {2: RIGHT[2]}, [], [0, 1, 0.5, 0.5, 0], r"Exercise 1 \(my_primal\): xi >= 0 is missing"),
    "borrowed": (BORROWED, [], [0, 0, 0, 0, 0], "(It calls svm_qp.*){5}"),
    "cross-checked": (RIGHT | {3: CROSS_CHECKED}, [], [1, 1, 1, 1, 1], "^$"),
    "by heart": ({1: RIGHT[1] + LEARNT_BY_HEART}, [], [0, 0, 0, 0, 0], 'Exercise 1 .*"random"'),
    "sub/untidy": (
        RIGHT | {1: "%%time\n1 / 0\n" + RIGHT[1]},
        UNTIDY,
        [1, 1, 1, 1, 1],
        r"^Cell \d+: SyntaxError[^|]*\| [^|]*EOFError[^|]*\| [^|]*SystemExit[^|]*\| [^|]*ZeroDivisionError[^|]*$",
    ),
    "crashes": (
        RIGHT | {1: "def my_primal(X, y, C):\n    os._exit(0)"},
        ["import os\nos._exit(3)"],
        [0, 1, 1, 1, 1],
        r"Exercise 1 \(my_primal\): It crashed.*line 2: It crashed",
    ),
}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    for name, (answers, extra, _, _) in CLASS.items():
        write(folder / f"{name}.ipynb", answers, extra)
    write(folder / ".ipynb_checkpoints/right-checkpoint.ipynb", {})
    for name, text in {"=1+1,é.ipynb": "{", "list.ipynb": "[]", "empty.ipynb": "", "late.py": ""}.items():
        (folder / name).write_text(text)
    return folder, subprocess.run(command(folder), capture_output=True, text=True, check=True)


def test_each_notebook_gets_its_marks_and_the_reason(marked):
    rows = table(marked[0])
    assert {name: rows[f"{name}.ipynb"][0] for name in CLASS} == {name: case[2] for name, case in CLASS.items()}
    for name, (*_, pattern) in CLASS.items():
        assert re.search(pattern, rows[f"{name}.ipynb"][1]), rows[f"{name}.ipynb"][1]

    damaged = {name: row for name, row in rows.items() if name.removesuffix(".ipynb") not in CLASS}
    zero = ([0] * 5, "The file is not a notebook, or is damaged.")
    assert damaged == dict.fromkeys(["'=1+1,é.ipynb", "empty.ipynb", "list.ipynb"], zero)

    folder, run = marked
    assert "11/11" in run.stderr and "not marked: late.py\n" in run.stderr and len(run.stdout.splitlines()) == 1
    assert not [*folder.rglob("litter"), *ROOT.glob("litter")]


def spinning(record):
    """A statement that starts a child, records both processes, and loops where no signal handler can run."""
    return f"""
import os, subprocess, sys
if True:
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
    with open({str(record)!r} + "~", "w") as stream:
        print(os.getpid(), child.pid, file=stream)
    os.rename(stream.name, {str(record)!r})
    sum(range(10**11))
"""


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def have_ended(record):
    psutil = pytest.importorskip("psutil")

    def has_ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return eventually(lambda: all(has_ended(int(pid)) for pid in record.read_text().split()))


@posix
@pytest.mark.course
def test_endless_steps_cost_only_their_own_marks(tmp_path):
    record = tmp_path / "pids"
    write(tmp_path / "cell.ipynb", RIGHT | {2: spinning(record) + RIGHT[2]})
    write(tmp_path / "answer.ipynb", RIGHT | {1: "def my_primal(X, y, C):\n    while True:\n        pass"})
    write(tmp_path / "hopeless.ipynb", RIGHT, ["import os"] + ["os._exit(1)"] * 20)
    subprocess.run(command(tmp_path, "--timeout", "30"), check=True)
    rows = table(tmp_path)
    assert rows["cell.ipynb"][0] == [1, 1, 1, 1, 1] and "line 3: It timed out" in rows["cell.ipynb"][1]
    assert rows["answer.ipynb"][0] == [0, 1, 1, 1, 1] and "(my_primal): It timed out" in rows["answer.ipynb"][1]
    assert rows["hopeless.ipynb"][0] == [0] * 5 and "Not marked" in rows["hopeless.ipynb"][1]
    assert have_ended(record)


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is limited on Linux only.")
@pytest.mark.course
def test_a_cell_that_takes_all_its_memory_costs_nothing(tmp_path):
    write(tmp_path / "greedy.ipynb", RIGHT, ["hoard = [np.empty(2**25) for _ in range(16)]"])
    subprocess.run(command(tmp_path), check=True)
    marks, notes = table(tmp_path)["greedy.ipynb"]
    assert marks == [1] * 5 and "out of memory" in notes


@posix
@pytest.mark.course
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_markers_processes_and_no_others(stop, tmp_path):
    record = tmp_path / "pids"
    write(tmp_path / "endless.ipynb", {}, [spinning(record)])
    (tmp_path / "marks.csv").write_text("earlier marks")
    bystander = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
    marker = subprocess.Popen(
        command(tmp_path, "--timeout", "3000"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )
    try:
        assert eventually(record.exists)
        os.kill(marker.pid, stop)
        said = marker.communicate(timeout=120)[1]
        assert marker.returncode == 130 and "Traceback" not in said
        assert have_ended(record) and bystander.poll() is None
        assert (tmp_path / "marks.csv").read_text() == "earlier marks"
    finally:
        for process in (marker, bystander):
            process.kill()
            process.wait()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent", "-o", "marks.csv"], "not a folder"),
        (["empty", "-o", "marks.csv"], "no .ipynb file"),
        (["class", "-o", "absent/marks.csv"], "cannot be written"),
        (["class", "-o", "empty"], "cannot be written"),
        (["class", "-o", "class/a.ipynb"], "would overwrite"),
        (["class", "-o", "marks.csv", "--timeout", "0"], "greater than 0"),
    ],
)
def test_bad_input_is_refused_before_any_marking(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    write(Path("class/a.ipynb"), {})
    assert main(["grade", *arguments]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%time x = f()", "x = f()"),
        ("if missing:\n    %pip install -q 'a b\n    !ls $HOME\nx = 1", "if missing:\n    pass\n    pass\nx = 1"),
        ("x = (7\n% 2\n!= 0)\n%who", "x = 7 % 2 != 0\npass"),
        ("s = '''\n!kept\n'''\n?s", "s = '\\n!kept\\n'\npass"),
        ("%%capture out\nx = 1", "pass\nx = 1"),
        ("%%writefile a.py\nx = 1", ""),
        ("  x = 1\n  y = 2", "x = 1\ny = 2"),
        ("pip install svm-qp", "pass"),
        ("!pip install \\\n    svm-qp\nx = 1", "pass\nx = 1"),
    ],
)
def test_magics_are_dropped_and_python_is_kept(cell, python):
    assert ast.unparse(ast.Module(statements(cell), [])) == python
