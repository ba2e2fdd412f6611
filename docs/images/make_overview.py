"""Draw the README's picture: python docs/images/make_overview.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import svm_qp
from formulations import Dataset, SoftMargin
from svm_qp import plot

y = np.resize([1, -1], 36)
X = np.random.default_rng(4).uniform(-1, 1, (36, 2)) * [1.7, 1.6] + y[:, None] * [1.5, 0.7]
problem = SoftMargin(Dataset(X, y), C=0.3)
primal, dual = svm_qp.solve(problem), svm_qp.solve(problem.dual())
report = svm_qp.check_duality(primal, dual)
assert report.ok

plt.rcParams["font.size"] = 12
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.9), dpi=100, layout="constrained")
plot.boundary(primal, left).set_title(f"The primal trades margin against slack\nminimum {report.primal:.9f}")
plot.hulls(dual, middle).set_title(f"The dual finds the hulls' nearest points\nmaximum {report.dual:.9f}")
plot.convergence(problem.dual(), right).set_title("Each bounds the optimum,\nso closing the gap proves it")
right.set_box_aspect(3 / 4)
figure.canvas.draw()
picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(Path(__file__).with_name("overview.png"), optimize=True)
