"""Many fits at once: one against one, cross-validation and leave-one-out."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import model_selection, svm

import svm_qp
from benchmarks.data import Source
from benchmarks.report import Table
from benchmarks.timing import race
from formulations import RBF, Dataset, KernelDual
from svm_qp import estimators


def many_classes(source: Source) -> Iterator[Table]:
    """Both estimators at their defaults."""
    X, y = source.load("letter", "dense")
    run, theirs = race(lambda: estimators.SVC().fit(X, y), {"SVC": lambda: svm.SVC().fit(X, y)})
    table = Table("One against one")
    table.add("letter", run.seconds, {"SVC": (theirs["SVC"], None)})
    yield table


def choosing(source: Source) -> Iterator[Table]:
    """The peer runs on every core too."""
    table, cores, Cs = Table("Choosing C"), os.cpu_count(), np.logspace(-2, 3, 20)
    X, y = source.load("spambase", "standardised")
    search = model_selection.GridSearchCV(svm.SVC(gamma=1 / 57), {"C": Cs}, cv=5, n_jobs=cores, refit=False)
    peers: Any = {"SVC": lambda: search.fit(X, y)}
    run, theirs = race(lambda: svm_qp.cross_validate(KernelDual(Dataset(X, y), RBF(1 / 57)), Cs), peers)
    table.add("spambase, 20 values by 5 folds", run.seconds, {"SVC": (theirs["SVC"], None)})

    X, y = source.load("splice", "standardised")
    model, each_row = svm.SVC(gamma=1 / 60), model_selection.LeaveOneOut()
    peers = {"SVC": lambda: model_selection.cross_val_predict(model, X, y, cv=each_row, n_jobs=cores)}
    run, theirs = race(lambda: svm_qp.leave_one_out(KernelDual(Dataset(X, y), RBF(1 / 60))), peers)
    refits = theirs["SVC"]
    differing = np.count_nonzero(refits.result != run.result.predictions)
    table.add(f"splice, leave-one-out ({differing} predictions differ)", run.seconds, {"SVC": (refits, None)})
    yield table
