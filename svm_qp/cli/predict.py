"""Predict each row of a data file with a saved model."""

import csv
import io
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from itertools import combinations
from typing import Any, TextIO

from svm_qp.cli import data
from svm_qp.cli.output import OK, check_output, no_formula, open_output, print_json, printable
from svm_qp.cli.scores import scored


def add_arguments(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("model", metavar="MODEL", help="a file that fit or a save method wrote")
    flag("file", metavar="DATA", help="a table or LIBSVM text")
    flag("--output", "-o", metavar="FILE", help="write here, in UTF-8 (default: standard output)")
    style = parser.add_mutually_exclusive_group().add_argument
    style(
        "--csv", action="store_true", help="a table of each row's line, prediction, decision values and probabilities"
    )
    style("--json", action="store_true", help="the same as one JSON object, with the score")
    data.add_data_flags(parser, classes=False)


def run(arguments: Namespace) -> int:
    from svm_qp.saved.model import load

    if arguments.output:
        check_output(arguments.output, arguments.model, arguments.file)
    saved: Any = load(arguments.model)
    read = data.rows_to_predict(arguments, saved._contents.training.reading, saved._contents.columns)
    values = saved._values(read.X, read.unseen)
    predictions = saved._predictions(values).tolist()
    columns = {"line": read.lines, "prediction": predictions, "decision": saved._decisions(values)}
    scores, score_notes = scored(saved, predictions, read.labels, read.decimal)
    notes = [*read.notes, *score_notes]
    if hasattr(saved, "predict_proba"):
        columns["probability"] = saved._probabilities(values)

    with _destination(arguments.output) as stream:
        if arguments.json:
            print_json({"probability": None} | columns | {"classes": saved.labels, **scores, "notes": notes}, stream)
            return OK
        if arguments.csv:
            _write_table(columns, saved, stream)
        else:
            print(*map(printable, predictions), sep="\n", file=stream, flush=True)
    if "probability" in columns and not arguments.csv:
        notes.append("This model has probabilities, which --csv and --json give.")
    for note in notes:
        print(note, file=sys.stderr)
    return OK


def _destination(output: str | None) -> AbstractContextManager[TextIO]:
    """A file or a pipe gets UTF-8, which holds any label, whatever the system's encoding."""
    if output:
        return open_output(output)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    return nullcontext(sys.stdout)


def _write_table(columns: dict[str, Any], saved: Any, stream: TextIO) -> None:
    """With a value for each class or pair, a column's name says which, as in "probability cat"."""
    labels = [] if saved.labels is None else list(map(printable, saved.labels.tolist()))
    header = ["line", "prediction"]
    cells = [columns["line"].tolist(), [no_formula(printable(label)) for label in columns["prediction"]]]
    for name in ("decision", "probability"):
        if (values := columns.get(name)) is None:
            continue
        is_by_pair = name == "decision" and saved._contents.functions.vote == "ovo"
        titles = [f"{first} against {second}" for first, second in combinations(labels, 2)] if is_by_pair else labels
        header += [name] if values.ndim == 1 else [f"{name} {title}" for title in titles]
        cells += [values.tolist()] if values.ndim == 1 else values.T.tolist()
    csv.writer(stream, lineterminator="\n").writerows([header, *zip(*cells, strict=True)])
