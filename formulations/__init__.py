"""Support vector machines, stated as convex programs. `svm_qp` solves and checks them."""

from formulations.classifier import Classifier
from formulations.dataset import Dataset
from formulations.errors import NotPSDError, NotSeparableError
from formulations.hard_margin import HardMargin
from formulations.kernel_dual import KernelDual
from formulations.kernel_primal import KernelPrimal
from formulations.kernels import RBF, Laplacian, Linear, Polynomial, Precomputed, Sigmoid, as_kernel
from formulations.l1_margin import L1Margin
from formulations.lagrangian_dual import LagrangianDual
from formulations.nu_margin import NuMargin
from formulations.one_class import OneClass
from formulations.program import Program
from formulations.regression import Regression
from formulations.robust_margin import RobustMargin
from formulations.soft_margin import SoftMargin
from formulations.squared_hinge import SquaredHinge
from formulations.standard_form import Candidate, StandardForm
from formulations.statement import Statement

__all__ = [
    "RBF",
    "Candidate",
    "Classifier",
    "Dataset",
    "HardMargin",
    "KernelDual",
    "KernelPrimal",
    "L1Margin",
    "LagrangianDual",
    "Laplacian",
    "Linear",
    "NotPSDError",
    "NotSeparableError",
    "NuMargin",
    "OneClass",
    "Polynomial",
    "Precomputed",
    "Program",
    "Regression",
    "RobustMargin",
    "Sigmoid",
    "SoftMargin",
    "SquaredHinge",
    "StandardForm",
    "Statement",
    "as_kernel",
]
