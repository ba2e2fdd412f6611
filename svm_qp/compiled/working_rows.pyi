from formulations.numerics.arrays import Array

WORKING: float

def step(
    v: Array, direction: Array, gradient: Array, features: int,
    z: Array, u: Array, rate: Array, change: Array, band: float,
) -> tuple[float, float, float, bool]: ...  # fmt: skip
def move(
    r: Array, z: Array, alpha: Array, centre: Array, u: Array, rate: Array, r_screened: Array, change: Array, t: float
) -> tuple[Array, int, float, float]: ...
def near_rows(clearance: Array, lengths: Array, distance: float, band: float) -> Array: ...
def screen(
    near: Array, r: Array, alpha: Array, centre: Array, u: Array,
    clearance: Array, never_screen: Array, sigma: float, band: float,
) -> tuple[Array, float]: ...  # fmt: skip
