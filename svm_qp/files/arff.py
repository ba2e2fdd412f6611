"""Weka's ARFF files, dense or sparse, read by liac-arff into a table."""

import re
from collections.abc import Iterator

import arff
import numpy as np

from formulations.numerics.arrays import Array
from svm_qp.files.cells import map_cells, quoted, tidy
from svm_qp.files.columns import LABEL_NAMES
from svm_qp.files.table import Table
from svm_qp.files.text import ReadOptions, Text

MAX_CELLS = 2**25

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_VALUE = re.compile(rf"{_QUOTED}|[{{}}]|[^\s,{{}}]+")  # to Weka, commas and spaces alike only part the values
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)

_CAUSES = {
    "BadAttributeName": "an earlier attribute has this name",
    "BadAttributeType": "the type is not numeric, integer, real, string, date or a list in braces",
    "BadDataFormat": "it does not have one value for each attribute",
    "BadNominalValue": "a value is not among those that its attribute declares",
    "BadNumericalValue": "a numeric attribute has a value that is no number",
}
_LAYOUT = "expected @relation, @attribute lines, @data, then rows with commas between values and quotes around spaces"


def is_arff(text: Text) -> bool:
    """Whether a declaration follows the opening comments."""
    first = next((line for _, line in text.lines() if not line.lstrip().startswith("%")), "")
    return bool(re.match(r"\s*@(relation|attribute)\s", first, re.IGNORECASE))


def read_arff(text: Text, options: ReadOptions) -> Table:
    """Read numeric attributes as floats, and the others as text in which a missing value is an empty cell."""
    options.refuse(("header", "separator", "decimal"), "ARFF")
    number, line, width = 0, "", 0
    declarations = []

    def respelt() -> Iterator[str]:
        nonlocal number, line
        for number, line in text.lines():  # noqa: B007
            kept = _BEFORE_COMMENT.findall(line)[0].strip() if "%" in line else line.strip()
            if not width:
                declarations.append(kept)
            yield _plain_row(kept, width) if width else _plain_declaration(kept)

    rows, lines = [], []
    try:
        content = arff.load(respelt(), return_type=arff.DENSE_GEN)
        width = len(content["attributes"])
        for row in content["data"]:
            rows.append(row)
            lines.append(number)
            if len(rows) * width > MAX_CELLS:
                break
    except (arff.ArffException, ValueError, IndexError) as error:
        if width and re.search(r"[^\s{]\s*\{[\s\d.]+\}\s*$", line):
            raise ValueError(
                f"Line {number} ends in a weight in braces, which is not read. Remove the weights."
            ) from None
        cause = _CAUSES.get(type(error).__name__, _LAYOUT)
        raise ValueError(f"Line {number} is not valid ARFF ({cause}): {quoted(line)}.") from None
    if not rows:
        raise ValueError("This ARFF file has no rows after @data.")
    if len(rows) * width > MAX_CELLS:
        raise ValueError(f"ARFF is read as a dense table, of at most {MAX_CELLS:,} cells. Convert it to LIBSVM text.")
    names = [tidy(name) for name, _ in content["attributes"]]
    kinds = [kind for _, kind in content["attributes"]]
    nominal = {j: [tidy(name or "") for name in kind] for j, kind in enumerate(kinds) if isinstance(kind, list)}
    columns = [
        column.astype(float) if kind == "NUMERIC" else map_cells(tidy, column)
        for kind, column in zip(kinds, np.array(rows, object).T, strict=True)
    ]

    def read_text(j: int) -> Array:
        return np.array(["" if row[j] is None else repr(row[j]).removesuffix(".0") for row in rows], object)

    is_sparse = text.from_line(lines[0]).readline().lstrip().startswith("{")
    labels = _declared_labels("\n".join(declarations), names, list(nominal), is_sparse)
    return Table(columns, np.array(lines), names, "ARFF", ".", read_text, nominal=nominal, declared_labels=labels)


def _declared_labels(header: str, names: list[str], nominal: list[int], is_sparse: bool) -> list[int]:
    """The attributes that the header gives as labels, in the conventions of KEEL, MEKA and Weka's filters."""
    relation = "".join(re.findall(r"(?im)^@relation\s.*", header))
    if outputs := re.search(r"(?im)^@outputs?\s(.*)", header):
        return [
            names.index(name) for value in _VALUE.findall(outputs[1]) if (name := tidy(value.strip("'\""))) in names
        ]
    if count := re.search(r":\s*-C\s+(-?[1-9]\d*)\b", relation):
        return list(range(len(names))[: int(count[1])] if int(count[1]) > 0 else range(len(names))[int(count[1]) :])
    if assigned := re.search(r"ClassAssigner-C\s?(first|last|\d+)['\"]?$", relation):  # a later filter may reorder
        position = int({"first": 1, "last": len(names)}.get(assigned[1], assigned[1]))
        return [position - 1] if 1 <= position <= len(names) else []
    are_word_vectors = "StringToWordVector" in relation or (is_sparse and names[-1].casefold() not in LABEL_NAMES)
    return nominal if are_word_vectors and nominal == [0] else []  # the class comes first, and the words follow


def _plain_declaration(line: str) -> str:
    """Respell a line of the header for liac-arff, which has no dates, and would cut the fraction off an integer."""
    if line.lower().startswith("@relation"):
        return "@relation data"
    if not (attribute := _ATTRIBUTE.fullmatch(line)):
        return line
    name, kind = attribute.groups()
    if kind.startswith("{") and kind.endswith("}"):
        kind = "{" + ",".join(_VALUE.findall(kind[1:-1])) + "}"
    kind = re.sub(r"(?i)^(integer|real|numeric)\s*([\[(].*[\])])?$", "numeric", kind)
    return f"@attribute {name} {re.sub(r'(?i)^date.*', 'string', kind)}"


def _plain_row(line: str, width: int) -> str:
    """Respell a row with one comma between values, and without a weight of 1."""
    values = _VALUE.findall(line)
    if values[-3:] in (["{", "1", "}"], ["{", "1.0", "}"]):
        del values[-3:]
    if values[:1] == ["{"] and values[-1] == "}" and values.count("{") == 1 and len(values) % 2 == 0:
        return "{" + ",".join(map(" ".join, zip(values[1:-1:2], values[2:-1:2], strict=True))) + "}"
    return ",".join(values) if len(values) == width else line
