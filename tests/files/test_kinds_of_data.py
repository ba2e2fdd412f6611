"""Many classes, targets, text columns, precomputed kernels and ARFF are read to the right numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder

from svm_qp.files import ReadOptions, Schema, features, read_labelled, read_unlabelled

SHIRTS = "size,colour,price,kind\nS,red,1.5,a\nL,blue,2,b\nS,green,3,c\nL,red,4,a\nS,red,5,b\nL,blue,6,c\n"
ARFF = """% Shirts, by size
@RELATION some shirts
@attribute 'price, net'\tREAL
@attribute\tcount integer % as Weka does, keep any fraction
@attribute "the trim" {none, 'red, 5% off'}
@attribute note string
@attribute class {yes,no}

@data
1.5, 2.5, none, 'a b', yes
% a remark
?,1,none,c,no
-3,4,'red, 5% off',c,no % another
"""
POINTS = np.array([[1.0, 0], [2, 1], [0, 3], [1, 1], [4, 2]])
K = POINTS @ POINTS.T
Y = [1, 2, 3, 1, 2]


def kernel_text(order, serial="{}".format):
    return "".join(f"{Y[i]} 0:{serial(i + 1)} {' '.join(f'{j}:{k}' for j, k in enumerate(K[i], 1))}\n" for i in order)


def kernel_table(order):
    return "".join(f"{','.join(map(str, K[i]))},{Y[i]}\n" for i in order)


@pytest.fixture
def train(tmp_path):
    def train(content, task="classify", **options):
        (tmp_path / "train").write_text(content)
        return read_labelled(tmp_path / "train", ReadOptions(**options), task=task)

    return train


@pytest.fixture
def apply(tmp_path):
    """Read a file by the schema of a training file, after its trip through JSON."""

    def apply(trained, content, **options):
        (tmp_path / "test").write_text(content)
        schema = Schema.from_json(json.loads(json.dumps(trained.schema.to_json())))
        options = ReadOptions(**options)
        return read_unlabelled(
            tmp_path / "test", schema.count, None, options, schema=schema, first_index=trained.first_index
        )

    return apply


def warnings_of(read):
    return " ".join(note for note in read.notes if note.startswith("Warning"))


def test_each_task_reads_its_own_labels(train):
    table = "u,v\n1,7\n2,8\n3,9\n4,7\n"
    assert train(table).data.classes.tolist() == [7, 8, 9]
    assert train(table.replace("9", "9.5"), "regress").data.y.tolist() == [7, 8, 9.5, 7]
    assert train("0.5 1:2\n-1e2 2:3\n", "regress").data.y.tolist() == [0.5, -100]
    unlabelled = train(table, "outliers").data
    assert (unlabelled.X.shape, unlabelled.y) == ((4, 2), None)
    named = train(table.replace("v", "class"), "outliers")
    assert named.data.X.shape == (4, 1) and "Left out column 'class'" in named.notes[0]


def test_one_hot_agrees_with_scikit_learn(train, tmp_path):
    data = train(SHIRTS, one_hot=True).data
    frame = pd.read_csv(tmp_path / "train")
    expected = OneHotEncoder(sparse_output=False).fit_transform(frame[["size", "colour"]])
    np.testing.assert_array_equal(data.X, np.column_stack([expected, frame["price"]]))
    assert data.columns.names == ("size=L", "size=S", "colour=blue", "colour=green", "colour=red", "price")


def test_text_columns_are_found_by_name_and_an_unseen_category_is_zeros(train, apply):
    rows = apply(train(SHIRTS, one_hot=True), "price,colour,size\n2,red,S\n3,pink,L\n")
    assert rows.X.tolist() == [[0, 1, 0, 0, 1, 2], [1, 0, 0, 0, 0, 3]]
    assert "line 3: 'pink'" in warnings_of(rows) and "all zeros" in warnings_of(rows)


def test_a_word_for_missing_can_be_a_category_or_a_class(train, apply):
    content = SHIRTS.replace("green", "None").replace(",c\n", ",None\n")
    with pytest.raises(ValueError, match="--not-missing 'None'"):
        train(content, one_hot=True)
    read = train(content, one_hot=True, not_missing=["None"])
    assert read.data.classes.tolist() == ["None", "a", "b"]
    assert apply(read, "size,colour,price\nS,None,2\n").X.tolist() == [[0, 1, 1, 0, 0, 2]]


def test_too_many_categories_are_refused(train, monkeypatch):
    with pytest.raises(ValueError, match=r"20 categories in 20 rows.*--drop 'who'"):
        train("who,u,kind\n" + "".join(f"p{i},{i},{i % 2}\n" for i in range(20)), one_hot=True)
    monkeypatch.setattr(features, "MAX_DENSE_ENTRIES", 35)
    with pytest.raises(ValueError, match=r"6 rows of 6 features.*--drop 'colour'"):
        train(SHIRTS, one_hot=True)
    monkeypatch.setattr(features, "MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match="'colour' has 3 categories"):
        train(SHIRTS, one_hot=True)


@pytest.mark.parametrize(
    "change",
    [{"width": "3"}, {"names": ["a"]}, {"categories": [[], None, None]}, {"kernel_columns": [3]}, {"other": []}],
)
def test_a_damaged_schema_is_refused(change):
    with pytest.raises(ValueError):
        Schema.from_json({"width": 3} | change)


def test_serial_numbers_say_which_column_is_a_rows_own(train, apply):
    order = [3, 0, 4, 1]
    read = train(kernel_text(order), precomputed=True)
    np.testing.assert_array_equal(read.data.X, K[np.ix_(order, order)])
    np.testing.assert_array_equal(apply(read, kernel_text([2], lambda _: "?")).X, K[np.ix_([2], order)])
    with pytest.raises(ValueError, match=r"end at index 2.*5 rows"):
        apply(read, "1 0:1 1:1 2:1\n")


@pytest.mark.parametrize("written", [kernel_text, kernel_table])
def test_a_row_that_is_left_out_of_a_kernel_takes_its_column_along(train, apply, written):
    kept = [0, 1, 3, 4]
    read = train(written(range(5)), precomputed=True, classes=["1", "2"])
    np.testing.assert_array_equal(read.data.X, K[np.ix_(kept, kept)])
    np.testing.assert_array_equal(apply(read, kernel_table([2]), label="6").X, K[np.ix_([2], kept)])


def test_arff(train):
    read = train(ARFF, one_hot=True, dropna=True)
    assert read.data.X.tolist() == [[1.5, 2.5, 1, 0, 1, 0], [-3, 4, 0, 1, 0, 1]]
    assert read.data.columns.names[:4] == ("price, net", "count", "the trim=none", "the trim=red, 5% off")
    assert (read.data.y.tolist(), read.lines.tolist(), read.layout) == (["yes", "no"], [10, 13], "ARFF")


@pytest.mark.parametrize(
    "row", ["1,2,b,", "1 2 b", "1,\t2\t'b' ,", ",1,,2,b", "1,2,b,{1}", "{0 1,1 2,2 b,}", "{0 1 1 2 2 b}"]
)
def test_arff_rows_as_weka_reads_them(train, row):
    read = train(f"@relation r\n@attribute u real\n@attribute v real\n@attribute w {{a b}}\n@data\n3,4,a\n{row}\n")
    assert (read.data.X.tolist(), read.data.y.tolist()) == ([[3, 4], [1, 2]], ["a", "b"])


@pytest.mark.parametrize(
    "relation, name, more, rows",
    [
        ("r", "@@class@@", "", "a,0,1\nb,1,0"),
        ("'r-weka.filters.unsupervised.attribute.StringToWordVector-R1-W1000'", "mood", "", "a,0,1\nb,1,0"),
        ("r", "mood", "", "{2 1}\n{0 b,1 1}"),
        ("r-weka.filters.unsupervised.attribute.ClassAssigner-Cfirst", "mood", "", "a,0,1\nb,1,0"),
        ("'r: -C 1'", "mood", "", "a,0,1\nb,1,0"),
        ("r", "mood", "@inputs class, zoom\n@outputs mood\n", "a,0,1\nb,1,0"),
    ],
)
@pytest.mark.parametrize("one_hot", [False, True])
def test_the_label_that_an_arff_file_declares(train, relation, name, more, rows, one_hot):
    words = "@attribute class numeric\n@attribute zoom numeric\n"
    content = f"@relation {relation}\n@attribute {name} {{a,b}}\n{words}{more}@data\n{rows}\n"
    read = train(content, one_hot=one_hot)
    assert (read.label, read.data.y.tolist(), read.data.X.tolist()) == (name, ["a", "b"], [[0, 1], [1, 0]])
    assert not read.notes
    assert train(content, one_hot=True, label="zoom").data.y.tolist() == [1, 0]


def test_several_declared_labels_are_refused_until_one_is_left(train):
    content = "@relation 'r: -C -2'\n@attribute u real\n@attribute p {0,1}\n@attribute q {0,1}\n@data\n1,0,1\n2,1,0\n"
    with pytest.raises(ValueError, match="several labels: 'p', 'q'"):
        train(content)
    assert train(content, drop=["q"]).label == "p"


def test_sparse_arff_leaves_out_zeros_and_first_categories(train):
    head = "@relation r\n@attribute u numeric\n@attribute v {1,2,3}\n@attribute class {none,some}\n@data\n"
    read = train(head + "{0 1.5}\n{1 3, 2 some}\n")
    assert (read.data.X.tolist(), read.data.y.tolist()) == ([[1.5, 1], [0, 3]], ["none", "some"])
    assert "'v' is declared nominal" in warnings_of(read)
    assert train(head + "{0 1.5}\n{1 3, 2 some}\n", one_hot=True).data.X.tolist() == [[1.5, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "content, options, message",
    [
        (SHIRTS, {}, "--one-hot.*--drop 'size,colour'"),
        (SHIRTS + "S,,1,a\n", {"one_hot": True}, "Line 8, column 'colour'.*--dropna"),
        (SHIRTS + "S,red,l.5,a\n", {"one_hot": True}, "Line 8, column 'price': 'l.5' is not a number"),
        (SHIRTS, {"task": "regress"}, "Line 2, column 'kind'.*not 'a'"),
        (SHIRTS, {"task": "regress", "classes": ["a", "b"]}, "--classes"),
        (SHIRTS, {"task": "binary"}, "3 classes.*--classes 'a' 'b'.*fit takes more"),
        ("0.5 1:1\n1.5 1:2\n2.25 1:3\n", {}, "measurements.*--formulation regression"),
        ("".join(f"{i % 2},{i / 7},{i / 3}\n" for i in range(20)), {}, "measurements.*--label '1'"),
        ("2 1:1\n1,3 1:2\n", {}, "Line 2 has several labels, '1,3'"),
        ("1, 3 1:2\n2,4 1:1\n", {}, "Line 1 has several labels"),
        (kernel_text(range(5)), {}, "--kernel precomputed"),
        (kernel_table(range(4)), {"precomputed": True}, "4 rows and 5 columns"),
        ("1 1:1 2:0\n2 1:0 2:1\n", {"precomputed": True}, "Line 1 has no serial number"),
        (ARFF, {"one_hot": True}, "Line 12, column 'price, net'.*--dropna"),
        (ARFF + "1,2,none,c,maybe\n", {}, "Line 14 is not valid ARFF .*declares"),
        (ARFF + "1,2,none,c\n", {}, "Line 14 is not valid ARFF .*one value for each"),
        (ARFF + "1,x,none,c,no\n", {}, "Line 14 is not valid ARFF .*no number"),
        (ARFF + "1,2,none,c,no,{5}\n", {}, "Line 14 ends in a weight"),
        (ARFF.replace("string", "relational"), {}, "Line 6 is not valid ARFF .*type"),
        (ARFF.partition("1.5")[0], {}, "no rows after @data"),
    ],
)
def test_refusals(train, content, options, message):
    with pytest.raises(ValueError, match=message):
        train(content, **options)


def lines_of(row, header="", count=40):
    return header + "".join(row(i) + "\n" for i in range(count))


@pytest.mark.parametrize(
    "content, options, doubt, remedy",
    [
        (lines_of(lambda i: f"{i % 2},{i / 7},{i % 3}"), {}, "--label '1'", {"label": "1"}),
        (lines_of(lambda i: f"{i / 7},{i % 2},{i % 3}", "u,y,v\n"), {}, "--label 'y'", {"label": "y"}),
        (lines_of(lambda i: f"{max(i, 28)} 1:{i}"), {}, "--formulation regression", {"task": "regress"}),
        (lines_of(lambda i: f"{i % 3} 1:{i}"), {"task": "regress"}, "If these are classes", {"task": "classify"}),
        (lines_of(lambda i: f"{i / 7},{i % 2}"), {"task": "outliers"}, "--drop '2'", {"drop": ["2"]}),
        (lines_of(lambda i: f"{i / 7},{['no', 'yes', 'Yes'][i % 3]}"), {}, "alike", {"classes": ["no", "yes"]}),
        (lines_of(lambda i: f"{i / 7},{i % 2}", "400,410\n"), {}, "--header", {"header": True}),
        (kernel_table([0, 1, 2, 3, 4]).replace(",3\n", ",1\n"), {}, "--kernel precomputed", {"precomputed": True}),
    ],
)
def test_a_doubtful_reading_is_warned_of_until_it_is_settled(train, content, options, doubt, remedy):
    assert doubt in warnings_of(train(content, **options))
    assert not warnings_of(train(content, **options | remedy))


def test_a_table_of_text_alone_keeps_its_first_row(train):
    body = "red,S,yes\nred,L,no\nblue,S,yes\n"
    assert train(body, one_hot=True).lines.tolist() == [1, 2, 3]
    assert train("colour,size,kind\n" + body, one_hot=True).lines.tolist() == [2, 3, 4]
    with pytest.raises(ValueError, match="--header or --no-header"):
        train("pink,XL,yes\n" + body, one_hot=True)


def test_numbers_with_units_are_not_made_categories_in_silence(train):
    read = train(lines_of(lambda i: f"{i % 4} kg,{i / 7},{i % 2}", "mass,u,class\n"), one_hot=True)
    assert "'mass' looks like numbers with units" in warnings_of(read)


@pytest.mark.parametrize("slip", ["Red", "red.", "ｒｅｄ"])
def test_categories_that_are_spelt_alike_are_pointed_out(train, slip):
    read = train(SHIRTS.replace("green", slip), one_hot=True, label="kind")
    assert "spelt almost alike" in warnings_of(read) and repr(slip) in warnings_of(read)


def test_the_reason_for_the_label_column_is_given(train):
    assert train("u,v\n1,a\n2,b\n").label_reason == "the last column"
    assert train("class,v\na,1\nb,2\n").label_reason == "by its name"
    assert train("u,v\na,1\nb,2\n", label="u").label_reason == "named by --label"


def test_a_file_that_does_not_match_the_training_file_is_warned_of(train, apply):
    read = train(lines_of(lambda i: f"{i / 40},{100 + i},{i % 2}"))
    assert not apply(read, lines_of(lambda i: f"{i / 39},{101 + i}")).notes
    assert "feature 1 and feature 2 are swapped" in warnings_of(apply(read, "120,0.5\n"))
    assert "feature 2 has median 0.4875" in warnings_of(apply(read, lines_of(lambda i: f"{i / 40},{i / 40}")))
    from_zero = train("1 0:1 1:2\n2 0:2 1:1\n")
    assert "run from 1 to 2" in warnings_of(apply(from_zero, "1 1:1 2:2\n"))
