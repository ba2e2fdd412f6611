"""The extension is optional, releases the interpreter, hears Ctrl-C and survives a fork."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from svm_qp import compiled

FOLDER = Path(compiled.__file__).parent
MODULES = sorted(path.stem for path in FOLDER.glob("*.pyx"))
on_posix = pytest.mark.skipif(os.name == "nt", reason="needs fork or a POSIX signal")

PROBLEMS = """
import os, signal, sys, threading, time
import numpy as np, svm_qp
from svm_qp import RBF, Dataset, L1Margin, SoftMargin

def problem(kind, n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10 if kind == "kernel" else 200))
    data = Dataset(X, X[:, 0] + rng.normal(size=n) > 0)
    return SoftMargin(data, 10, kernel=RBF(0.1)) if kind == "kernel" else SoftMargin(data, 10)
"""


def run(script, *arguments, **variables):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_module_has_the_stub_by_which_it_is_looked_for():
    assert MODULES and sorted(path.stem for path in FOLDER.glob("*.pyi")) == MODULES
    assert compiled.failure() is None


def test_without_the_extension_the_other_solvers_do_the_main_job():
    script = f"""
        import runpy, sys
        sys.modules.update(dict.fromkeys(f"svm_qp.compiled.{{name}}" for name in {MODULES}))
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    assert "through libsvm" in run(script, Path(__file__).with_name("main_job.py"), "libsvm")


@pytest.mark.parametrize(
    ("error", "reason"),
    [(ModuleNotFoundError(), "was not compiled"), (TypeError("signature"), "signature")],
)
def test_one_module_that_does_not_load_fails_them_all(monkeypatch, error, reason):
    def load(name):
        if name.endswith(MODULES[-1]):
            raise error

    monkeypatch.setattr(compiled, "import_module", load)
    assert reason in compiled.failure.__wrapped__()


@pytest.mark.parametrize(("kind", "loops"), [("linear", "working_rows"), ("kernel", "decomposition")])
def test_another_thread_runs_during_the_compiled_loops(kind, loops):
    """No thread is made to give way, so the other one sees a compiled call only if that releases the interpreter."""
    script = """
        import importlib, linecache, re
        module = importlib.import_module(f"svm_qp.compiled.{sys.argv[2]}")
        own = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
        names = {name for each in own for name in (vars(each) if isinstance(each, type) else [each.__name__])}
        seen = []

        def watch():
            while not seen:
                time.sleep(1e-4)
                frame = sys._current_frames()[threading.main_thread().ident]
                called = re.findall(r"(\\w+)\\(", linecache.getline(frame.f_code.co_filename, frame.f_lineno))
                seen.extend(called if len(called) == 1 and called[0] in names else [])

        sys.setswitchinterval(1000)
        threading.Thread(target=watch, daemon=True).start()
        f = problem(sys.argv[1], 3000)
        assert any(svm_qp.solve(f, "native") and seen for _ in range(10))
    """
    run(PROBLEMS + textwrap.dedent(script), kind, loops, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@on_posix
@pytest.mark.parametrize(("kind", "n"), [("linear", 100_000), ("kernel", 60_000)])
def test_ctrl_c_ends_a_long_solve(kind, n):
    """The signal comes after half a second of work, and the solve must end before it has done much more."""
    script = """
        f, small = problem(sys.argv[1], int(sys.argv[2])), problem(sys.argv[1], 300)
        expected = svm_qp.solve(small).objective
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        started = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        try:
            while True:
                svm_qp.solve(f, "native")
        except KeyboardInterrupt:
            assert time.process_time() - started < 3
        assert svm_qp.solve(small).objective == expected
    """
    run(PROBLEMS + textwrap.dedent(script), kind, n)


@on_posix
def test_a_child_that_is_forked_after_a_threaded_solve_gets_the_same_answers():
    script = """
        from svm_qp.runtime import threads
        threads._allowed_cores = lambda: 2
        problems = [problem("linear", 10_000), problem("kernel", 5000)]
        expected = [svm_qp.solve(f, "native").objective for f in problems]
        assert threading.active_count() > 1
        if (child := os.fork()) == 0:
            signal.alarm(200)
            os._exit([svm_qp.solve(f, "native").objective for f in problems] != expected)
        assert os.waitpid(child, 0)[1] == 0
    """
    run(PROBLEMS + textwrap.dedent(script))
