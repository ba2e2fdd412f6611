import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from examples import SOLVERS, blobs, degenerate, real

import svm_qp
from formulations import RBF, Dataset, HardMargin, SoftMargin, SquaredHinge
from svm_qp.solvers.linalg.projection import project

X, Y = blobs(3, n=40, d=4)
FEW = blobs(0, n=4, d=4, apart=3)[0]
DATA = Dataset(X * [1, -1, 1, 1], Y)
PAPER = Dataset([[0, 0], [2, 0], [3, 1]], [-1, 1, 1])
MOVABLE = {  # each is tightened by t
    "sign": lambda t: lambda w, b: w >= t * np.array([0, 1, 0, 0]),
    "cap": lambda t: lambda w, b: 1e3 * cp.sum(w) <= 100 - t,
    "total": lambda t: lambda w, b: w[0] - 2 * w[2] == 0.5 + t,
    "negative": lambda t: lambda w, b: cp.sum(w) == -1 + t,
    "intercept": lambda t: lambda w, b: b + w[0] / 4 >= 1 + t,
}


def test_a_problem_worked_on_paper():
    """With w_1 = 1/2 forced, rows 0 and 1 still need w_0 = 1, and the optimum is (1 + w_1^2) / 2."""
    f = HardMargin(PAPER).subject_to(lean=lambda w, b: 2 * w[1] >= 1)
    s = svm_qp.solve(f)
    assert s.w.tolist() == pytest.approx([1, 0.5]) and s.objective == pytest.approx(0.625)
    assert s.prices == {"lean": pytest.approx(0.25)} and s.alpha == pytest.approx([0.5, 0.5, 0])
    assert "lean: 0.25" in s._repr_html_() and svm_qp.solve(HardMargin(PAPER)).prices == {}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", [SoftMargin, SquaredHinge])
def test_both_sides_match_a_hand_written_model(kind, solver):
    data = real("cancer")
    rules = {"sign": lambda w, b: w[:10] >= 0, "order": lambda w, b: cp.diff(w[20:]) >= 0, "b": lambda w, b: b == 1}
    w, b = cp.Variable(30), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(2 * data.y - 1, data.X @ w + b))
    loss = cp.sum(hinge) if kind is SoftMargin else cp.sum_squares(hinge)
    truth = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 0.1 * loss), [rule(w, b) for rule in rules.values()])
    f = kind(data, 0.1).subject_to(**rules)
    primal, dual = svm_qp.solve(f, solver), svm_qp.solve(f.dual(), solver)
    assert svm_qp.check_duality(primal, dual).ok
    assert primal.objective == pytest.approx(truth.solve(cp.CLARABEL), rel=1e-7)
    for s in (primal, dual):
        assert s.w[:10].min() == 0 and not s.w[:10][s.prices["sign"] > 0].any()
        assert s.w == pytest.approx(w.value, abs=1e-4)


@pytest.mark.parametrize("name", MOVABLE)
@pytest.mark.parametrize(
    "base", [SoftMargin(DATA, 2), SquaredHinge(DATA, 2), HardMargin(Dataset(FEW * [1, -1, 1, 1], Y[:4]))]
)
def test_a_price_is_the_slope_of_the_optimum(base, name):
    step = 1e-3 if name == "cap" else 1e-6
    lower, here, higher = (svm_qp.solve(base.subject_to(**{name: MOVABLE[name](t)})) for t in (-step, 0, step))
    price = here.prices[name][1] if name == "sign" else here.prices[name]
    assert price != 0 and price == pytest.approx((higher.objective - lower.objective) / (2 * step), rel=1e-5)


def test_the_built_programs_name_each_constraint_and_its_multiplier():
    f = SoftMargin(DATA).subject_to(lower=MOVABLE["sign"](0), total=MOVABLE["total"](0))
    s, primal, dual = svm_qp.solve(f), f.build(), f.dual().build()
    assert [p.problem.solve(cp.CLARABEL) for p in (primal, dual)] == pytest.approx([s.objective] * 2, rel=1e-7)
    for name, price in s.prices.items():
        assert primal.constraints[name].dual_value == pytest.approx(price, abs=1e-4)
        assert dual.variables[name].value == pytest.approx(price, abs=1e-4)
    assert s.w == pytest.approx(
        (s.alpha * Y) @ DATA.X + s.prices["lower"] + s.prices["total"] * np.array([1, 0, -2, 0])
    )
    assert "G_1 w >= h_1" in str(f) and "G_2.lambda_2" in str(f.dual()) and "(price of total)" in str(f.dual())
    assert r"\text{a}\_\text{b}" in f.subject_to(a_b=lambda w, b: b >= 0).latex()


