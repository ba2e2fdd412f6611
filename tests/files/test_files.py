"""A file is read to the right numbers, or refused with the place and the remedy."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from formulations.data.checks import MAX_FEATURES
from svm_qp.files import ReadOptions, read_labelled, read_unlabelled, text

BODY = "1.5,2,no\n-3,4.25,yes\n5,6.5,no\n0.1,8,yes\n"
CSV = "u,v,kind\n" + BODY
SVM = "-1 1:1.5 2:2\n+1 1:-3 2:4.25\n-1 1:5 2:6.5\n+1 1:0.1 2:8\n"
X = [[1.5, 2], [-3, 4.25], [5, 6.5], [0.1, 8]]
Y = ["no", "yes", "no", "yes"]
COMMA = CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: read_labelled(save(content), ReadOptions(**options))


def each_line(content, change):
    return "".join(change(line) + "\n" for line in content.splitlines())


def quote_all(content, separator=","):
    return each_line(content, lambda line: ",".join(f'"{cell}"' for cell in line.split(separator)))


SPELLINGS = {
    "plain": lambda s: s,
    "semicolon": lambda s: s.replace(",", ";"),
    "tab": lambda s: s.replace(",", "\t"),
    "pipe": lambda s: s.replace(",", " | "),
    "aligned": lambda s: each_line(s, lambda line: "  " + line.replace(",", "   ") + " "),
    "spaced": lambda s: s.replace(",", ", "),
    "bom": lambda s: "\ufeff" + s,
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "cr": lambda s: s.replace("\n", "\r"),
    "blank rows": lambda s: "\n" + s.replace("no\n", "no\n \n,,\n") + ",,,,\n\n",
    "no last newline": str.rstrip,
    "quoted": quote_all,
    "closing separator": lambda s: s.replace("\n", ",\n"),
    "closing separator in rows": lambda s: s.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
    "closing separator in header": lambda s: s.replace("kind", "kind,"),
    "Excel's separator line": lambda s: "sep=,\n" + s,
    "a separator that only its line names": lambda s: '\ufeff"sep=@"\r\n' + s.replace(",", "@"),
    "decimal commas": lambda s: s.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": lambda s: s.replace(",", "\t").replace(".", ","),
    "decimal commas in quotes": lambda s: quote_all(s.replace(",", ";").replace(".", ","), ";"),
    "exponent and minus": lambda s: s.replace("-3", "−0.3E+1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("content, names", [(CSV, ("u", "v")), (BODY, None)])
def test_spellings_of_one_table(read, spelling, content, names):
    found = read(SPELLINGS[spelling](content))
    assert (found.data.X.tolist(), found.data.y.tolist(), found.data.columns.names) == (X, Y, names)
    assert not found.notes


@pytest.mark.parametrize(
    "content, options, message, remedy",
    [
        ("Survey, 2024\n" + BODY, {}, "Line 1 .*--skip-rows 1", {"skip_rows": 1}),
        ("size,size,what\n" + CSV, {}, "Lines 1 and 2 .*--skip-rows 1", {"skip_rows": 1}),
        ("0,1,2\n" + BODY.replace("no", "0").replace("yes", "1"), {}, "Line 1 .*--header", {"header": True}),
        ("u,2024,kind\n" + BODY, {}, "Line 1 .*--header", {"header": True}),
        ("400,410,kind\n" + BODY, {}, "--header.*Line 1 has the third", {"header": True}),
        (CSV.replace("v,", "é,").encode("cp1252"), {}, "Line 1 .*--encoding", {"encoding": "cp1252"}),
        (CSV.encode("utf-16"), {}, "--encoding utf-16", {"encoding": "utf-16"}),
        (CSV.encode("utf-16-le"), {}, "--encoding utf-16-le", {"encoding": "utf-16-le"}),
        (CSV + "\n1,,no\n", {}, "Line 7, column 'v'.*--dropna", {"dropna": True}),
        ("NA,?,no\n" + BODY, {}, "Line 1, column 1.*--dropna", {"dropna": True}),
        (CSV + "1,2,NA\n", {}, "Line 6, column 'kind'.*--dropna", {"dropna": True}),
        (CSV + "1,2,\n", {"classes": ["no", "yes"]}, "Line 6, column 'kind'.*--dropna", {"dropna": True}),
        (CSV + "1,,maybe\n", {}, "Line 6 has the third, 'maybe'.*--classes", {"classes": ["yes", "no"]}),
        ("t,u,v,kind\n" + each_line(BODY, "red,{}".format), {}, "Line 2, column 't'.*--drop 't'", {"drop": ["t"]}),
        ("u,u,v,kind\n" + each_line(BODY, "7,{}".format), {}, "Columns 1, 2 .*--drop", {"drop": ["1"]}),
        (CSV.replace(",", "@"), {}, "--separator", {"separator": "@"}),
    ],
)
def test_the_flag_that_an_error_names_gives_the_right_numbers(read, content, options, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(content, **options)
    assert read(content, **options, **remedy).data.X.tolist() == X


@pytest.mark.parametrize(
    "content, options, message",
    [
        ("", {}, "empty"),
        (",,\n", {}, "empty"),
        ("u,v,kind\n", {}, "no rows"),
        (CSV, {"skip_rows": 9}, "empty after --skip-rows 9"),
        (bytes(range(256)), {}, "binary"),
        (CSV, {"encoding": "nonsense"}, "no text encoding"),
        (CSV + "1,2,no,4\n", {}, "Line 6 has more cells"),
        (CSV + ",,,,,4\n", {"dropna": True}, "Line 6 has more cells"),
        ("1,2,no,4,5,6\n" + BODY, {}, "Line 1 does not fit"),
        (CSV + "1," * 20 + "\n" + BODY, {}, "Line 6 has more cells"),
        (CSV + "1," * 200 + "\n" + BODY, {}, "Line 6 (cannot be split|has more cells)"),
        (CSV + '1,2,"no\n' + BODY, {}, "Line 6 .*quotation"),
        (CSV + "1,no\n", {"dropna": True}, "Line 6 has fewer cells"),
        ("v,kind\n" + BODY, {}, "Line 1 does not fit"),
        (CSV.replace("-3", '"-3'), {}, "Line 3 .*quotation"),
        (CSV.replace("u,", '"u\nin cm",') + "\n1,oops,no\n", {"dropna": True}, "Line 8, column 'v': 'oops'"),
        (CSV + "1,1_0,no\n", {}, "Line 6, column 'v': '1_0' is not a number"),
        (CSV + "1,1e999,no\n", {}, "Line 6, column 'v'.*infinite"),
        ("u;kind\n1,234;a\n2,500;b\n", {}, "Line 2, column 'u': '1,234' has a comma.*--decimal ','.*thousands"),
        (COMMA + "1.5;1;no\n", {}, "Line 2, column 'u': '1,5' has a comma.*one mark"),
        (CSV + "1,2,no\n" * 1500 + "\n1,no\n", {"dropna": True}, "Line 1507 has fewer cells"),
        (CSV + "1,2,no\n" * 1500 + "1,2,no,4\n", {}, "Line 1506 has more cells"),
        (CSV + "1,2,no\n" * 1500 + '1,2,"no\n' + BODY, {}, "Line 1506 .*quotation"),
        (CSV + "1,2,no\n" * 1500 + "1,2\0,no\n", {}, "Line 1506 has a NUL"),
        (CSV + "1,2,no\n" * 1500 + "1,?,no\n", {}, r"Line 1506, column 'v': the value is missing \('\?'\)"),
        ("u,v,kind\n1,7,a\n2,?,b\n3,?,a\n", {"dropna": True}, r"only the class 'a'.*'v' \(2\).*--drop 'v'"),
        ("u,v,w,kind\n1,,,a\n,,,b\n", {"dropna": True}, "leaves none.*--drop 'v,w'"),
        ("1:1 2:3\n2:4\n", {}, "no labels"),
        (COMMA + "1.234;1;no\n", {"decimal": ","}, "Line 6, column 'u': '1.234' has a point"),
        ("oops,2,no\n" + BODY, {}, "Line 1 could be"),
        ("oops,a\n1,a\n2,b\n", {}, "Line 1 could be"),
        (CSV, {"label": "sort"}, "no column 'sort'.*'u', 'v', 'kind'"),
        (BODY, {"label": "0"}, "from 1 to 3"),
        (CSV, {"drop": ["u,v"]}, "no feature"),
        (CSV, {"classes": ["no", "si"]}, "'si'.*'yes'"),
        (CSV, {"classes": ["no", "no"]}, "two different"),
        (CSV.replace("yes", "no"), {}, "only one class"),
        ("u,kind\n1,a\n,b\n2,a\n", {"dropna": True}, "leaves only the class 'a'"),
        (SVM + "\n# note\n1 2:1 1:1\n" + SVM, {}, "Line 7 is not LIBSVM"),
        (SVM + "cat 1:1\n", {}, "Line 5 is not LIBSVM"),
        (SVM + "1 1:1_0\n", {}, "Line 5 is not LIBSVM"),
        (SVM + "1 1:1 2:\n", {}, "Line 5 is not LIBSVM"),
        (SVM + "1\n1 2:nan\n", {}, "Line 6: feature 2 is missing"),
        (SVM + "nan 1:1\n", {}, "Line 5.*label is missing"),
        (SVM + f"1 {MAX_FEATURES + 1}:1\n", {}, "Line 5: .*limit"),
        (SVM + f"1 {10**30}:1\n", {}, "Line 5 .*limit"),
        (SVM, {"drop": ["1"]}, "--drop is for tables"),
        (CSV, {"format": "libsvm"}, "Line 1 is not LIBSVM"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(ValueError, match=f"data.txt: .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    "labels, classes, expected",
    [
        (["NA", "EU", "NA", "EU"], None, ["NA", "EU", "NA", "EU"]),
        (["None", "Some", "All", "None"], ["None", "All"], ["None", "All", "None"]),
        (["+1", "-1", "1.0", "-1e0"], None, [1, -1, 1, -1]),
        (["9", "10.0", "3", "10"], ["10", "9.0"], [9, 10, 10]),
        (["True", "False", "True", "False"], None, ["True", "False", "True", "False"]),
        (["é", "e\u0301", "e", " e "], None, ["é", "é", "e", "e"]),
    ],
)
@pytest.mark.parametrize("header", ["", "u,kind\n"])
def test_labels(read, header, labels, classes, expected):
    content = header + "".join(f"{i}.5,{label}\n" for i, label in enumerate(labels))
    assert read(content, classes=classes).data.y.tolist() == expected


@pytest.mark.parametrize(
    "title",
    [
        "Survey\n\n",
        "Survey,,\n,,\n",
        "Survey, 2024\n",
        ",Survey,\n",
        "Made by,Jo,\nRows,4,\n",
        "# a, b, c, d\n",
        "A\nB\nC\n" * 3,
    ],
)
@pytest.mark.parametrize("spelling", ["plain", "decimal commas", "Excel's separator line", "crlf"])
def test_a_title_above_the_header_is_left_out_with_a_note(read, title, spelling):
    content = SPELLINGS[spelling](title + CSV)
    found = read(content)
    assert (found.data.X.tolist(), found.data.y.tolist(), found.data.columns.names) == (X, Y, ("u", "v"))
    assert found.lines[-1] == content.count("\n")
    assert len(found.notes) == 1 and "above the table" in found.notes[0]


@pytest.mark.parametrize("title", ["Survey\n", "Survey,,\n", "# of 2024, in cm\n"])
def test_a_title_above_a_table_with_no_header(read, title):
    assert read(title + BODY).data.X.tolist() == X


def test_a_title_above_two_columns(read):
    assert read("Survey,\nu,kind\n1,a\n2,b\n").data.columns.names == ("u",)


def test_a_decimal_comma_that_comes_late(read):
    assert read("u;kind\n" + "1;a\n2;b\n" * 600 + "2,5;b\n").data.X[-2:].tolist() == [[2], [2.5]]


def test_commas_in_the_classes_alone_are_text(read):
    assert read("u;kind\n1;1,1\n2;1,10\n").data.y.tolist() == ["1,1", "1,10"]
    assert read("u;kind\n1.125;1,1\n2.375;1,10\n").data.X.tolist() == [[1.125], [2.375]]


@pytest.mark.parametrize(
    "cells", [("1,036.4", "2,500"), ("1.036,4", "2.500"), ("1 036,4", "2 500"), ("1'036.4", "2500")]
)
@pytest.mark.parametrize("one_hot", [False, True])
def test_digits_in_groups_that_have_one_reading(read, cells, one_hot):
    assert read("u;kind\n{};a\n{};b\n".format(*cells), one_hot=one_hot).data.X.tolist() == [[1036.4], [2500]]


def test_rows_past_the_opening_ones_keep_their_lines_and_values(read):
    rest = '\n,,,,,,\n−1,NULL,no\n"7",true,"yes\n"\n8,9,no,\n'
    found = read(CSV + "1,2,no\n" * 1500 + rest, dropna=True)
    assert found.lines[-3:].tolist() == [1505, 1509, 1511]
    assert (found.data.X[-2:].tolist(), found.data.y[-2:].tolist()) == ([[7, 1], [8, 9]], ["yes", "no"])


def test_rows_that_are_left_out_are_counted(read):
    found = read(CSV + "1,2,maybe\n\n,2,no\n3,4,no\n", classes=["no", "yes"], dropna=True)
    assert found.lines.tolist() == [2, 3, 4, 5, 9]
    assert found.notes == (
        "Left out 1 row of other classes: 'maybe' (1).",
        "Left out 1 row with a missing value: line 8.",
    )


@pytest.mark.parametrize(
    "content, label",
    [("Class,u,v\n0,1,1\n1,2,0\n", "Class"), ("kind,u\na,1.5\nb,2.5\na,3.5\n", "kind"), ("1,0\n0,1\n", "2")],
)
def test_the_default_label(read, content, label):
    assert read(content).label == label


def test_what_pandas_writes_comes_back_bit_for_bit_without_its_index(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 2)) * 1e-7, columns=["Na", "K"]).assign(on=rng.random(30) < 0.5)
    found = read(frame.assign(y=np.arange(30) % 2).to_csv())
    assert np.array_equal(found.data.X, frame.to_numpy(float))
    assert "row names" in found.notes[0]


def test_an_empty_column_is_left_out_with_a_note(read):
    found = read(each_line(BODY, lambda line: line.replace(",", ",,", 1)))
    assert (found.data.X.tolist(), found.notes) == (X, ("Left out empty columns: 2.",))


def test_row_names_from_r(read):
    rows = "".join(f'"{i}" {line}\n' for i, line in enumerate(BODY.replace(",", " ").splitlines(), 1))
    assert read('"u" "v" "kind"\n' + rows).data.X.tolist() == X


@pytest.mark.parametrize("header, name", [("case,u,kind\n", "case"), ("", "1")])
def test_an_id_column_is_pointed_out(read, header, name):
    content = header + "".join(f"{900 + 7 * i},{i % 3},{i % 2}\n" for i in range(12))
    assert f"--drop {name!r}" in read(content).notes[0]
    assert not read(content, drop=[name]).notes


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_writes_it(tmp_path, zero_based):
    rows = [[0, 0, 0], [1.5, 0, 0], [0, 0, 2]]
    dump_svmlight_file(rows, [1, 10, 1], str(tmp_path / "a"), zero_based=zero_based, comment="a, b", query_id=[1, 1, 2])
    found = read_labelled(tmp_path / "a")
    assert (found.data.X.toarray().tolist(), found.data.y.tolist()) == (rows, [1, 10, 1])
    assert found.first_index == (not zero_based)


@pytest.mark.parametrize("spelling", ["bom", "cr", "crlf", "no last newline"])
def test_spellings_of_libsvm(read, spelling):
    assert read(SPELLINGS[spelling](SVM)).data.X.toarray().tolist() == X


@pytest.mark.parametrize("suffix, module", [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed(save, suffix, module):
    packed = module.compress(CSV.encode())
    assert read_labelled(save(packed, f"a.{suffix}")).data.X.tolist() == X
    for damaged in (packed[:-9], CSV):
        with pytest.raises(ValueError, match="cannot be unpacked"):
            read_labelled(save(damaged, f"a.{suffix}"))


def test_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/a.svm", SVM)
        archive.writestr("__MACOSX/._a.svm", "\0")
    assert read_labelled(path).data.X.toarray().tolist() == X
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CSV)
    with pytest.raises(ValueError, match="one file"):
        read_labelled(path)


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        read(CSV)


def test_unlabelled_rows_are_matched_by_name(save):
    assert read_unlabelled(save(CSV), 2, ["v", "u"]).X.tolist() == [row[::-1] for row in X]
    assert read_unlabelled(save("u,v\n1,2\n"), 2, ["u", "v"]).X.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"lacks .*'w'"):
        read_unlabelled(save(CSV), 2, ["u", "w"])


def test_unlabelled_rows_without_a_header_are_taken_in_order(save):
    assert read_unlabelled(save(BODY), 2, ["u", "v"], ReadOptions(label="3")).X.tolist() == X
    assert read_unlabelled(save("1\n2\n"), 1).X.tolist() == [[1], [2]]
    with pytest.raises(ValueError, match=r"3 columns.*2 features"):
        read_unlabelled(save(BODY), 2)


def test_libsvm_rows_to_predict_need_no_labels(save):
    found = read_unlabelled(save("1:0.5 2:1\n2:3\n"), 2)
    assert (found.X.toarray().tolist(), found.labels, found.notes) == ([[0.5, 1], [0, 3]], None, ())
    found = read_unlabelled(save("1:5\n\n1:6\n"), 1)
    assert found.X.toarray().tolist() == [[5], [6]] and "line 2 has no features" in found.notes[0]


def test_unlabelled_libsvm_may_be_narrower_or_wider(save):
    assert read_unlabelled(save("0 2:5\n"), 3).X.toarray().tolist() == [[0, 5, 0]]
    assert read_unlabelled(save("0 2:5\n"), 3, first_index=0).X.toarray().tolist() == [[0, 0, 5]]
    wider = read_unlabelled(save("0 1:1\n0 2:3 5:7\n"), 3)
    assert (wider.X.toarray().tolist(), wider.unseen.toarray().tolist()) == ([[1, 0, 0], [0, 3, 0]], [[0, 0], [0, 7]])
    assert "no feature 5, found here in 1 row, first on line 2" in wider.notes[0]
    with pytest.raises(ValueError, match=r"Line 2: feature 0 is not one of the model's.*from 1"):
        read_unlabelled(save("0 1:1\n0 0:5\n"), 3)
