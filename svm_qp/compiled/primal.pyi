from formulations.numerics.arrays import Array, Matrix

class Newton:
    alphas: Array
    points: Array
    steps: Array
    converged: Array
    solved: int
    error: float
    def __init__(
        self,
        X: Matrix,
        point: Array,
        ends: Array,
        sign: Array,
        p: Array,
        u: Array,
        d: Array,
        c: Array,
        q: Array,
        is_l1: bool,
        largest_order: int,
        most_steps: int,
    ) -> None: ...
    def advance(self, work: float) -> None: ...
