"""A letter for each array of a problem, and the legend that says what the letters stand for."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from formulations.derivation.nodes import Data, Factor, Node, Unknown
from formulations.derivation.notation.formula import Formula, Role, Slot, Symbol, factors_in, is_call
from formulations.derivation.notation.layout import Written, words
from formulations.derivation.notation.typesetting import bracketed, lowered, numeral, raised
from formulations.numerics.arrays import Array

_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = {
    name: unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbd', 'md')}")
    for name in f"{_SMALL} {_CAPITAL}".split()
}
_GREEK_NAMES = {letter: name for name, letter in _GREEK.items()}
_FOR_RANK = ("acdgh", "bhdpqrgf", "AGMNRBDH")


def spelt(name: str) -> Written:
    """Letters and the names of Greek ones are mathematics. Anything else is text."""
    name = _GREEK_NAMES.get(name, "lambda" if name == "lambda_" else name)
    if name in _GREEK:
        return Written("\\varepsilon " if name == "epsilon" else f"\\{name} ", _GREEK[name])
    if re.fullmatch("[A-Za-z]", name):
        return Written(name, name)
    if (match := re.fullmatch(r"([^\W\d_]+)_([0-9]+)", name)) and len((stem := spelt(match[1])).text) == 1:
        return stem + raised(Written(f"({match[2]})", f"({match[2]})"))
    return words(name)


class Names:
    """The symbols of one problem. No two things get the same one.

    Args:
        own: The names that nodes already have, in the order of their claim to them.
        variables: The unknowns of the primal.
    """

    def __init__(self, own: Mapping[Node, str], variables: Iterable[Unknown]) -> None:
        self._variables = set(variables)
        self._taken: set[str] = set()
        self._names: dict[Hashable, Written] = {}
        self._slices: dict[Node, tuple[int, Written]] = {}
        self.points: list[Node] = []
        """The matrices whose rows a kernel takes."""
        self.hidden_length: int | None = None
        """The length of an axis that only stands in for a kernel's feature space."""
        for node, name in own.items():
            self.give(node, name)

    def is_free(self, letter: str) -> bool:
        return letter not in self._taken

    def give(self, key: Hashable, *wishes: str) -> Written:
        """The first wish that is free, or else the first one with a number. A name once given stays."""
        if key not in self._names:
            name = next((each for each in map(spelt, wishes) if self.is_free(each.text)), None)
            count = 2 if len(self._taken) < 50 else len(self._taken)
            while name is None or not self.is_free(name.text):
                name, count = spelt(f"{wishes[0]}_{count}"), count + 1
            self._names[key] = name
            self._taken.add(name.text)
        return self._names[key]

    def symbol(self, node: Node, at: tuple[Slot, ...]) -> Symbol:
        """The rows of X are x_i, or else its columns are: whichever are asked for first."""
        if isinstance(node, Unknown):
            name = self.give(node, node.name or "nu")
            role = Role.VARIABLE if node in self._variables else Role.MULTIPLIER
        else:
            name = self.give(node, *("F" if isinstance(node, Factor) else _FOR_RANK[min(len(node.shape), 2)]))
            role = Role.DATA if node.shape else Role.PARAMETER
        if len(at) == 2 and at.count(None) == 1:
            axis, small = 1 - at.index(None), name.text.lower()
            if node not in self._slices and len(small) == 1 and self.is_free(small):
                self._slices[node] = axis, self.give((node, "slices"), small)
            if node in self._slices and self._slices[node][0] == axis:
                return Symbol(self._slices[node][1], (node, axis), role, (at[axis],), is_slice=True)
        return Symbol(name, node, role, at)

    def positions(self, positions: Array) -> Symbol:
        name = self.give((positions.shape, positions.tobytes()), "I", "J", "T", "U")
        return Symbol(name, positions, Role.DATA)

    def legend(self, formulas: Iterable[Formula]) -> tuple[list[Written], list[Written]]:
        """The shapes and meanings of the symbols in these formulas, and the values of the scalars among them."""
        factors = [factor for formula in formulas for factor in factors_in(formula)]
        symbols = [each for each in factors if isinstance(each, Symbol)]
        sliced = {each.of[0] for each in symbols if each.is_slice}
        things = {id(of := each.of[0] if each.is_slice else each.of): (of, each) for each in symbols}
        nodes = sorted((of for of, _ in things.values() if isinstance(of, Node)), key=self._order)
        alike: dict[tuple[int, ...], list[Written]] = {}
        meanings, values = [], []
        for node in nodes:
            name, remark = self._names[node], self._remark(node, node in sliced)
            if isinstance(node, Data) and not node.shape:
                values += self._value(node)
            elif remark:
                meanings.append(name + self._space(node.shape) + remark)
            elif node.shape and self.hidden_length not in node.shape:
                alike.setdefault(node.shape, []).append(name)
        shapes = [Written(", ", ", ").join(names) + self._space(shape) for shape, names in alike.items()]
        lists: dict[int, dict[Written, None]] = {}
        for each in (each for each in symbols if isinstance(each.of, np.ndarray)):
            lists.setdefault(each.of.size, {})[each.name] = None
        for size, names in lists.items():
            verb = "each list" if len(names) > 1 else "lists"
            meanings.append(Written(", ", ", ").join(names) + words(f" {verb} {size:,} positions"))
        if any(is_call(each, "put") for each in factors):
            meanings.append(words("place sums entries into those positions of an array of zeros"))
        if any(is_call(each, "huber") for each in factors):
            latex = r"\operatorname{huber}(u; M) = u^2 \text{ up to } |u| = M, \text{ then } 2M|u| - M^2"
            meanings.append(Written(latex, "huber(u; M) = u² up to |u| = M, then 2M|u| − M²"))
        return [*shapes, *meanings], values

    def _order(self, node: Node) -> tuple[bool, bool, int]:
        return node.constant, node not in self._variables, node.serial

    def _space(self, shape: tuple[int, ...]) -> Written:
        if self.hidden_length in shape:
            return Written()
        lengths = Written(r" \times ", "×").join(Written(str(each), str(each)) for each in shape)
        return Written(rf" \in \mathbb{{R}}^{{{lengths.latex}}}", " ∈ ℝ" + raised(lengths).text)

    def _remark(self, node: Node, is_sliced: bool) -> Written:
        remarks = []
        if is_sliced:
            axis, small = self._slices[node]
            index = "k" if axis else "i"
            remarks.append(words(f"with {'columns' if axis else 'rows'} ") + small + lowered(Written(index, index)))
        if node in self.points and len(node.shape) == 1:
            remarks.append(words("a point"))
        if getattr(node, "symmetric", False):
            remarks.append(words("symmetric"))
        if self.hidden_length in node.shape and node not in self.points:
            remarks.append(words("computed from the rows' features" if node.constant else "in feature space"))
        return words(" ") + words(", ").join(remarks) if remarks else Written()

    def _value(self, node: Data) -> list[Written]:
        name, source = self._names[node], node.source
        value: Any = node.value if node.literal else source.value
        number = [] if value is None else [numeral(float(np.ravel(value)[0]))]
        is_computed = not node.literal and not node.name and source.args
        sides = [name, *([_expression(source)] if is_computed else []), *number]
        return [Written(" = ", " = ").join(sides)] if sides[1:] else []


