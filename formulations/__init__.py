"""Support vector machines, stated as convex programs. `svm_qp` solves and checks them."""

from formulations.dataset import Dataset
from formulations.errors import NotPSDError, NotSeparableError
from formulations.hard_margin import HardMargin
from formulations.kernel_dual import KernelDual
from formulations.kernel_primal import KernelPrimal
from formulations.kernels import RBF, Laplacian, Linear, Polynomial, Precomputed, Sigmoid, as_kernel
from formulations.lagrangian_dual import LagrangianDual
from formulations.soft_margin import SoftMargin

__all__ = [
    "RBF",
    "Dataset",
    "HardMargin",
    "KernelDual",
    "KernelPrimal",
    "LagrangianDual",
    "Laplacian",
    "Linear",
    "NotPSDError",
    "NotSeparableError",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "SoftMargin",
    "as_kernel",
]
