"""Linear models: an augmented Lagrangian on the primal, minimised by semismooth Newton steps.

The method is that of `finish.proximal`, made fast for a cold start on much data. Rows far from their corner
keep their multiplier and are screened out, Newton's matrix is updated rather than rebuilt, and each subproblem
is solved only as well as the progress between subproblems deserves.
"""

import numpy as np

from formulations.arrays import EPS, Array
from formulations.standard_form import Candidate, StandardForm
from svm_qp.solvers.base import Status
from svm_qp.solvers.native.budget import Budget, StopError
from svm_qp.solvers.native.linear.coordinate_descent import coordinate_start
from svm_qp.solvers.native.linear.iterate import Iterate
from svm_qp.solvers.native.linear.newton_systems import NewtonSystem, T
from svm_qp.solvers.native.linear.rows import Rows
T.update(wide=1000,ss=16,co=.1,cw=.15,cb=.5,cn=8,cm=30,mid=0,s0=.9,cap=10.,grow=3.,eta=.1,band=1.5,vb=1.,dr=3.,v=0,acc=.1,cd=8,fast=3,fg=10,slow=10,sg=2,mile=30,ws=100,early=6.)


def solve_linear(form: StandardForm, start: Candidate | None, budget: Budget) -> tuple[Candidate, Status]:
    """Run until the KKT conditions hold to rounding, or no longer come nearer to it."""
    method = _Method(form, start, budget)
    try:
        method.approach()
        method.polish()
    except StopError as stop:
        return method.at.candidate(), stop.status
    return method.at.candidate(), "converged"


class _Method:
    def __init__(self, form: StandardForm, start: Candidate | None, budget: Budget) -> None:
        self.form, self.budget, rows = form, budget, Rows(form)
        self.system = NewtonSystem(rows)
        v, alpha, band = np.zeros(rows.size), np.zeros(len(form)), np.inf
        length, bound = float(form.space.diagonal().mean()) or 1.0, float(np.median(form.u[:: 1 + len(form) // 200]))
        p = form.p[form.sample >= 0][:: 1 + len(form) // 200]
        # The size of a residual: that of the targets, or without any, of the scores that the equalities force.
        self.unit = float(np.ptp(p) / 2 or form.reach or length * np.abs(form.q).sum() ** 0.5 * min(bound, 1) ** 0.5 or 1.0)
        sigma = min(T['s0'] * bound / self.unit, T['cap'] / length)
        if start is not None and start.w is not None:
            v, alpha = np.concatenate([start.w[rows.used], start.b]), start.alpha.copy()
            sigma = max(sigma, min(bound, alpha.max()) / self.unit) * 10
        elif T['cn'] and len(form) > T['cn']*max(T['cm'] * rows.size, 500) and len(form.hard) == len(form.side):
            n=len(form)
            keep=np.random.default_rng(0).random(n) < 1/T['cn']
            keep[form.side]=True
            at=np.flatnonzero(keep); k=n/len(at)
            from formulations.feature_space import FeatureSpace
            sub=StandardForm(FeatureSpace(form.space.X[form.points(at)]),None,form.sign[at],form.p[at],form.u[at]*k,form.d[at]/k,form.c[at],form.q,form.sample[at],form.samples)
            m=_Method(sub,None,budget); m.approach(T['co']); c=m.at.candidate()
            v=np.concatenate([c.w[rows.used], c.b])
            alpha=form.hinge_weight/2
            alpha[form.side]=c.alpha[sub.side]
            sigma=bound/2/T['cw']/self.unit; band=T['cb']*self.unit
            self.at = Iterate(rows, v, alpha, sigma, self.unit, True)
            self.at.screen(band)
            return
        elif rows.sparse and rows.d > T['wide']:
            band = max(coordinate_start(rows, v, alpha, T['cd'], budget.settings), 1e-6 * self.unit)
            sigma *= self.unit / band
        if T['mid'] and band == np.inf and start is None and np.isfinite(bound):
            alpha=form.hinge_weight/2; sigma=bound/self.unit*T['mid']
        self.at = Iterate(rows, v, alpha, sigma, self.unit)
        self.at.screen(band)

    def approach(self, goal=1e-8) -> None:
        """Move the centre and raise sigma, until the multipliers all but stop moving."""
        at, free, history = self.at, self.at.F[:0], [(np.inf, self.at.sigma)]
        violation = checked = np.inf
        for outer in range(80):
            first, at.travel = self.budget.steps, 0.0
            self._predict(free)
            self._minimise(T['acc'])
            before, violation, steps = violation, at.recentre(), self.budget.steps - first
            self.budget.report(at.gap)
            if T['v']: print(outer, f"{at.sigma:.1e} steps {steps} W {len(at.W)} F {len(at.F)} viol {violation:.1e} travel {at.travel:.1e} band {at.band:.1e} at {at.screened_at}")
            if outer >= 5 and violation > before / 2:
                self.budget.doubt(self.form)
            history.append((violation, at.sigma))
            free, near = at.W[at.F], violation <= goal * at.reach()
            if near and goal > 1e-8: return
            band = max(T['band'] * max(at.travel, T['vb'] * violation), 1e-6 * at.reach())
            if near or (band < at.band / 2 and at.wasted() > len(self.form)) or violation < checked / T['mile'] and at.band < np.inf:
                missed, checked = at.screen(band, respond=False), violation
                if T['v']: print('   missed', missed, len(at.W))
                if missed > max(3 * violation, 1e-13 * at.reach()):
                    at.sigma, violation, near = min(at.sigma, max(s for v, s in history if v >= missed)) / T['grow'], missed, False
            if near:
                return
            if violation > 1e-3 * before or outer == 0:
                growth = T['sg'] if steps > T['slow'] else T['grow'] if steps > T['fast'] else T['fg']
                at.sigma = min(at.sigma * growth, max(at.sigma, 1e7 * at.alpha.max(initial=0.0) / at.reach()))
            at.respond()
            free = np.searchsorted(at.W, free)
        raise StopError("stalled")

    def polish(self) -> None:
        """With the free rows known, the same steps are iterative refinement."""
        at, violation = self.at, np.inf
        at.pin()
        for _ in range(8):
            at.refresh()
            self._minimise(1e-4, limit=3)
            before, violation = violation, at.recentre()
            if T['v']: print('polish', violation)
            if violation < 30 * EPS * at.reach() or violation > before / 2:
                break

    def _predict(self, free: Array) -> None:
        """A step with the rows that were free, before a larger sigma throws them out of their boxes."""
        at = self.at
        if len(free):
            self.budget.spend()
            unclipped, gradient = at.centre.copy(), at.gradient()
            unclipped[free] = at.z[free]
            predicted = at.rows.add(at.W, at.alpha - unclipped, gradient.copy())
            at.advance(self._direction(free, predicted, T['acc']), gradient)

    def _direction(self, F: Array, gradient: Array, accuracy: float) -> Array:
        at = self.at
        return self.system.solve(at.W[F], at.rate[F], at.sigma, at.flat(F), gradient, accuracy)

    def _minimise(self, accuracy: float, limit: int = 100) -> None:
        """Newton steps, until what is left to gain is small beside the move of the multipliers."""
        at = self.at
        for _ in range(limit):
            self.budget.spend()
            if T['dr'] * at.drift > at.band:
                at.widen()
            at.level()
            gradient = at.gradient()
            direction = self._direction(at.F, gradient, accuracy)
            crossed = at.advance(direction, gradient)
            moved = at.alpha - at.centre
            if not crossed or -(gradient @ direction) <= T['eta'] * (moved @ moved) / at.sigma:
                break