def constrained(seed):
    """A degenerate problem whose constraints, some redundant or badly scaled, all hold at one point."""
    data, C = degenerate(seed)
    rng, d, intercept = np.random.default_rng(seed), data.X.shape[1], seed % 7 != 0
    A, inside = rng.integers(-2, 3, (3, d)) * 10.0 ** rng.integers(-6, 7), rng.integers(0, 2, d) / (data.X.std() or 1)
    rules = {
        "sign": lambda w, b: w >= 0,
        "again": lambda w, b: [3 * w >= 0, w <= 1e9],
        "equal": lambda w, b: A @ w == A @ inside,
        "mixed": lambda w, b: A @ w + b * np.abs(A).max() >= A @ inside,
        "b": lambda w, b: b <= 0,
    }
    if seed % 4 == 1:
        data = Dataset(sp.csr_array(data.X), data.y, sample_weight=data.sample_weight)
    base = (SoftMargin, SquaredHinge)[seed % 3 == 0](data, C, intercept=intercept)
    return base.subject_to(**{str(name): rules[name] for name in rng.choice(list(rules), 2, replace=False)})


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.sweep
def test_degenerate_problems_are_certified_and_damage_is_caught(seed):
    f, rng = constrained(seed), np.random.default_rng(seed)
    s, dual = svm_qp.solve(f), svm_qp.solve(f.dual(), "clarabel")
    assert svm_qp.check_duality(s, dual).ok
    assert svm_qp.certify(f, w=s.w, b=s.b).ok and svm_qp.certify(f, alpha=s.alpha, w=s.w, b=s.b).ok
    for size in (1e-2, 1e150):
        w = s.w + size * (np.abs(s.w).max() + 1) * rng.normal(size=len(s.w))
        prices = {name: price + size * rng.normal(size=np.shape(price)) for name, price in s.prices.items()}
        c = svm_qp.certify(f, alpha=s.alpha, w=w, prices=prices)
        assert not c.ok and c.dual <= s.certificate.primal and c.primal >= s.certificate.dual


def test_certify_completes_an_answer_and_rejects_the_unconstrained_one():
    base = SoftMargin(DATA)
    f = base.subject_to(sign=MOVABLE["sign"](0), intercept=MOVABLE["intercept"](0))
    s, free = svm_qp.solve(f), svm_qp.solve(base)
    assert svm_qp.certify(f, alpha=s.alpha).ok and svm_qp.certify(f, alpha=s.alpha, prices=s.prices).ok
    assert not svm_qp.certify(f, alpha=s.alpha, w=s.w, b=s.b, prices={"sign": np.zeros(4), "intercept": 0}).ok
    c = svm_qp.certify(f, alpha=free.alpha, w=free.w, b=free.b)
    assert "infeasible" in c.reason and c.dual <= s.objective <= c.primal < np.inf
    for problem, prices in ((f, {"sign": np.zeros(4)}), (f, {"sign": [0], "intercept": 0}), (base, s.prices)):
        with pytest.raises(ValueError, match="prices"):
            svm_qp.certify(problem, alpha=s.alpha, prices=prices)
    with pytest.raises(ValueError, match="different problems"):
        svm_qp.check_duality(s, free)


