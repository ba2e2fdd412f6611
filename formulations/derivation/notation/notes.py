"""The primal and the dual of a derivation, as rows of lecture notes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from formulations.derivation import algebra as al
from formulations.derivation.atoms.piecewise import ABS, Norm, is_atom
from formulations.derivation.derivation import Derivation
from formulations.derivation.identities import in_plain_atoms
from formulations.derivation.nodes import (
    Apply,
    Broadcast,
    Constraint,
    Data,
    Factor,
    Multiply,
    Node,
    Problem,
    Sum,
    Unknown,
    unknowns_in,
    walk,
)
from formulations.derivation.notation import formula as f
from formulations.derivation.notation.formula import Formula
from formulations.derivation.notation.layout import COMMA, Row, Written, led, words
from formulations.derivation.notation.names import Names, arrays_in
from formulations.derivation.notation.printer import Printer
from formulations.derivation.notation.repeats import MOST_ROWS, more, thinned
from formulations.derivation.notation.samples import Samples, form_matrices
from formulations.derivation.notation.typesetting import TRANSPOSE, signed_terms, typeset
from formulations.derivation.quadratics import with_squares_merged

_RELATIONS = {
    "<=": (Written(r" \le ", " ≤ "), Written(r" \ge ", " ≥ ")),
    "<<": (Written(r" \preceq ", " ⪯ "), Written(r" \succeq ", " ⪰ ")),
    "==": (Written(" = ", " = "),) * 2,
}
_WIDTH = 76  # of a line, in characters of text


class Notes:
    """Writes parts of one derivation, and then the legend of the symbols that they used.

    Args:
        known: Arrays by name, such as X and y. The problem's own arrays are recognised among them by value.
        kernel: With one, the rows of X stand in for points of its feature space.
        points: The names of the known arrays whose rows are further such points.
    """

    def __init__(
        self,
        derived: Derivation,
        known: Mapping[str, Any] | None = None,
        *,
        kernel: Any = None,
        points: Sequence[str] = (),
    ) -> None:
        has_kernel = kernel is not None
        self._kernel = kernel
        self.derived = derived
        primal = derived.simplified
        samples = Samples.of(primal, derived.primal.labels, known or {}, points)
        self._samples = samples
        self.names = _names(derived, samples, has_kernel)
        by_sample = derived.primal.letters.is_svm
        self._printer = Printer(self.names, samples, by_sample=by_sample, has_kernel=has_kernel)
        self._printer.upright = {al.negative(value): value for value in derived.stationarity.values()}
        self._used: list[Formula] = []

    def formulas(self, *nodes: Node, entrywise: bool = False, whole: bool = False) -> list[Formula]:
        formulas = self._printer.sides(*nodes, entrywise=entrywise, whole=whole)
        self._used += formulas
        return formulas

    def name(self, unknown: Unknown) -> Written:
        return self.names.give(unknown, unknown.name or "nu")

    def equation(self, left: Node, right: Node, *, entrywise: bool = False) -> list[Written]:
        """Its lines."""
        first, second = self.formulas(left, right, entrywise=entrywise)
        first = first if second else self._oriented(first)
        terms = signed_terms(f.sign_inside(second))
        return broken([*signed_terms(first), " = " + terms[0], *terms[1:]])

    def _oriented(self, vanishing: Formula) -> Formula:
        """A single term that equals 0 gets the sign with which the largest of the dual's unknowns counts positively."""
        if len(vanishing) != 1:
            return vanishing
        unknowns = sorted(self.derived.dual.unknowns, key=lambda each: -each.size)
        sign = next(filter(None, (f.sign_of(each, vanishing) for each in unknowns)), 1)
        return f.sign_inside(f.scaled(sign, vanishing))

    def primal(self) -> list[Row]:
        return self._problem(self.derived.simplified, is_dual=False)

    def dual(self) -> list[Row]:
        """With what stationarity says of the primal's variables."""
        found, left_out = thinned(self.derived.stationarity.items(), list)
        lines = [line for x, value in found for line in self.equation(x, value)]
        return [*self._problem(self.derived.dual, is_dual=True), *led("giving", lines + more(left_out))]

    def legend(self) -> list[Row]:
        definitions = self._definitions()
        meanings, values = self.names.legend(self._used)
        meanings += definitions
        if self._kernel is not None:
            others = [name for node, name in self._samples.names.items() if node not in self._samples.points]
            z = "x'" if {"z", "Z"}.intersection(others) else "z"
            lead = Written(rf"K(x, {z}) = \varphi(x)^\top \varphi({z}) = ", f"K(x, {z}) = φ(x)ᵀφ({z}) = ")
            values.append(lead + Written(self._kernel.latex(), repr(self._kernel)))
        return [*led("where", shortened(packed(meanings))), *led("with", shortened(packed(values)))]

    def _definitions(self) -> list[Written]:
        """Say what each array is that the derivation made, or that the user's code cut from the rows."""
        definitions: list[Written] = []
        done: set[Node] = set()
        while waiting := [node for node in arrays_in(self._used) if node not in done]:
            done.update(waiting)
            for node in waiting:
                name = self.names.symbol(node, ()).name
                if isinstance(node, Factor):
                    (matrix,) = self.formulas(node.of, whole=True)
                    of = typeset(f.call("inverse", matrix, rank=2) if node.inverted else matrix)
                    definitions.append(name + TRANSPOSE + name + " = " + of)
                elif squares := self._merged_squares(node):
                    definitions.append(name + words(" is the matrix of the quadratic part of ") + squares)
                elif rows := self._samples.rows_taken(node):
                    definitions.append(name + words(f" is {rows}"))
        return definitions

    def _merged_squares(self, matrix: Node) -> Written | None:
        """If the derivation merged squares of the objective into x'Mx for this M, write them and x."""
        if matrix in form_matrices(self.derived.simplified):
            return None
        forms = (step.atom for step in self.derived.lagrangian.steps if getattr(step.atom.atom, "P", None) is matrix)
        if not (x := unknowns_in(*forms)):
            return None
        stated = in_plain_atoms(self.derived.simplified)
        left = al.terms(with_squares_merged(stated, is_svm=self.derived.primal.letters.is_svm).objective)
        terms = al.terms(stated.objective).items()
        squares = {term: stated.sense * c for term, c in terms if term not in left and set(unknowns_in(term)) & set(x)}
        names = Written(", ", ", ").join(map(self.name, x))
        return typeset(self.formulas(al.from_terms(squares, ()))[0]) + words(" in ") + "(" + names + ")"

    def _problem(self, problem: Problem, *, is_dual: bool) -> list[Row]:
        (objective,) = self.formulas(problem.objective)
        if is_dual:  # linear terms first, as in the soft margin's dual
            parts = sorted(al.terms(problem.objective).items(), key=lambda part: (not part[0].affine, part[0].constant))
            objective = self.formulas(al.from_terms(dict(parts), ()))[0]
        rows = led("minimise" if problem.sense > 0 else "maximise", broken(signed_terms(_opened(objective))))
        rules, left_out = thinned(problem.constraints, sides)
        stated = (
            [(line, "") for line in self.conditions(rules)] if is_dual else [(self.relation(r), r.name) for r in rules]
        )
        rows += [Row(words("" if k else "subject to"), line, words(name)) for k, (line, name) in enumerate(stated)]
        return rows + led("", more(left_out))

    def relation(self, rule: Constraint) -> Written:
        """The side that says more stands on the left."""
        left, right = rule.left, rule.right
        is_scalar = isinstance(right, Broadcast) and not right.args[0].shape
        if is_atom(left, ABS) and len(left.shape) == 1 and is_scalar and not isinstance(left.args[0], Unknown):
            left, right = Apply(Norm(float("inf"), over=(0,)), left.args[0]), right.args[0]
        is_turned = _weight(right) > _weight(left)
        formulas = self.formulas(left, right, whole=rule.relation == "<<")
        written = [
            typeset(self._oriented(each) if rule.relation == "==" and not all(formulas) else each) for each in formulas
        ]
        return _RELATIONS[rule.relation][is_turned].join(written[::-1] if is_turned else written)

    def conditions(self, rules: Iterable[Constraint]) -> list[Written]:
        """A lower and an upper bound on the same thing make one line."""
        waiting, lines = list(rules), []
        while waiting:
            rule = waiting.pop(0)
            pairs = ((a, b) for other in waiting for a, b in ((rule, other), (other, rule)) if _is_box(a, b))
            if box := next(pairs, None):
                waiting.remove(box[box[0] is rule])
                chain = self.formulas(box[0].left, box[0].right, box[1].right)
                lines.append(_RELATIONS["<="][0].join(map(typeset, chain)))
            else:
                lines.append(self.relation(rule))
        return lines


