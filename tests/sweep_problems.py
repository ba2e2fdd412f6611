"""Judge `dualize`, `solve` and `certify` on seeded random problems.

    PYTHONPATH=. python tests/sweep_problems.py 0 20000   the seeds from 0 to 19,999: each fault, and then the counts
    PYTHONPATH=. python tests/sweep_problems.py 17        one seed, with its problem and any traceback

Every tenth seed has an optimum that is known exactly, and the bounds must hold it with no tolerance. For the others
the reference is plain cvxpy, where two solvers agree. `certify` is judged on every fourth seed that has a reference.
"""

import contextlib
import io
import math
import sys
import time
import traceback
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import cvxpy as cp
import numpy as np
from random_problems import edge_problem, planted_problem

import svm_qp
from formulations.numerics.arrays import dense

SOLVERS = {
    "CLARABEL": {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9},
    "ECOS": {"abstol": 1e-9, "reltol": 1e-9, "feastol": 1e-9},
    "SCS": {"eps": 1e-8, "max_iters": 5000},
}
AGREEMENT = 1e-6
"""How near two solvers must be, relative to 1 + |value|, for their value to be a reference."""
MISS = 1e-4
"""How far from a reference a value is wrong. Without Slater's condition, solvers are off by their tolerance's root."""


@dataclass
class Verdict:
    """How `solve` ended on one problem, and each fault as its kind and its details."""

    outcome: str = "raw exception"
    has_reference: bool = False
    faults: list[tuple[str, str]] = field(default_factory=list)
    remark: str = ""


def finite(rule):
    """The constraint with a free variable in the place of each infinite bound, which solvers fail on."""
    if isinstance(rule, cp.constraints.Inequality):
        for k, end in enumerate((-np.inf, np.inf)):
            if not rule.args[k].variables() and (void := np.equal(dense(rule.args[k].value), end)).any():
                side = np.where(void, 0, rule.args[k].value) + cp.multiply(1.0 * void, cp.Variable(void.shape))
                return rule.args[0] <= side if k else side <= rule.args[1]
    return rule


def exact(rule):
    """The power cone itself in the place of cvxpy's approximation, which loses the points with z < 0."""
    return cp.PowCone3D(*rule.args, rule.alpha) if type(rule).__name__ == "PowCone3DApprox" else rule


def status_of(problem, solver):
    try:
        if solver == "ECOS" and getattr(problem.get_problem_data(solver, ignore_dpp=True)[0].get("G"), "nnz", 1) == 0:
            return "failed"  # it would crash
        with contextlib.redirect_stdout(io.StringIO()):  # SCS prints its complaints
            problem.solve(solver, ignore_dpp=True, **SOLVERS[solver])
    except KeyboardInterrupt:
        raise
    except BaseException:  # cvxpy fails in many ways at the edges, and Clarabel's panics are no Exception
        return "failed"
    return problem.status


def values_of(problem):
    """The optimum as a minimisation, from each solver in turn that settles it. +inf is infeasible."""
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    problem = cp.Problem(problem.objective, [exact(finite(rule)) for rule in problem.constraints])
    for solver in SOLVERS:
        status = status_of(problem, solver)
        if status == "unbounded":  # a solver has only shown that the dual is infeasible
            anywhere = cp.Problem(type(problem.objective)(0 * problem.objective.expr), problem.constraints)
            status = {"optimal": "unbounded", "infeasible": "infeasible"}.get(status_of(anywhere, solver))
        if status in ("infeasible", "unbounded"):
            yield math.inf if status == "infeasible" else -math.inf
        elif status == "optimal" and not math.isnan(problem.solution.opt_val):
            yield sense * float(problem.solution.opt_val)


def near(a, b, tolerance):
    return a == b or (math.isfinite(a - b) and abs(a - b) <= tolerance * (1 + abs(b)))


def confirmed(values, seen=()):
    """The first value on which two solvers agree, or None."""
    for value in values:
        if any(near(value, other, AGREEMENT) for other in seen):
            return value
        seen = [*seen, value]
    return None


