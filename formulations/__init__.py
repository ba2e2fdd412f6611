"""Support vector machines, stated as convex programs. `svm_qp` solves and checks them.

A model is registered by its import below. That exports it, here and from `svm_qp`, and lets files name it.
"""

from formulations.base import derived_dual, subject_to
from formulations.base.classifier import Classifier
from formulations.base.formulation import Formulation
from formulations.base.statement import Statement
from formulations.custom import Custom
from formulations.data.dataset import Dataset
from formulations.data.errors import NotPSDError, NotSeparableError
from formulations.data.roles import Fixed, PerPair, PerRow, Points, Positions
from formulations.derivation.program import Program
from formulations.hard_margin import HardMargin
from formulations.kernel_dual import KernelDual
from formulations.kernel_primal import KernelPrimal
from formulations.kernels.kernel import Kernel, Precomputed, as_kernel
from formulations.kernels.standard import RBF, Laplacian, Linear, Polynomial, Sigmoid
from formulations.l1_margin import L1Margin
from formulations.lagrangian_dual import LagrangianDual
from formulations.nu_margin import NuMargin
from formulations.nu_regression import NuRegression
from formulations.one_class import OneClass
from formulations.regression import Regression
from formulations.robust_margin import RobustMargin
from formulations.soft_margin import SoftMargin
from formulations.squared_hinge import SquaredHinge
from formulations.standard_form.form import Candidate, StandardForm

__all__ = [name for name, value in list(globals().items()) if callable(value) and not name.startswith("_")]
