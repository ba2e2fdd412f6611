"""Mark a folder of homework notebooks. This runs the students' code, and is no sandbox."""

import csv
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from svm_qp.cli import values
from svm_qp.cli.output import OK, check_output, no_formula, open_output, printable
from svm_qp.text.progress import progress_bar


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 marked, whatever the marks; 2 bad input."
    flag = parser.add_argument
    flag("folder", metavar="FOLDER", type=Path, help="holds the .ipynb files, perhaps in subfolders")
    flag("--output", "-o", metavar="FILE", type=Path, required=True, help="the CSV file to write, in UTF-8")
    flag("--timeout", metavar="SECONDS", type=values.positive, default=60.0, help="for each notebook (default: 60)")


def run(arguments: Namespace) -> int:
    from svm_qp.grading.marking import mark_notebooks

    folder = arguments.folder
    output = arguments.output
    notebooks = _notebooks(folder, output)

    marked = []
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # to clear up as after Ctrl-C
    try:
        with (
            progress_bar(True, len(notebooks), "marking", unit="notebook") as bar,
            closing(mark_notebooks(notebooks, arguments.timeout)) as results,
        ):
            for result in results:
                marked.append(result)
                bar.update()
    finally:
        signal.signal(signal.SIGTERM, handler)

    exercises = [f"exercise_{i}" for i, _ in enumerate(marked[0].scores, 1)]
    with open_output(output) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["file", *exercises, "total", "notes"])
        for result in sorted(marked, key=lambda result: result.path):
            name = result.path.relative_to(folder).as_posix()
            numbers = [f"{score:g}" for score in [*result.scores, sum(result.scores)]]
            notes = " ".join(" | ".join(result.notes).split())
            writer.writerow([no_formula(printable(name)), *numbers, no_formula(printable(notes))])
    mean = sum(sum(result.scores) for result in marked) / len(marked)
    print(f"Wrote {output}. Notebooks: {len(marked)}. Mean total: {mean:.2f} of {len(exercises)}.")
    return OK


def _notebooks(folder: Path, output: Path) -> list[Path]:
    """Any other file may be someone's submission, so it is mentioned."""
    from svm_qp.grading.notebook import files_in

    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Name the folder that holds the notebooks.")
    files = files_in(folder)
    notebooks = [path for path in files if path.suffix.lower() == ".ipynb"]
    if not notebooks:
        raise ValueError(f"There is no .ipynb file in {folder}. If the notebooks are in an archive, unpack it first.")
    check_output(output, *notebooks)
    others = [path for path in files if path not in notebooks and path.resolve() != output.resolve()]
    if others:
        names = ", ".join(printable(str(path.relative_to(folder))) for path in others[:10])
        more = f" and {len(others) - 10} more" if len(others) > 10 else ""
        print(f"Not notebooks, and so not marked: {names}{more}", file=sys.stderr)
    return notebooks