def is_refusal(error):
    """Whether this is a ValueError that the library raised on purpose."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(last.filename).is_relative_to(Path(svm_qp.__file__).parents[1]) and "-packages" not in last.filename
    return isinstance(error, ValueError) and is_ours and last.line.startswith("raise")


def bound_faults(certificate, optimum):
    low, high = certificate.sense * certificate.dual, certificate.sense * certificate.primal
    details = f"[{low!r}, {high!r}] ok={certificate.ok}, optimum {optimum}"
    if not low <= high:
        yield "crossed bounds", details
    elif optimum is not None:
        slack = MISS * (1 + abs(optimum)) if isinstance(optimum, float) and math.isfinite(optimum) else 0
        if not (low <= optimum + slack and optimum - slack <= high):
            yield "bounds miss the optimum", details


def judge_solve(problem, optimum, verdict):
    try:
        certificate = svm_qp.solve(problem, time_limit=10).certificate
    except (svm_qp.InfeasibleError, svm_qp.UnboundedError) as error:
        is_infeasible = isinstance(error, svm_qp.InfeasibleError)
        verdict.outcome = "infeasible, proved" if is_infeasible else "unbounded, proved"
        if optimum not in (None, math.inf if is_infeasible else -math.inf):
            yield "false ray", f"{verdict.outcome}, optimum {optimum}"
        return
    verdict.outcome, verdict.remark = "certified" if certificate.ok else "uncertified", certificate.reason
    yield from bound_faults(certificate, optimum)


def judge_dualize(problem, optimum, verdict):
    """The dual is derived while the Parameters have other values, since it must follow them."""
    stated = {each: each.value for each in problem.parameters()}
    for each, value in stated.items():
        each.value = each.project(value / 2 + 0.25)
    try:
        dual = svm_qp.dualize(problem).problem
    finally:
        for each, value in stated.items():
            each.value = value
    if not dual.is_dcp():
        yield "wrong dual", "it is not DCP"
        return
    if optimum is None:
        return
    values = (-value for value in values_of(dual))
    if (first := next(values, None)) is None:
        if not all(np.isfinite(dense(each.value)).all() for each in dual.constants()):
            yield "wrong dual", "it holds NaN or infinity"
        return
    if math.isfinite(first) and not np.isfinite(dual.objective.value):
        yield "wrong dual", f"its objective is {dual.objective.value} at its solution"
    if not near(first, float(optimum), MISS) and (value := confirmed(values, [first])) is not None:
        are_both_infeasible = optimum == math.inf and value == -math.inf
        if not (near(value, float(optimum), MISS) or are_both_infeasible):
            yield "wrong dual", f"{value!r}, optimum {optimum}"


def judge_certify(problem, optimum, verdict):
    """On cvxpy's own values and multipliers, with noise or without."""
    rng = np.random.default_rng(len(str(optimum)))
    noise = rng.choice([0, 1e-7, 1e-2])

    def disturbed(value):
        if isinstance(value, list):
            return list(map(disturbed, value))
        return dense(value) + noise * rng.normal(size=np.shape(value))

    def is_known(value):
        return all(map(is_known, value)) if isinstance(value, list) else value is not None

    values = {x: disturbed(x.value) for x in problem.variables() if is_known(x.value)}
    rules = problem.constraints if len(problem.constraints) < 5 else []  # a family has one key
    multipliers = {rule: disturbed(rule.dual_value) for rule in rules if is_known(rule.dual_value)}
    yield from bound_faults(svm_qp.certify(problem, values=values, multipliers=multipliers), optimum)


def judged(problem, optimum=None, *, certify=True):
    """The verdict on a problem. `optimum` is its exact least value, where that is known."""
    verdict = Verdict()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if optimum is None:
            optimum = confirmed(values_of(problem))
        elif certify:
            next(values_of(problem), None)
        verdict.has_reference = optimum is not None
        certify = certify and verdict.has_reference and math.isfinite(optimum)
        for judge in (*[judge_certify] * certify, judge_dualize, judge_solve):
            name = judge.__name__.removeprefix("judge_")
            try:
                verdict.faults += [(kind, f"{name}: {details}") for kind, details in judge(problem, optimum, verdict)]
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                if not is_refusal(error):
                    verdict.faults.append(("raw exception", f"{name}: {error!r}"[:200]))
                    verdict.remark = traceback.format_exc()
                elif judge is judge_solve:
                    verdict.outcome, verdict.remark = "refused", str(error)
    return verdict


def problem_of(seed):
    """A problem, and its exact optimum or None."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return planted_problem(seed) if seed % 10 == 0 else (edge_problem(seed), None)


def verdict_of(seed):
    return judged(*problem_of(seed), certify=seed % 4 == 0)


def main(first, last=None):
    if last is None:
        problem, verdict = problem_of(first)[0], verdict_of(first)
        leaves = [(x.name(), x.shape, {k: v for k, v in x.attributes.items() if v}) for x in problem.variables()]
        print(problem, leaves, {each.name(): each.value for each in problem.parameters()}, sep="\n")
        print(verdict.outcome, *verdict.faults, verdict.remark, sep="\n")
        return bool(verdict.faults)
    outcomes, faults, started = defaultdict(list), defaultdict(set), time.process_time()
    for seed in range(first, last):
        verdict = verdict_of(seed)
        outcomes[verdict.outcome + ("" if verdict.has_reference else " (no reference)")].append(seed)
        for kind, details in verdict.faults:
            faults[kind].add(seed)
            print(f"seed {seed}: {kind}: {details}", flush=True)
    print(f"{last - first} problems, {1000 * (time.process_time() - started) / (last - first):.0f} ms of CPU each")
    for name, seeds in (*sorted(outcomes.items()), *sorted(faults.items())):
        print(f"{len(seeds):6} {name}", *([] if name.startswith("certified") else sorted(seeds)[:20]))
    print(f"{len(set().union(*faults.values())):6} with a fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
