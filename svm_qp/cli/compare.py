"""Solve the primal and the dual on several solvers, and certify that they meet."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from svm_qp.cli import data, model
from svm_qp.cli.output import NOT_CERTIFIED, OK, print_json


def add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("file", metavar="FILE", nargs="?", help="a table or LIBSVM text (default: standardised breast cancer data)")
    flag("--solver", metavar="NAME", action="append", help="repeat it or use commas for several (default: osqp,ecos)")
    flag("--json", action="store_true", help="print one JSON object and nothing else")
    model.add_model_flags(parser)
    model.add_solve_flags(parser)
    data.add_data_flags(parser)


def run(arguments: Namespace) -> int:
    from formulations import NotSeparableError
    from svm_qp.comparison import compare

    solvers = _solvers(arguments.solver)
    read = data.load(arguments)
    arguments.standardize |= arguments.file is None
    problem = model.formulate(arguments, read.data)
    facts = {"data": data.summary(arguments.file, read), "problem": model.summary(problem)}
    if not arguments.json:
        print(*data.describe(facts["data"]), model.describe(facts["problem"]), "", sep="\n", flush=True)

    result: dict[str, Any]
    try:
        with redirect_stdout(sys.stderr):  # a solver may print, as OSQP does when it is interrupted
            table = compare(problem, solvers, **model.solve_arguments(arguments))
    except NotSeparableError as error:
        text = (
            f"NOT SEPARABLE: no hard margin exists, by a checked witness (distance {error.distance:.1e}). "
            "Allow slack with a finite --C, or try another --kernel."
        )
        witness = {"lines": read.lines[error.witness != 0], "weights": error.witness[error.witness != 0]}
        result = {"ok": False, "verdict": text, "rows": [], "notes": [], "witness": witness}
    else:
        text = str(table)
        result = {"ok": table.ok, "verdict": table.verdict, "rows": list(map(asdict, table.rows)), "notes": table.notes}

    if arguments.json:
        print_json(result | facts)
    else:
        print(text)
    return OK if result["ok"] else NOT_CERTIFIED


def _solvers(flags: list[str] | None) -> list[str] | None:
    from svm_qp.solvers import registry

    if flags is None:
        return None
    names = [name.strip().lower() for flag in flags for name in flag.split(",")]
    known = ["auto", *(solver.name for solver in registry.registered())]
    for name in names:
        if name not in known:
            raise ValueError(f"There is no solver {name!r}. --solver takes {', '.join(known)}.")
    return names
