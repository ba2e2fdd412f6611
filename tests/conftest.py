"""What every test shares: a fixed route for its solves, and the share of a sweep that `make test` runs."""

import gc
from collections import Counter

import pytest

from svm_qp.solvers.native.loops import ALL_LOOPS

STRIDE = 7
"""A prime, so that the cases chosen from a product of short lists take in every value of each."""

# Otherwise a solve's route would depend on the time that the process has lost so far.
for code in ALL_LOOPS:
    code.use()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[item.function] % STRIDE:
                item.add_marker("slow")
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # the collector would walk through every imported library again and again
