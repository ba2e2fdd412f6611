"""A command on a small file loads only what its job needs."""

import subprocess
import sys

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from svm_qp.files import read_labelled

SCRIPT = """
import sys
from svm_qp.cli import main
data, model = sys.argv[1:]
for kernel in ("linear", "rbf"):
    assert main(["fit", data, "--kernel", kernel, "-o", model]) == 0
    assert main(["predict", model, data]) == 0
    assert main(["verify", model, data]) == 0
print(sorted({"cvxpy", "matplotlib"} & set(sys.modules)))
"""


def write(path, **options):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 6)) * 10.0 ** random.integers(-9, 1, (40, 6)) * (random.random((40, 6)) < 0.4)
    dump_svmlight_file(X, np.arange(40) % 2, str(path), zero_based=False, **options)
    return path


def test_fit_predict_and_verify_load_nothing_heavy(tmp_path):
    arguments = [sys.executable, "-c", SCRIPT, write(tmp_path / "a.svm"), tmp_path / "a.model"]
    assert subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == "[]"


def test_libsvm_text_is_read_as_scikit_learn_reads_it(tmp_path):
    path = write(tmp_path / "a.svm", query_id=np.arange(40), comment="a note")
    path.write_text(path.read_text() + "+1\t+2:.5 03:5. 4:-1E+1 5:0 # end\n")
    X, y = load_svmlight_file(path)
    data = read_labelled(path).data
    np.testing.assert_array_equal(data.X.toarray(), X.toarray())
    np.testing.assert_array_equal(data.y, y)
