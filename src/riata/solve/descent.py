"""Coordinate descent, for sparse working sets with too many columns for a Gram matrix.

Small steps do not show that the optimum is near: between two almost equal columns, weight drifts slowly and far. So
sweeps go on until the gap, which allows for such a drift, is within the tolerance. Momentum shortens the drift.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.kernels import descent, newton
from riata.kernels.newton import CONVERGED, FAILED, LAMBDA, MOST_STEPS, POINT, PROMISE, STATUS, STEPS, TRIAL, Run
from riata.kernels.penalty import UNIT
from riata.solve.likelihood import Evaluation
from riata.solve.methods import History, Solved
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Subproblem

_MOST_SWEEPS = 20_000
_LEAST_CURVATURE = 1e-8  # as a share of the mean; the linear predictor is recovered by dividing by it
# The gap and the error of the quadratic model share `tol`. Their square roots add.
_GAP_SHARE, _MODEL_SHARE = 0.5, 0.08
_LARGEST_KKT, _MODEL_KKT = 0.02, 0.1
_PLAIN_SWEEPS = 10
_ENTRIES_WORTH_A_THREAD = 50_000


class _Proposal(NamedTuple):
    point: Floats
    eta: Floats
    slopes: Floats | None = None  # as the quadratic model foresees them, if this is its minimum


class Descent(FreshCurvature):
    def __init__(self, sub: Subproblem, gives_way: bool) -> None:
        """If it `gives_way`, it fails once its sweeps have taken about as long as the active-set method would."""
        self._sub, self._block, self.gives_way = sub, sub.columns.all_rows(), gives_way
        form = self._block.sparse_form()
        assert form is not None
        self._form = form
        sweep_cost = len(form.columns.values) + 10 * sub.width + 2 * sub.columns.n_rows + 20_000
        exact_cost = sub.width**2 * (3 + sub.width / 100) * (1 if sub.sample.family.is_least_squares else 4)
        self._sweeps_per_lambda = int(40 + exact_cost / sweep_cost) if gives_way else _MOST_SWEEPS
        self._curved: descent.Curved | None = None

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        """Sweeps use one thread, so a large fit outside the folds takes alternate λ in two runs side by side."""
        if not sub.problem.is_reported or len(lambdas) < 4 or len(self._form.columns.values) < _ENTRIES_WORTH_A_THREAD:
            return self._solve(sub, lambdas, history)
        runs = sub.sample.workers.map(
            lambda k: Descent(sub, self.gives_way)._solve(sub, lambdas[k::2], history), (0, 1)
        )
        return _interleaved(*runs)

    def _solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._etas, self._slopes = list(self._block.times(history.points)), list[Floats]()
        self._proposal: _Proposal | None = _Proposal(history.points[-1], self._etas[-1])
        self._sweeps_left = self._sweeps_per_lambda * 4
        points, converged, found = super().solve(sub, lambdas, history)
        if found is None:
            return Solved(points, converged)
        slopes = np.array(self._slopes)
        return Solved(points, converged, Evaluation(found.losses, sub.columns.transposed_times(slopes), slopes))

    def begin(self, run: Run, row: int) -> None:
        """The linear predictor is extrapolated too, and corrected for the few coefficients that were cut short."""
        reach, (earlier, last) = newton.extrapolate(run, run.terms, row), self._etas
        eta = self._block.times(run.vectors[newton.TRIAL_GRADIENT, row, None])[0]
        eta += last
        eta += reach * (last - earlier)
        self._proposal = _Proposal(run.vectors[TRIAL, row].copy(), eta)
        self._sweeps_left = max(self._sweeps_left, 0) + self._sweeps_per_lambda

    def end(self) -> None:
        self._etas = [self._etas[-1], self._eta]
        self._slopes.append(self._found.slopes[0])

    def evaluate(self, point: Floats) -> float:
        if self._proposal is not None and not (point == self._proposal.point).all():
            self._proposal = None
        self._eta = self._block.times(point[None])[0] if self._proposal is None else self._proposal.eta
        self._found = self._sub.sample.loss.at(self._eta[None].copy())
        return float(self._found.losses[0])

    def propose(self, run: Run, row: int) -> None:
        ledger, slopes = run.ledger[row], self._found.slopes[0]
        if self._proposal is not None and self._proposal.slopes is not None:
            error = slopes - self._proposal.slopes
            gain_from_a_new_model = (error * self._inverses) @ error / 2  # at most
            if gain_from_a_new_model <= self._negligible_gain(ledger[LAMBDA]):
                ledger[STATUS] = CONVERGED
                return
        if ledger[STEPS] > MOST_STEPS or self._sweeps_left <= 0:
            ledger[STATUS] = FAILED
            return
        curved, point, moved = self._weigh(), run.vectors[TRIAL, row], slopes.copy()
        decrease, finished = self._minimise(curved, ledger[LAMBDA], point[1:], moved)
        level = -moved.sum() * curved.inverse_total
        point[0] += level + ((point - run.vectors[POINT, row])[1:] * self._form.factor) @ self._form.centre
        moved += level * curved.curvatures
        eta = self._eta + (moved - slopes) * self._inverses
        self._proposal = _Proposal(point.copy(), eta, moved if finished else None)
        ledger[PROMISE] = max(decrease, 1e-300)

    def _negligible_gain(self, lam: float) -> float:
        """The model's error also shifts each gradient, by up to the root of twice this, which a small λ feels."""
        problem = self._sub.problem
        unfelt = (_MODEL_KKT * lam / self._sub.terms[:, UNIT].max()) ** 2 / (2 * problem.sample.curvature)
        return min(_MODEL_SHARE * problem.allowance, max(unfelt, 1e-20 * problem.sample.null_loss) if lam else np.inf)

    def _weigh(self) -> descent.Curved:
        sample, form = self._sub.sample, self._form
        if self._curved is None or not sample.family.is_least_squares:
            found = self._found.curvatures
            curvatures = np.maximum(found, _LEAST_CURVATURE * found.sum() * sample.loss.weights)
            self._inverses = 1 / np.maximum(curvatures, 1e-300)
            inverse_total, outputs = float(sample.fit_intercept / curvatures.sum()), np.empty((2, len(form.factor)))
            self._curved = descent.Curved(form.columns, form.factor, curvatures, inverse_total, *outputs)
            descent.weigh(self._curved)
        return self._curved

    def _minimise(self, curved: descent.Curved, lam: float, x: Floats, slopes: Floats) -> tuple[float, bool]:
        """Minimises the quadratic model. Returns the decrease, and whether the sweeps sufficed."""
        problem, terms = self._sub.problem, self._sub.terms[1:]
        noise = float(problem.noise(x)) / 16
        goal = max(_GAP_SHARE * problem.allowance, noise * np.abs(x).sum() / 4)
        largest_violation = max(_LARGEST_KKT * lam, noise * problem.intercept_unit) if lam else np.inf
        total, streak, x_step, slope_step = 0.0, 1 - _PLAIN_SWEEPS, x, slopes
        while self._sweeps_left > 0:
            self._sub.sample.workers.checkpoint()
            self._sweeps_left -= 1
            if streak < 0:
                decrease, gap, worst = descent.sweep(curved, terms, lam, x, slopes)
            else:
                momentum = streak / (streak + 3)
                trial, moved = x + momentum * x_step, slopes + momentum * slope_step
                decrease, gap, worst = descent.sweep(curved, terms, lam, trial, moved)
                x_step, slope_step, both = trial - x, moved - slopes, moved + slopes
                if streak:
                    rise = (slope_step * self._inverses) @ both - slope_step.sum() * both.sum() * curved.inverse_total
                    decrease = -rise / 2 - problem.penalty.change(terms, lam, x, trial)
                if decrease < 0:  # the momentum did harm, so it starts again
                    streak = 0
                    continue
                x[:], slopes[:] = trial, moved
            total, streak = total + decrease, streak + 1
            if gap <= goal and worst <= largest_violation:
                return total, True
        return total, False


def _interleaved(even: Any, odd: Any) -> Any:
    """Merges two results, whose arrays have a row per λ."""
    if even is None or odd is None:
        return None
    if isinstance(even, tuple):
        return type(even)(*map(_interleaved, even, odd))
    return np.insert(even, np.arange(1, len(odd) + 1), odd, axis=0)