def _opened(formula: Formula) -> Formula:
    """Without brackets that are too long for a line."""
    terms: Formula = ()
    for term in formula:
        *others, last = term.above or (None,)
        if isinstance(last, f.Call) and last.kind == "group" and len(typeset((term,)).text) > _WIDTH:
            front = (f.Term(term.number, term.above[: len(others)], term.below),)
            terms += tuple(each for inner in last.args[0] for each in f.times(front, (inner,)))
        else:
            terms += (term,)
    return terms


def _is_box(lower: Constraint, upper: Constraint) -> bool:
    return (
        lower.relation == upper.relation == "<="
        and lower.right is upper.left
        and lower.left.constant
        and not upper.left.constant
    )


def _weight(side: Node) -> tuple[bool, bool, int]:
    holds_matrix = any(isinstance(node, Data) and len(node.shape) > 1 for node in walk(side))
    return not side.constant, holds_matrix, sum(node.size for node in walk(side) if isinstance(node, Unknown))


def broken(pieces: Sequence[Written]) -> list[Written]:
    """The pieces of a long formula on several lines."""
    lines = [pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1].text) + len(piece.text) > _WIDTH:
            lines.append(Written(r"\qquad {}", "   "))
        lines[-1] += piece
    return lines


def packed(items: Sequence[Written]) -> list[Written]:
    """Short items side by side."""
    lines: list[Written] = []
    for item in items:
        if lines and len(lines[-1].text) + len(item.text) < _WIDTH - 16:
            lines[-1] += COMMA + item
        else:
            lines.append(item)
    return lines


