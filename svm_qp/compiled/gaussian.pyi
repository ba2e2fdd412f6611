from formulations.numerics.arrays import Array, Matrix

class Gaussian:
    summation_error: float
    entries_per_source: float
    has_float32: bool
    squares: tuple[Array, Array]
    def __init__(self, A: Matrix, B: Matrix, gamma: float) -> None: ...
    def allow_float32(self) -> None: ...
    def fill(self, sources: Array, targets: Array, out: Array, start: int, stop: int) -> None: ...
    def sums(
        self, sources: Array, targets: Array, beta: Array, weights: Array | None, out: Array, start: int, stop: int
    ) -> None: ...

class Product:
    result: Array
    def __init__(
        self,
        K: Gaussian,
        starts: Array,
        positions: Array,
        coefficients: Array,
        rows: Array | None = None,
        columns: Array | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def compute(self, start: int, stop: int) -> None: ...
