"""The way to evaluate a kernel in bulk: a `Gram` for training, and kernel expansions for prediction."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from formulations.kernels.kernel import Kernel
from formulations.kernels.standard import is_plain_rbf
from formulations.numerics.arrays import Array, Matrix, spans
from svm_qp.runtime.compiling import going_without
from svm_qp.solvers.gram.loops import GRAM_LOOPS, SECONDS_PER_VALUE
from svm_qp.solvers.gram.tiles import SMALL, Gram, Terms


def gram_of(kernel: Kernel, A: Matrix, B: Matrix, *, large: bool) -> Gram:
    """The quickest way to these values. Only `large` work gains from compiled code."""
    if large and is_plain_rbf(kernel) and GRAM_LOOPS.pays(SECONDS_PER_VALUE * A.shape[0] * B.shape[0]):
        from svm_qp.solvers.gram.gaussian import GaussianGram

        if GaussianGram.suits(B):
            return GaussianGram(kernel, A, B)
    return Gram(kernel, A, B)


def expand(kernel: Kernel, X: Matrix, landmarks: Matrix, beta: Array) -> Array:
    """K(X, landmarks) beta"""
    n = X.shape[0]
    values = np.zeros(n)
    if len(beta) == 0:
        return values
    sources = np.arange(len(beta))
    large = n * len(beta) > (1e6 if len(beta) > SMALL else 1e8)
    is_slower = large and is_plain_rbf(kernel) and not GRAM_LOOPS.pays(SECONDS_PER_VALUE * n * len(beta))
    with going_without(GRAM_LOOPS) if is_slower else nullcontext():
        for chunk in _chunks(X):
            gram = gram_of(kernel, X[chunk], landmarks, large=large)
            values[chunk] = gram.sums(sources, np.arange(chunk.stop - chunk.start), beta, np.abs(beta))[0]
    return values


def expand_several(kernel: Kernel, X: Matrix, landmarks: Matrix, terms: Sequence[Terms], b: Array) -> Array:
    """K(X, landmarks) B + b, for a matrix B that is given by its blocks that are not 0.

    With several columns the sums are matrix products, so this takes the tiles whatever the kernel.
    """
    values = np.tile(b, (X.shape[0], 1))
    if any(len(coefficients) for _, _, coefficients in terms):
        for chunk in _chunks(X):
            Gram(kernel, X[chunk], landmarks).add_expansions(terms, values[chunk])
    return values


def _chunks(X: Matrix) -> list[slice]:
    """A `Gram` may copy its rows, so it is given only some of them at a time."""
    return spans(X.shape[0], max(8192, 2**22 // X.shape[1]))
