"""What every test shares: the share of a sweep that `make test` runs."""

import gc
from collections import Counter

import pytest

STRIDE = 7
"""A prime, so that the cases chosen from a product of short lists take in every value of each."""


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
