"""Recompute a saved model's certificate from its training file, with no solver."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from svm_qp.cli import data, values
from svm_qp.cli.output import NOT_CERTIFIED, OK, bounds, in_flags, print_json

if TYPE_CHECKING:
    from svm_qp.saved.model import SavedModel


def add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", metavar="MODEL", help="a file that fit or a save method wrote")
    flag("file", metavar="DATA", help="the training file; it is read as fit read it, unless a flag says otherwise")
    flag("--tol", type=values.positive, help="the relative gap to certify (default: that of the fit)")
    flag("--json", action="store_true", help="print one JSON object and nothing else")
    data.add_data_flags(parser)


def run(arguments: Namespace) -> int:
    from svm_qp.saved.model import SavedModel
    from svm_qp.storage.format import read

    saved = SavedModel(read(arguments.model))
    certificate = saved.verify(*_training_data(arguments, saved), tol=arguments.tol)
    problem = ", ".join([saved.name, *(f"{key} = {value}" for key, value in saved.parameters.items() if _short(value))])
    verdict = f"NOT VERIFIED. {in_flags(certificate.reason)}"
    if certificate.ok:
        verdict = f"Verified: this is the training data, and the model is optimal on it to within {certificate.tol:g}."
        if hasattr(saved, "predict_proba"):
            verdict += " Its probabilities are estimates, which the proof does not cover."
    if arguments.json:
        print_json({"ok": certificate.ok, "verdict": verdict, "problem": problem, **bounds(certificate)})
    else:
        found = str(certificate).partition("\n")[0].partition(": ")[2]
        print(f"Problem: {problem}\nBounds:  {found}\n\n{verdict}")
    return OK if certificate.ok else NOT_CERTIFIED


def _short(parameter: Any) -> bool:
    from formulations import Linear

    return not hasattr(parameter, "shape") and parameter not in ((), Linear())


def _training_data(arguments: Namespace, saved: "SavedModel") -> tuple[Any, Any]:
    import numpy as np

    training, columns = saved._contents.training, saved._contents.columns
    task = "outliers" if training.y is None else "regress" if saved.labels is None else "classify"
    found = data.training_rows(arguments, training.reading, columns, task).data
    return found.X, data.as_in_model(saved, np.asarray(found.y), ".") if task == "classify" else found.y
