"""A submitted problem as the derivation reads it: a sum of terms, and constraints with each loop stacked into one.

Those parts can be left out, added to, evaluated and printed, whatever style they were written in.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from formulations.derivation import algebra as al
from formulations.derivation.derivation import derive
from formulations.derivation.dual import primal_of
from formulations.derivation.nodes import Broadcast, Constraint, Data, Node, Problem, Unknown, walk
from formulations.derivation.notation.notes import Notes
from formulations.derivation.notation.typesetting import typeset
from formulations.derivation.writing import Writer
from formulations.numerics.arrays import Array
from svm_qp.homework.submission import Run
from svm_qp.homework.values import least


class Dissection:
    """The parts of one run's problem.

    Raises:
        ValueError: The derivation cannot read it.
    """

    def __init__(self, run: Run, side: str) -> None:
        self.run = run
        self._primal = primal_of(run.problem, is_svm=True)
        if side == "dual":  # the derivation takes a vector without a name for a slack
            names = {variable.name() for variable in run.problem.variables()}
            for unknown in self._primal.problem.unknowns:
                if unknown.name == "xi" and not names & {"xi", "alpha"}:
                    unknown.name = "alpha"
        self.problem = al.with_values(self._primal.problem, {})
        self.terms = [al.scale(weight, term) for term, weight in al.terms(self.problem.objective).items()]

    def of_size(self, size: int) -> list[Unknown]:
        """The vectors of variables with so many entries."""
        return [unknown for unknown in self.problem.unknowns if unknown.shape == (size,)]

    def has_every_pair(self) -> bool:
        """Whether a vector with an entry for each row is spread into an n x n matrix of variables."""
        square = (len(self.run.instance.y),) * 2
        nodes = walk(*self._primal.problem.parts)
        return any(isinstance(node, Broadcast) and node.shape == square and not node.constant for node in nodes)

    def edited(self, *, without: Node | Constraint | None = None, adding: Iterable[Constraint] = ()) -> Problem:
        """The problem with one part fewer, or more constraints."""
        objective = al.add(*(term for term in self.terms if term is not without))
        kept = (rule for rule in self.problem.constraints if rule is not without)
        return replace(self.problem, objective=objective, constraints=(*kept, *adding))

    def printed(self, part: Node | Constraint) -> str:
        """A term or a constraint, in the notation of lecture notes."""
        if isinstance(part, Constraint):
            return self._notes.relation(part).text
        return typeset(self._notes.formulas(part)[0]).text

    @cached_property
    def _notes(self) -> Notes:
        return Notes(derive(self._primal), {"X": self.run.instance.X, "y": self.run.instance.y})


def solved(problem: Problem) -> tuple[float, dict[Unknown, Array]]:
    """The optimum as a minimisation, and a point that attains it if there is one."""
    writer = Writer()
    value = least(writer.problem(problem))
    return value, {unknown: each.value for unknown, each in writer.variables.items() if each.value is not None}


def held_at(node: Node, value: Array) -> Constraint:
    """The constraint that fixes these variables."""
    return al.equal(node, Data(value.shape, value))
