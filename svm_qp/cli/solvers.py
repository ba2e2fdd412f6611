"""List the solvers, with their versions and how to get any that is missing."""

from argparse import ArgumentParser, Namespace

from svm_qp.cli.output import OK, print_json
from svm_qp.text.tables import Table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON list and nothing else")


def run(arguments: Namespace) -> int:
    from svm_qp.solvers import registry

    solvers = registry.registered()
    if arguments.json:
        print_json(
            [
                {
                    "name": s.name,
                    "version": s.version(),
                    "description": s.description,
                    "install": s.install,
                    "missing": None if s.version() else f"{s.name} {s.absence}",
                }
                for s in solvers
            ]
        )
        return OK
    rows = [(solver.name, solver.version() or "missing", solver.description) for solver in solvers]
    print(Table(rows, header=("solver", "version", "method")).text())
    if others := registry.unregistered():
        print(f"\ncvxpy also has {', '.join(others)}, which run by name too.")
    for solver in solvers:
        if solver.version() is None:
            print(f"\n{solver.name} {solver.absence}.\nTo get {solver.name}: {solver.install}")
    return OK
