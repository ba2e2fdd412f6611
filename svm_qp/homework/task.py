"""What was set: which side, which margin, and which course's way of weighing the two terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Convention:
    """The primal objective a/2 |w|^2 + c sum xi. Its optimum is a times the standard one at C = c / a."""

    formula: str
    weights: Callable[[float, int], tuple[float, float]]
    """(a, c), from the builder's third argument and the number of rows."""


CONVENTIONS = {
    "standard": Convention("1/2 |w|^2 + C sum xi", lambda C, n: (1, C)),
    "no_half": Convention("|w|^2 + C sum xi", lambda C, n: (2, C)),
    "mean": Convention("1/2 |w|^2 + C/n sum xi", lambda C, n: (1, C / n)),
    "no_half_mean": Convention("|w|^2 + C/n sum xi", lambda C, n: (2, C / n)),
    "lambda": Convention("C |w|^2 + 1/n sum xi", lambda C, n: (2 * C, 1 / n)),
    "half_lambda": Convention("C/2 |w|^2 + 1/n sum xi", lambda C, n: (C, 1 / n)),
}


@dataclass(frozen=True)
class Task:
    """The model that a builder is meant to write."""

    side: str
    hard: bool
    intercept: bool
    convention: str

    def __post_init__(self) -> None:
        if self.side not in ("primal", "dual"):
            raise ValueError(f'side must be "primal" or "dual", not {self.side!r}.')
        for name, flag in (("hard", self.hard), ("intercept", self.intercept)):
            if not isinstance(flag, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}.")
        known = ["standard", "no_half"] if self.hard else list(CONVENTIONS)
        if self.convention not in known:
            raise ValueError(f"convention must be one of {known} for the {self}, not {self.convention!r}.")

    @property
    def sign(self) -> int:
        """The optimum's sign once the problem is written as a minimisation."""
        return 1 if self.side == "primal" else -1

    def __str__(self) -> str:
        return f"{'hard' if self.hard else 'soft'}-margin {self.side}{'' if self.intercept else ' without intercept'}"
