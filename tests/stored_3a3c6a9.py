"""What the fixtures in released/3a3c6a9 were made from. Their pickles name this module, so it must keep its name."""

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp

ATTRIBUTES = """
    objective w b b_interval margin alpha slack roles support prices values multipliers
    certificate.ok certificate.primal certificate.dual certificate.shift stats.solver stats.status
    classes_ support_ n_support_ dual_coef_ coef_ intercept_ offset_ probA_ probB_ solved_by_ feature_names_in_
    certificate_.ok certificate_.primal certificate_.dual name labels feature_names certified
    ok primal dual best_error best_score Cs errors scores predictions error reasons breakpoints verdict C nu
""".split()  # noqa: SIM905
METHODS = ("predict", "decision_function", "predict_proba")


def pinball(X, y, C, tau):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    u = 1 - cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.maximum(u, -tau * u))))


def costed(X, y, cost, prior):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w - prior) / 2 + cost @ cp.pos(1 - cp.multiply(y, X @ w + b))))


def huber(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.huber(X @ w + b - y))))


def least_squares_classes(X, y):
    w, b = cp.Variable((X.shape[1], 3), name="w"), cp.Variable(3, name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(X @ w + b[None, :] - np.eye(3)[y])))


def rows_of(record, kind, part):
    """The training rows ("X") or the new rows ("new"), in the form that a model of this kind takes."""
    X, rows = np.array(record["X"]), np.array(record[part])
    if kind in ("gram", "rounded gram"):
        K = np.exp(-0.2 * ((rows[:, None] - X) ** 2).sum(axis=2))
        return K.round(3 if kind == "rounded gram" else 9)
    if kind == "many" and part == "X":
        k = np.arange(700)[:, None]
        return X[k[:, 0] % len(X)] + (k * [37, 59, 83] % 101) / 256
    if kind == "table":
        return pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "colour": np.where(rows[:, 2] > 0, "red", "blue")})
    if kind == "frame":
        return pd.DataFrame(rows, columns=["a", "b", "c"])
    return sp.csr_array(rows) if kind == "sparse" else rows


def observed(thing, rows):
    """The public values of a stored object, and what it gives on these rows, as JSON holds them."""
    found = {}
    for path in ATTRIBUTES:
        value = thing
        for name in path.split("."):
            value = getattr(value, name, None)
        if value is not None and not callable(value):
            found[path] = _plain(value)
    if not getattr(thing, "_has_model", True):  # the solution of a cvxpy problem
        return found
    return found | {name: _plain(getattr(thing, name)(rows)) for name in METHODS if hasattr(thing, name)}


def _plain(value):
    if hasattr(value, "keys") and not sp.issparse(value):
        return {name: _plain(each) for name, each in value.items()}
    return np.asarray(value.toarray() if sp.issparse(value) else value).tolist()
