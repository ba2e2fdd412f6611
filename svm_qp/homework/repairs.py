"""Edit one part of a submitted problem. If that makes it right on every instance, the part was the mistake."""

from collections.abc import Callable, Iterator

from formulations.derivation import algebra as al
from formulations.derivation.nodes import ZERO, Constraint, Node, Problem
from svm_qp.homework.catalogue import FREE_ALPHA, FREE_SLACK
from svm_qp.homework.dissection import Dissection, solved
from svm_qp.homework.instances import answer
from svm_qp.homework.report import Finding
from svm_qp.homework.task import Task
from svm_qp.homework.values import agree

MOST_PARTS = 12
"""A problem with more terms or more families of constraints than this is searched only so far."""

_Edits = Callable[[Dissection], Iterator[tuple[Node | Constraint, Problem]]]


def missing_sign(task: Task, models: list[Dissection]) -> Finding | None:
    """Whether the slacks or the multipliers lack only their bound at 0."""

    def signed(model: Dissection) -> Iterator[tuple[Node, Problem]]:
        if vectors := model.of_size(len(model.run.instance.y)):
            yield vectors[0], model.edited(adding=[al.at_most(ZERO, vector) for vector in vectors])

    if _culprit(task, models, signed) is None:
        return None
    return ("missing_slack_bound", FREE_SLACK) if task.side == "primal" else ("missing_lower_bound", FREE_ALPHA)


def extra_part(task: Task, models: list[Dissection]) -> Finding | None:
    """The constraint or the term without which the model is right."""
    searches: dict[str, _Edits] = {
        "constraint": lambda model: ((c, model.edited(without=c)) for c in model.problem.constraints[:MOST_PARTS]),
        "term": lambda model: ((term, model.edited(without=term)) for term in model.terms[:MOST_PARTS]),
    }
    for kind, edits in searches.items():
        if found := _culprit(task, models, edits):
            model, part = found
            hint = f"The {kind} {model.printed(part)} does not belong, as it reads on {model.run.instance}."
            return f"extra_{kind}", f"{hint} Without it the model is right."
    return None


def _culprit(task: Task, models: list[Dissection], edits: _Edits) -> tuple[Dissection, Node | Constraint] | None:
    """The first part whose edit mends a wrong value, if every instance has an edit that leaves it right."""
    found = None
    for model in sorted(models, key=lambda model: _is_right(task, model, model.run.value)):
        part = next((part for part, problem in edits(model) if _is_right(task, model, solved(problem)[0])), None)
        if part is None:
            return None
        found = found or (model, part)
    return found


def _is_right(task: Task, model: Dissection, value: float) -> bool:
    instance = model.run.instance
    optimum = task.sign * answer(task, instance)[0]
    return any(agree([value], [instance.unit(scaling) * optimum]) for scaling in task.scalings)
