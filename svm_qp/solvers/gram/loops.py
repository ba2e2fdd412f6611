"""The compiled code of this folder, and what it takes to go without it."""

from svm_qp.runtime.compiling import CompiledCode

GRAM_LOOPS = CompiledCode(
    "gram",
    [
        f"svm_qp.solvers.{name}"
        for name in ("gram.gaussian", "linalg.row_sums", "linalg.compressed_rows", "linalg.simd")
    ],
    compile_seconds=8.0,
)
SECONDS_PER_VALUE = 4e-9
"""For a kernel value from NumPy's tiles."""
