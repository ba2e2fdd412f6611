"""Ctrl-C gives KeyboardInterrupt. Each signal is sent by a child process to itself."""

import os
import subprocess
import sys
import textwrap

import pytest
from examples import SOLVERS

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")

PRELUDE = """
import ctypes, os, signal, sys, threading, time
import numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)

def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def interrupted(work):
    try:
        work()
    except KeyboardInterrupt:
        return True
    return False
"""


def run(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_helper_threads_are_not_waited_for_and_stop():
    run("""
        from svm_qp.runtime import threads

        threads._blas = lambda: type("TwoThreads", (), dict(
            lib_controllers=[type("Library", (), dict(num_threads=2, set_num_threads=lambda count: None))],
        ))
        helping, heard, ended, steps = threading.Event(), threading.Event(), threading.Event(), []

        def work(item):
            if threading.current_thread() is threading.main_thread():
                threads.aside(helping.wait)  # gives the helper the turn, and then waits for it
                return
            try:
                helping.set()
                time.sleep(0.05)
                ctrl_c()
                steps.append(heard.wait(5))
                threads.each(steps.append, ["more", "work"])
            finally:
                ended.set()

        assert interrupted(lambda: threads.in_turns(work, [0, 1]))
        heard.set()
        assert ended.wait(5) and steps == [True], steps
    """)


def test_in_the_solvers_behind_cvxpy():
    """The signal is sent once the solver is at work. The solver must end, but not before the caller has heard.

    A solver with a handler of its own is at work once that handler has been seen, and Python's put back.
    """
    script = """
        import pkgutil, svm_qp
        from formulations import Dataset, SoftMargin
        from svm_qp.solvers.via_cvxpy import signals

        rng = np.random.default_rng(0)
        f = SoftMargin(Dataset(rng.normal(size=(2000, 60)), rng.integers(0, 2, 2000)), 100)
        small = SoftMargin(Dataset([[0.0], [2.0]], [0, 1]))
        get_handler = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        handler = get_handler(signal.SIGINT)
        calls = {
            "clarabel": ("clarabel:DefaultSolver", "solve"),
            "highs": ("highspy:Highs", "run"),
            "ecos": ("ecos", "solve"),
            "scs": ("scs", "solve"),
            "osqp": ("osqp:OSQP", "solve"),
        }
        on_swap = []

        def put_back(*arguments, set_handler=signals._set_handler):
            set_handler(*arguments)
            while on_swap:
                on_swap.pop()()

        signals._set_handler = put_back
        for name in sys.argv[1:]:
            owner, method = pkgutil.resolve_name(calls[name][0]), calls[name][1]
            original, heard, ended, results = getattr(owner, method), threading.Event(), threading.Event(), []

            def signalled(*arguments, **keywords):
                if name in ("clarabel", "highs"):
                    threading.Timer(0.01, ctrl_c).start()
                else:
                    on_swap.append(ctrl_c)
                result = original(*arguments, **keywords)
                results.extend([heard.wait(5), result])
                ended.set()
                return result

            setattr(owner, method, signalled)
            svm_qp.register_solver("it", cvxpy_solver=name)
            options = {"time_limit": 0.2} if name == "highs" else {}
            assert interrupted(lambda: svm_qp.solve(f, "it", options=options)), name
            heard.set()
            assert ended.wait(30) and results[0], name
            assert name != "clarabel" or str(results[1].status) == "CallbackTerminated"
            assert name != "scs" or results[1]["info"]["status"] == "interrupted"
            setattr(owner, method, original)
            assert svm_qp.solve(small, "it").certificate.ok and get_handler(signal.SIGINT) == handler, name
    """
    run(script, "clarabel", "highs", "scs", *(name for name in SOLVERS if name in ("osqp", "ecos")))


@pytest.mark.skipif("ecos" not in SOLVERS or sys.platform != "linux", reason="calls a C function of ECOS")
def test_late_in_ecos():
    """After its last look at its flag, ECOS reports success."""
    run("""
        import _ecos, ecos, svm_qp
        from formulations import Dataset, SoftMargin

        def late(*arguments, solve=ecos.solve, **keywords):
            result = solve(*arguments, **keywords)
            ctypes.CDLL(_ecos.__file__).handle_ctrlc(int(signal.SIGINT))
            return result

        ecos.solve = late
        assert interrupted(lambda: svm_qp.solve(SoftMargin(Dataset([[0.0], [2.0]], [0, 1])), "ecos"))
    """)


def test_during_the_eigenvalues_of_a_rounded_gram_matrix():
    run("""
        import svm_qp

        heard, ended, waits = threading.Event(), threading.Event(), []

        def eigvalsh(K):
            assert threading.current_thread() is not threading.main_thread()
            ctrl_c()
            waits.append(heard.wait(5))
            ended.set()
            return np.zeros(len(K))

        np.linalg.eigvalsh = eigvalsh
        X = np.random.default_rng(0).normal(size=(1600, 2))
        data = svm_qp.Dataset(svm_qp.RBF(0.2)(X).round(6), X[:, 0] > 0)
        assert interrupted(lambda: svm_qp.solve(svm_qp.SoftMargin(data, kernel=svm_qp.Precomputed())))
        heard.set()
        assert ended.wait(5) and waits == [True]
    """)
