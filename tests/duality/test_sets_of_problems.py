"""The checker on a set of problems agrees with the same problems taken one at a time."""

import math
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp

import svm_qp
from formulations import RBF, Dataset, Linear, Polynomial, SoftMargin
from formulations.numerics.rounding import sum_error
from formulations.standard_form.form import Candidate
from formulations.standard_form.forms import Forms, Segments
from svm_qp.duality.checker import check
from svm_qp.solvers.finish.driver import finish
from svm_qp.solvers.finish.repair import judge


def pairs(kernel, sparse=False, classes=4, each=12):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(classes * each) % classes)
    X = rng.normal(size=(len(y), 3)) + rng.normal(size=(classes, 3))[y]
    X = sp.csr_array(X) if sparse else X
    members = [np.flatnonzero(np.isin(y, pair)) for pair in combinations(range(classes), 2)]
    sign = np.concatenate([np.where(y[at] == y[at].max(), 1.0, -1.0) for at in members])
    space = SoftMargin(Dataset(X, y == 0), kernel=kernel).standard_form().space
    sizes, q = [len(at) for at in members], np.zeros((len(members), 1))
    forms = Forms.sharing(space, sizes, np.concatenate(members), sign=sign, p=1, u=2, c=sign[:, None], q=q)
    return forms, [SoftMargin(Dataset(X[at], y[at]), C=2, kernel=kernel) for at in members]


def optima(forms):
    return [finish(judge(form, Candidate(np.ones(len(form))), 1e-9), math.inf)[0].candidate for form in forms]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5), Polynomial(degree=7, gamma=0.05, coef0=1)], ids=repr)
def test_each_problem_gets_bounds_on_its_own_optimum(kernel, sparse):
    forms, problems = pairs(kernel, sparse)
    parts = optima(forms)
    verdicts = check(forms, forms.join([Candidate(part.alpha, None, part.b) for part in parts]), 1e-9)
    assert len(verdicts) == len(forms) == 6
    for k, problem in enumerate(problems):
        together, alone = verdicts.certificates[k], svm_qp.solve(problem).certificate
        assert together.ok
        assert max(together.dual, alone.dual) <= min(together.primal, alone.primal)
        assert verdicts[k].r.value == pytest.approx(forms[k].residuals(parts[k].w, parts[k].b).value, abs=1e-9)


@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5)], ids=repr)
def test_a_fault_in_one_problem_shows_there_alone(kernel):
    forms, _ = pairs(kernel)
    parts = optima(forms)
    parts[1] = Candidate(parts[1].alpha, parts[1].w, parts[1].b + 0.1)
    parts[3] = Candidate(parts[3].alpha * 100, parts[3].w, parts[3].b)  # outside the box
    parts[4] = Candidate(parts[4].alpha * (forms[4].sign > 0), parts[4].w, parts[4].b)  # unbalanced
    certificates = check(forms, forms.join(parts), 1e-9).certificates
    assert [each.ok for each in certificates] == [True, False, True, False, False, True]
    assert certificates[1].codes == ("gap",)
    assert certificates[3].dual == certificates[4].dual == -math.inf


def test_sums_over_segments_are_as_accurate_as_the_allowance_assumes():
    sizes = np.array([3, 1_000_000, 200])
    sums = Segments(sizes).sum(np.full((2, sizes.sum()), 0.1))
    assert np.all(np.abs(sums - sizes * 0.1) <= [sum_error(int(n)) * n * 0.1 for n in sizes])
