from collections.abc import Callable
from enum import IntEnum

from formulations.numerics.arrays import Array

class Outcome(IntEnum):
    UNSOLVED = 0
    STOPPED = 1
    DEGENERATE = 2
    SETTLED = 3

def solve_duals(
    points: Array,
    explicit: bool,
    starts: Array,
    ends: Array,
    point: Array,
    sign: Array,
    p: Array,
    u: Array,
    d: Array,
    c: Array,
    q: Array,
    problems: Array,
    max_iter: float,
    keep_going: Callable[[], bool],
    alpha: Array,
    w: Array,
    b: Array,
    outcomes: Array,
    iterations: Array,
) -> None: ...
