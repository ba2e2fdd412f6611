"""The closed list of cvxpy's atoms, constraints and attributes that the translation knows. The rest are refused.

A class is known by its exact name and only if cvxpy defines it, since a subclass may compute anything.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvxpy import Expression, Variable
    from cvxpy.constraints.constraint import Constraint


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNCHANGED = _names(
    "conj real psd_wrap nsd_wrap symmetric_wrap hermitian_wrap skew_symmetric_wrap nonneg_wrap nonpos_wrap"
)
"""Atoms that equal their real argument."""
SELECTIONS = _names("index special_index reshape transpose diag_vec diag_mat upper_tri")
"""Atoms that move the entries of one argument."""
STACKS = _names("Hstack Vstack Concatenate")
"""Atoms that move the entries of several."""
LINEAR_MAPS = _names("MulExpression Trace cumsum kron conv convolve")
"""Affine atoms that, where no rule applies, are read through cvxpy's Jacobian."""
CONIC = _names(
    """GeoMean GeoMeanApprox HuberPerspectiveAtom MatrixFrac PerspectiveAtom Pnorm PnormApprox SuppFuncAtom cummax
    dotsort huber lambda_max lambda_sum_largest log_det normNuc perspective quad_over_lin rel_entr sigma_max
    sum_largest tr_inv von_neumann_entr xexp"""
)
"""Atoms that, where no rule applies, are read through cvxpy's cones."""

CONES = _names("SOC RSOC ExpCone PowCone3D PowCone3DApprox PowConeND PSD")
CONSTRAINTS = CONES | _names("Inequality Equality NonNeg NonPos Zero")
ATTRIBUTES = _names("nonneg nonpos pos neg bounds symmetric PSD NSD diag sparsity")


def name_of(part: "Expression | Constraint") -> str:
    """The name of an atom's or a constraint's class, which must be cvxpy's own."""
    kind = type(part)
    if kind.__module__.partition(".")[0] != "cvxpy":
        raise ValueError(
            f"{kind.__name__} is not one of cvxpy's own classes, so its dual is not known. "
            "Write it with cvxpy's atoms and constraints."
        )
    return kind.__name__


def require_known_attributes(variable: "Variable") -> None:
    """Refuse a variable with an attribute that is not on the list."""
    for name, value in variable.attributes.items():
        if name not in ATTRIBUTES and value:
            raise ValueError(
                f"The variable {variable.name()} has the attribute {name}, which has no dual here. "
                "Use a real, continuous variable with constraints."
            )
