"""Kernel values in bulk, for the solvers and for prediction. No certificate reads them.

`Gram` (in `tiles`) is the one interface. `gram_of` (in `evaluation`) chooses between its general implementation and
the compiled one for the RBF kernel (`gaussian`). `GramCache` (in `cache`) wraps either, and is the one place where
kernel values are kept.

Importing this package lends the threads to the compiled loop, for the checker's kernel product too.
"""

from formulations.kernels import compiled
from svm_qp.runtime import threads

compiled.run_strips = threads.each
