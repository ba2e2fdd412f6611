"""The native solver's compiled code, and forecasts of the time that a problem takes without it."""

from svm_qp.runtime.compiling import CompiledCode
from svm_qp.solvers.gram.loops import GRAM_LOOPS, SECONDS_PER_VALUE

KERNEL_LOOPS = CompiledCode(
    "kernel",
    [f"svm_qp.solvers.native.kernel.{name}" for name in ("smo", "working_set", "compiled_steps")],
    compile_seconds=18.0,
)
ALL_LOOPS = (GRAM_LOOPS, KERNEL_LOOPS)


def kernel_seconds(rows: int) -> float:
    """Decomposition in NumPy: the steps of SMO, and the kernel values."""
    return 4e-5 * rows + SECONDS_PER_VALUE * rows**2
