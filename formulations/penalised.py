"""What the soft margins outside the standard form share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from formulations.classifier import MarginClassifier
from formulations.kernels import Linear, as_kernel
from formulations.penalties import Penalty
from formulations.standard_form import StandardForm


@dataclass(frozen=True, repr=False)
class PenalisedClassifier(MarginClassifier):
    """The soft margin's rows, with a penalty of its own on the coordinates of w."""

    C: float = 1.0

    in_standard_form: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hard:
            raise ValueError(
                f"{type(self).__name__} needs a finite C. A large one leaves no slack that can be avoided."
            )

    @abstractmethod
    def penalty(self) -> Penalty:
        """What takes the place of 1/2 |w|^2."""

    def standard_form(self) -> StandardForm:
        return replace(super().standard_form(), penalty=self.penalty())

    def _box_and_balance(self, alpha: Any) -> dict[str, Any]:
        """The constraints that the dual shares with the soft margin's."""
        balance = self.y @ alpha == 0 if self.intercept else None
        return {"lower": alpha >= 0, "upper": alpha <= self.C * self.s, "balance": balance}

    def _box_and_balance_formulas(self) -> dict[str, str | None]:
        balance = r"\sum_i \alpha_i y_i = 0" if self.intercept else None
        return {"lower": r"\alpha_i \ge 0", "upper": rf"\alpha_i \le C{self._s_i}", "balance": balance}

    def _refuse_kernel(self, kernel: Any, because: str) -> None:
        if kernel is not None and as_kernel(kernel) != Linear():
            raise ValueError(f"{type(self).__name__} has no kernel dual: {because}. Build the features yourself.")