@pytest.mark.parametrize("name", ["sign", "intercept"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_data_far_from_the_origin(name, store):
    rows, shift = np.round(DATA.X * 64) / 64, np.array([4096.0, 0, 0, 0])
    rule = MOVABLE[name](0)
    near = svm_qp.solve(SoftMargin(Dataset(rows, Y)).subject_to(rule=rule))
    far = SoftMargin(Dataset(store(rows + shift), Y)).subject_to(rule=lambda w, b: rule(w, b + shift @ w))
    assert svm_qp.solve(far).decision_function(rows + shift) == pytest.approx(near.decision_function(rows), abs=1e-8)
    if name == "sign":
        far = SoftMargin(Dataset(store(rows + shift * 2**16), Y)).subject_to(rule=rule)
        assert svm_qp.solve(far.dual()).w == pytest.approx(near.w, abs=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("gap", [1.0, 1e-10])
def test_a_contradiction_names_its_constraints_and_no_others(gap, solver):
    f = SoftMargin(DATA).subject_to(
        sign=lambda w, b: w[:2] >= 0, idle=lambda w, b: w[3] >= 5, debt=lambda w, b: w[0] + 3 * w[1] == -gap
    )
    for side in (f, f.dual()):
        with pytest.raises(ValueError, match="constraints 'sign' and 'debt':") as raised:
            svm_qp.solve(side, solver)
        assert not isinstance(raised.value, svm_qp.NotSeparableError)


def test_the_blame_falls_on_the_data_only_if_it_is_to_blame():
    with pytest.raises(ValueError, match="No hard margin satisfies the side constraint 'wrong'"):
        svm_qp.solve(HardMargin(PAPER).subject_to(wrong=lambda w, b: w[0] <= 0.5))
    with pytest.raises(svm_qp.NotSeparableError) as raised:
        svm_qp.solve(HardMargin(DATA).subject_to(sign=lambda w, b: w >= 0))
    assert np.abs((raised.value.witness * Y) @ DATA.X).max() < 1e-14
    with pytest.raises(ValueError, match="with b = 0, the side constraint 'high'"):
        svm_qp.solve(SoftMargin(DATA).subject_to(high=lambda w, b: b >= 1).replace(intercept=False))


def test_a_function_is_called_once_and_only_its_numbers_are_kept():
    calls, limit = [], np.array([0.1, np.inf, 0.1, 0.1])
    f = SoftMargin(DATA).subject_to(cap=lambda w, b: calls.append(1) or cp.reshape(w - limit, (2, 2), order="C") <= 0)
    limit[:] = -5
    s = svm_qp.solve(pickle.loads(pickle.dumps(f.replace(C=3).dual().primal())))
    assert calls == [1] and s.w[[0, 2, 3]].tolist() == [0.1] * 3
    assert (s.prices["cap"] > 0).tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda w, b: cp.norm(w) <= 1, "not affine"),
        (lambda w, b: cp.SOC(b, w), "not affine"),
        (lambda w, b: w[0] * b >= 0, "not affine"),
        (lambda w, b: w, "must give a cvxpy"),
        (lambda w, b: [], "must give a cvxpy"),
        (lambda w, b: 0 <= w <= 1, "failed"),
        (lambda w, b: w >= np.zeros(3), "4 entries"),
        (lambda w, b: w >= cp.Variable(), "variable of its own"),
        (lambda w, b: w >= cp.Parameter(), "without a value"),
        (lambda w, b: w >= np.inf, "infinity"),
        (lambda w, b: [w >= 0, b == 0], "mixes"),
        (3, "must be a function"),
    ],
)
def test_what_is_no_affine_constraint_is_refused_by_name(rule, words):
    with pytest.raises(ValueError, match=f"'odd'.*{words}"):
        SoftMargin(DATA).subject_to(odd=rule)


@pytest.mark.parametrize("kind", [HardMargin, SoftMargin, SquaredHinge])
def test_other_misuse_is_refused(kind):
    f = kind(DATA).subject_to(sign=lambda w, b: w >= 0)
    with pytest.raises(ValueError, match=r"'sign'.*under a kernel"):
        f.dual(kernel=RBF(1))
    with pytest.raises(ValueError, match="4 features, but the data has 2"):
        f.replace(data=PAPER)
    for name in ("sign", "margin"):
        with pytest.raises(ValueError, match="another name"):
            f.subject_to(**{name: lambda w, b: b >= 0})


def test_signs_on_wide_data_stay_sparse():
    f = SoftMargin(Dataset(*blobs(n=10, d=20_000))).subject_to(sign=lambda w, b: w >= 0)
    assert f.standard_form().space.X.nnz == 220_000


def test_projection_against_isotonic_regression():
    from scipy.optimize import isotonic_regression

    values = np.random.default_rng(0).normal(size=300) + np.linspace(0, 1, 300)
    D = sp.csr_array(np.diff(np.eye(300), axis=0))
    step, multipliers = project(D, -D @ values)
    assert values + step == pytest.approx(isotonic_regression(values).x, abs=1e-12)
    assert multipliers.min() >= 0 and multipliers @ D == pytest.approx(step, abs=1e-9)
