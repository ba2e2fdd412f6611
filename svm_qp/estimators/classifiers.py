"""The two classifiers."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from formulations import Dataset, NuMargin, SoftMargin
from formulations.data.checks import share, switch
from formulations.nu_margin import SUM_ROUNDING, largest_nu
from formulations.numerics.arrays import Array
from svm_qp.estimators.one_versus_one import OneVersusOne
from svm_qp.estimators.tasks import Fits


@dataclass(kw_only=True, eq=False, repr=False)
class SVC(OneVersusOne):
    """The soft-margin classifier: `sklearn.svm.SVC`, solved as `formulations.SoftMargin` and certified.

    `tol` is the relative duality gap, and `certificate_` holds a proof for each pair of classes. `C=inf` is the
    hard margin. docs/scikit-learn.md has the rest.
    """

    C: float = 1.0

    def _primal(self, totals: Array) -> Callable[[Dataset], Any]:
        return partial(SoftMargin, C=self.C, intercept=self.fit_intercept)

    def _stated(self) -> tuple[str, dict[str, Any]]:
        return "SoftMargin", {"C": float(self.C), "intercept": bool(self.fit_intercept)}


@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(OneVersusOne):
    """The nu classifier: `sklearn.svm.NuSVC`, solved as `formulations.NuMargin` and certified.

    `tol` is the relative duality gap, and `certificate_` holds a proof for each pair of classes. Class weights
    multiply the sample weights. docs/scikit-learn.md has the rest.
    """

    nu: float = 0.5

    def _primal(self, totals: Array) -> Callable[[Dataset], Any]:
        nu = share("nu", self.nu)
        if not switch("fit_intercept", self.fit_intercept):
            return partial(NuMargin, nu=nu, intercept=False)
        plain, weighted = (largest_nu(*self._of_pairs(each)) for each in (totals, totals * self.class_weight_))
        largest = float(weighted.min())
        beyond = 0.0 if self._is_fold else nu / (1 + SUM_ROUNDING)  # a fold's classes are in other proportions
        if beyond > max(plain.max(), weighted.max()):
            raise ValueError(
                f"nu = {nu!r} is infeasible: each of two classes must supply nu / 2 of their total weight. "
                f"The largest feasible nu is {largest!r}."
            )
        if beyond > largest:
            warnings.warn(
                f"nu = {nu!r} is infeasible for {np.sum(beyond > weighted)} of {len(weighted)} pairs of classes, as "
                f"they are weighted, and each of those is solved at its own largest nu. To avoid that, lower nu to "
                f"{largest!r}, the largest feasible for all.",
                stacklevel=3,
            )
        return partial(_at_a_feasible_nu, nu=nu)

    def _stated(self) -> tuple[str, dict[str, Any]]:
        return "NuMargin", {"nu": float(self.nu), "intercept": bool(self.fit_intercept)}

    def _adjusted(self, fits: Fits, totals: Array) -> Fits:
        """At its largest nu a pair has many optima: t f + (1 - t) y is one for t in (0, 1] and the heavier class y.

        So class weights that go past that nu still tell: t is the share of nu that they leave feasible.
        """
        if not self.fit_intercept:
            return fits
        first, second = self._of_pairs(totals * self.class_weight_)
        shares = largest_nu(first, second) / np.minimum(self.nu, largest_nu(*self._of_pairs(totals)))
        t = np.minimum(shares, 1.0)
        return fits.rescaled(t, (1 - t) * np.sign(second - first)) if t.min() < 1 else fits

    def _of_pairs(self, totals: Array) -> list[Array]:
        return [totals[side] for side in self._pairs]


def _at_a_feasible_nu(data: Dataset, nu: float) -> NuMargin:
    return NuMargin(data, min(nu, largest_nu(*np.bincount(np.asarray(data.y), data.sample_weight))))
