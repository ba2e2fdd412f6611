"""The paths and names that released pickles and programs use, and what they are today.

Pickles of the first release name the module of each class. Importing such a path still works, and gives a module
that passes every name on to its new home.
"""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any, TypeVar

Kind = TypeVar("Kind")

RENAMED_CLASSES = {
    **dict.fromkeys(["SavedDerived", "SavedEstimator", "SavedLinear"], "SavedModel"),
    "Record": "SimpleNamespace",
    "Guarded": "RobustPenalty",
    "DerivedSolution": "Solution",
    "ProblemSolution": "Solution",
}
RENAMED_MEMBERS = {
    "Kernel": {"feature_roughness": "feature_error"},
    "FeatureSpace": {"roughness": "relative_error"},
    "StandardForm": {
        "side": "side_rows",
        "reach": "target_size",
        "sharpened": "compensated",
        "absorbs": "intercept_direction",
    },
}
_MOVED_TO = {
    "formulations.classifier": ["formulations.base.classifier"],
    "formulations.columns": ["formulations.data.dataset"],
    "formulations.dataset": ["formulations.data.dataset"],
    "formulations.errors": ["formulations.data.errors"],
    "formulations.feature_space": ["formulations.standard_form.feature_space"],
    "formulations.formulation": ["formulations.base.formulation"],
    "formulations.kernel_space": ["formulations.standard_form.kernel_space"],
    "formulations.kernels": ["formulations.kernels.kernel", "formulations.kernels.standard"],
    "formulations.penalties": ["formulations.standard_form.penalties"],
    "formulations.program": ["formulations.derivation.program"],
    "formulations.side_constraint": ["formulations.base.side_constraint"],
    "formulations.space": ["formulations.standard_form.space", "svm_qp.solvers.spaces"],
    "formulations.standard_form": ["formulations.standard_form.form"],
    "formulations.statement": ["formulations.base.statement"],
    "svm_qp.certifying": ["svm_qp.core.certifying"],
    "svm_qp.comparison": ["svm_qp.core.comparison"],
    "svm_qp.errors": ["svm_qp.duality.reasons"],
    "svm_qp.estimators.scoring": ["svm_qp.core.expansions"],
    "svm_qp.model": ["svm_qp.core.model"],
    "svm_qp.own_problems": ["svm_qp.core.problem_comparison"],
    "svm_qp.solution": ["svm_qp.core.solution"],
    **{f"svm_qp.storage.{name}": ["svm_qp.saved.model"] for name in ("derived", "estimator", "linear", "saved")},
    "svm_qp.storage.verifying": ["types"],
    "svm_qp.solving": ["svm_qp.core.solving"],
}


def moved(module: str, name: str) -> Any:
    """What was `name` in the released module."""
    homes = [] if name.startswith("__") else _MOVED_TO[module]
    for home in map(import_module, homes):
        if hasattr(home, RENAMED_CLASSES.get(name, name)):
            return getattr(home, RENAMED_CLASSES.get(name, name))
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def with_released_field(old: str, new: str) -> Callable[[type[Kind]], type[Kind]]:
    """For a dataclass that users' code constructs: the field's released name still works, as keyword and attribute."""

    def decorate(kind: Any) -> Any:
        initialise = kind.__init__

        @wraps(initialise)
        def renaming(self: Any, *arguments: Any, **keywords: Any) -> None:
            initialise(self, *arguments, **{new if name == old else name: value for name, value in keywords.items()})

        kind.__init__ = renaming
        setattr(kind, old, property(attrgetter(new)))
        return kind

    return decorate


class OldPaths:
    """Python asks this last, so it serves only the paths at which there is no longer a file."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED_TO else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: moved(module.__name__, name)


sys.meta_path.append(OldPaths())