def sides(rule: Constraint) -> list[Node]:
    return [rule.left, rule.right]


def shortened(lines: list[Written]) -> list[Written]:
    return lines[:MOST_ROWS] + more(len(lines) - MOST_ROWS)


def _names(derived: Derivation, samples: Samples, has_kernel: bool) -> Names:
    """Users' names come first, then those of known arrays, and then a course's: P and c in the objective."""
    primal = derived.simplified
    data = [node for node in walk(*primal.parts) if isinstance(node, Data) and node not in samples.meanings]
    named: list[Unknown | Data] = [*primal.unknowns, *data]
    own: dict[Node, str] = {each: each.name for each in named if each.name}
    multipliers = (*derived.dual.unknowns, *derived.primal.unknown_of.values())
    own |= {each: each.name for each in multipliers if each.name}
    used = set(walk(*samples.meanings.values()))
    names = Names(own | {node: name for node, name in samples.names.items() if node in used}, primal.unknowns)
    if has_kernel and samples.X is not None:
        names.give("kernel", "K")
        names.hidden_length = samples.X.shape[1]
        names.points = samples.points
    for matrix in form_matrices(primal):
        if matrix not in samples.meanings:
            names.give(matrix, "P", "Q")
    for term in al.terms(primal.objective):
        cost = term.args[0].args[0] if isinstance(term, Sum) and isinstance(term.args[0], Multiply) else None
        if cost in data and term.affine and not derived.primal.letters.is_svm:
            names.give(cost, *("c", "q") if len(term.args[0].shape) == 1 else ("C", "Q"))
    for node in data:
        names.symbol(node, ())
    return names
