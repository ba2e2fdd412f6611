"""Solve a problem on a data file, certify the answer, and save the model."""

import sys
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from svm_qp.cli import data, model, search
from svm_qp.cli.output import NOT_CERTIFIED, OK, bounds, check_output, in_flags, print_json

if TYPE_CHECKING:
    from formulations import Dataset
    from svm_qp.duality.certificate import Certificate, Certificates


def add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("file", metavar="DATA", help="a table or LIBSVM text")
    flag("--output", "-o", metavar="MODEL", required=True, help="the JSON file to write")
    flag("--probability", action="store_true", help="also fit the classes' probabilities, on held-out folds")
    flag("--solver", metavar="NAME", default="auto", help="default: auto")
    flag("--json", action="store_true", help="print one JSON object and nothing else")
    model.add_model_flags(parser)
    search.add_search_flags(parser)
    model.add_solve_flags(parser)
    data.add_data_flags(parser)


def run(arguments: Namespace) -> int:
    from formulations import NotSeparableError
    from svm_qp.storage.envelope import destination

    def say(*lines: str) -> None:
        if not arguments.json:
            print(*lines, sep="\n", flush=True)

    arguments.solver = model.solver_name(arguments.solver)
    settings = model.settings(arguments)
    scoring = search.scoring_of(arguments, settings)
    check_output(arguments.output, arguments.file)
    destination(Path(arguments.output))
    read = data.load(arguments, model.task(arguments))
    training = model.scaled(arguments, read.data)
    facts: dict[str, Any] = {"data": data.summary(arguments.file, read), "search": None}
    say(*data.describe(facts["data"]))

    setting = settings[0]
    if scoring is not None:
        with redirect_stdout(sys.stderr):
            facts["search"] = search.search(arguments, read.data, settings, scoring)
        say(*search.describe(facts["search"]))
        setting = facts["search"]["best"]
    facts["problem"] = model.summary_of(arguments, training, setting)
    say(model.describe(facts["problem"]), "")

    # One-class goes to its estimator too, which takes the rows on the boundary as inside whatever the rounding.
    is_one_problem = model.task(arguments) == "regress" or len(facts["data"]["classes"] or ()) == 2
    fit = _fit_alone if is_one_problem and not arguments.probability else _fit_estimator
    try:
        with redirect_stdout(sys.stderr):
            result = fit(arguments, training, setting, data.remembered(data.read_options(arguments), read))
    except NotSeparableError as error:
        result = model.not_separable(error, read.lines[vars(error).get("rows", slice(None))]) | {"model": None}
        result["verdict"] = " ".join([result["verdict"], *getattr(error, "__notes__", ())])
        say(f"{result['verdict']} No model was saved.")
    else:
        kept = f"{result['support']} support vectors{' and probabilities' if arguments.probability else ''}"
        say(result["verdict"], f"Saved {arguments.output}: {kept}, by {result['solver']}.")
    if arguments.json:
        print_json(result | facts | {"probability": arguments.probability})
    return OK if result["ok"] else NOT_CERTIFIED


def _fit_alone(arguments: Namespace, training: "Dataset", setting: model.Setting, reading: Any) -> dict[str, Any]:
    """This needs no scikit-learn."""
    from svm_qp.core.solving import attempt
    from svm_qp.storage.format import write

    problem = model.formulate(arguments, training, setting)
    tried = attempt(problem, arguments.solver, progress=sys.stderr.isatty(), **model.solve_arguments(arguments))
    solution = tried.solution
    write(solution._contents(), arguments.output, reading)
    result = _result(arguments, solution.certificate, tried.complaint)
    return result | {"solver": solution.stats.solver, "support": len(solution.support)}


def _fit_estimator(arguments: Namespace, training: "Dataset", setting: model.Setting, reading: Any) -> dict[str, Any]:
    from svm_qp import NotCertifiedWarning
    from svm_qp.cli.estimators import fitted
    from svm_qp.storage.format import write

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NotCertifiedWarning)
        estimator = fitted(arguments, training, setting, probability=arguments.probability)
    complaints = [str(each.message) for each in caught if each.category is NotCertifiedWarning]
    for message in dict.fromkeys(str(each.message) for each in caught if each.category is not NotCertifiedWarning):
        warnings.warn(message, stacklevel=1)

    write(replace(estimator._contents(), columns=training.columns), arguments.output, reading)
    result = _result(arguments, estimator.certificate_, complaints[0] if complaints else "")
    return result | {"solver": ", ".join(dict.fromkeys(estimator.solved_by_)), "support": len(estimator.support_)}


def _result(arguments: Namespace, certificate: "Certificate | Certificates", complaint: str) -> dict[str, Any]:
    verdict = in_flags("\n".join([str(certificate).partition("\n")[0], complaint]).strip())
    return {"ok": certificate.ok, "verdict": verdict, "model": arguments.output, **bounds(certificate)}