def arrays_in(formulas: Iterable[Formula]) -> list[Data]:
    """The constant arrays that these formulas name, in order."""
    symbols = [each for formula in formulas for each in factors_in(formula) if isinstance(each, Symbol)]
    things = (each.of[0] if each.is_slice else each.of for each in symbols)
    return list(dict.fromkeys(each for each in things if isinstance(each, Data) and each.shape))


def _expression(e: Any) -> Written:
    """Write a cvxpy expression in Parameters, such as (1 - theta)^2, as mathematics."""
    if not e.parameters():
        return words(f"an array of shape {e.shape}") if e.size > 1 else numeral(float(np.ravel(e.value)[0]))
    if not e.args:
        return spelt(e.name())
    kinds = {kind.__name__.lower() for kind in type(e).__mro__}
    args = [_expression(arg) for arg in e.args]
    tight = [bracketed(each) if re.search("[ −/]", each.text) else each for each in args]
    if "addexpression" in kinds:
        total = Written(" + ", " + ").join(args)
        return Written(total.latex.replace("+ -", "- "), total.text.replace("+ −", "− "))
    if "negexpression" in kinds:
        return Written("-", "−") + tight[0]
    if "divexpression" in kinds:
        return tight[0] + "/" + tight[1]
    if "mulexpression" in kinds:
        return Written(r" \cdot ", "·").join(tight)
    if "power" in kinds:
        base = bracketed(args[0]) if e.args[0].args else args[0]
        return base + raised(_expression(e.p) if hasattr(e.p, "args") else numeral(float(e.p)))
    name = type(e).__name__.removesuffix("Approx").lower()
    return words(name) + bracketed(Written(", ", ", ").join(args))
