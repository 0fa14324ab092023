"""Coordinate descent, for sparse working sets with too many columns for a Gram matrix.

A duality gap of 1e-6 would take several times the sweeps that an objective within 1e-6 does, so the distance to the
optimum is estimated from how fast the sweeps' gains shrink. A slowly converging direction can hide behind fast ones.
Conjugate gradients find such directions, so they audit the estimate, and take over where sweeps are slow.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.design.sparse import SparseBlock
from riata.kernels import descent, newton
from riata.kernels.newton import CONVERGED, FAILED, LAMBDA, MOST_STEPS, POINT, PROMISE, STATUS, STEPS, TRIAL, Run
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UPPER
from riata.solve.methods import History, Solved
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Evaluation, Subproblem

MOST_SWEEPS = 20_000
_SWEEPS_PER_ROUND = 8
_LEAST_CURVATURE = 1e-8  # as a share of the mean; the linear predictor is recovered by dividing by it
T = dict(aim=4, lev=20, audit=6, bar=4)


class _Proposal(NamedTuple):
    point: Floats
    eta: Floats
    slopes: Floats  # as the quadratic model foresees them
    finished: bool


class Descent(FreshCurvature):
    def __init__(self) -> None:
        self.sweeps_allowed = MOST_SWEEPS
        self._distrusted = False  # whether an audit has failed, so that every λ is audited

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        block = sub.columns.whole
        assert isinstance(block, SparseBlock)
        self._sub, self._block, self._last_lambda = sub, block, lambdas[-1]
        weighted, (sums, diagonal) = np.empty(block.values.nnz), np.empty((2, len(sub.index)))
        self._curved = descent.Curved(block.compressed, block.factor, weighted, sums, diagonal)
        self._curvatures: Floats | None = None
        while True:
            distrusted = self._distrusted
            self._etas, self._slopes = list(block.times(history.points)), list[Floats]()
            self._proposal: _Proposal | None = _Proposal(history.points[-1], self._etas[-1], self._etas[-1], False)
            points, converged, found = super().solve(sub, lambdas, history)
            if self._distrusted == distrusted or len(lambdas) == 1:
                break
        if found is None:
            return Solved(points, converged)
        slopes = np.array(self._slopes)
        return Solved(points, converged, Evaluation(found.losses, sub.columns.transposed_times(slopes), slopes))

    def begin(self, run: Run, row: int) -> None:
        """The linear predictor is extrapolated too, and corrected for the few coefficients that were cut short."""
        reach, (earlier, last) = newton.extrapolate(run, row), self._etas[-2:]
        eta = self._block.times(run.vectors[newton.TRIAL_GRADIENT, row, None])[0]
        eta += last
        eta += reach * (last - earlier)
        self._proposal = _Proposal(run.vectors[TRIAL, row].copy(), eta, eta, False)

    def end(self) -> None:
        self._etas[:] = self._etas[-1], self._eta
        self._slopes.append(self._found.slopes[0])

    def evaluate(self, point: Floats) -> float:
        if self._proposal is not None and not (point == self._proposal.point).all():
            self._proposal = None
        self._eta = self._block.times(point[None])[0] if self._proposal is None else self._proposal.eta
        self._found = self._sub.sample.loss.at(self._eta[None].copy())
        return float(self._found.losses[0])

    def propose(self, run: Run, row: int) -> None:
        ledger, slopes = run.ledger[row], self._found.slopes[0]
        if self._proposal is not None and ledger[STEPS] > 1:
            # No step can gain more from the model's error than this.
            error = slopes - self._proposal.slopes
            if (error * self._inverses) @ error / 2 <= T["aim"] * run.rules.excess:
                ledger[STATUS] = CONVERGED if self._proposal.finished else FAILED
                return
        if ledger[STEPS] > MOST_STEPS or (ledger[STEPS] > 1 and self._sweeps_left <= 0):
            ledger[STATUS] = FAILED
            return
        if ledger[STEPS] == 1 or not hasattr(self, "_sweeps_left"):
            self._sweeps_left = self.sweeps_allowed
        curvatures = self._weigh()
        point, moved = run.vectors[TRIAL, row], slopes.copy()
        decrease, finished = self._minimise(run, ledger[LAMBDA], point[1:], moved)
        level = -moved.sum() * self._inverse_total
        point[0] += level + ((point - run.vectors[POINT, row])[1:] * self._block.factor) @ self._block.centre
        moved += level * curvatures
        self._proposal = _Proposal(point.copy(), self._eta + (moved - slopes) * self._inverses, moved, finished)
        ledger[PROMISE] = max(decrease, 1e-300)

    def _weigh(self) -> Floats:
        sample = self._sub.sample
        if self._curvatures is None or not sample.loss.family.is_least_squares:
            found = self._found.curvatures
            self._curvatures = np.maximum(found, _LEAST_CURVATURE * found.sum() * sample.loss.weights)
            self._inverse_total = sample.fit_intercept / self._curvatures.sum()
            self._inverses = 1 / np.maximum(self._curvatures, 1e-300)
            descent.weigh(self._curved, self._curvatures, self._inverse_total)
        return self._curvatures

    def _minimise(self, run: Run, lam: float, x: Floats, slopes: Floats) -> tuple[float, bool]:
        """Minimises the quadratic model. Returns the decrease, and whether what is left is within the tolerance."""
        terms, aim, total, rounds = run.terms[1:], T["aim"] * run.rules.excess, 0.0, 0
        while self._sweeps_left > 0:
            previous, settled = 0.0, False
            for _ in range(_SWEEPS_PER_ROUND):
                self._sub.sample.workers.checkpoint()
                decrease, leverage = descent.sweep(self._curved, terms, lam, self._inverse_total, x, slopes)
                rate = min(decrease / previous, 0.999) if previous else 0.9
                total, previous, self._sweeps_left = total + decrease, decrease, self._sweeps_left - 1
                if settled := decrease * rate / (1 - rate) <= aim and leverage <= T["lev"] * run.rules.excess:
                    break
            if settled and not (rounds or self._distrusted or (lam == self._last_lambda and T["audit"])):
                return total, True
            steps = min(T["audit"] << rounds + self._distrusted, 200)
            gained = self._conjugate_gradients(terms, lam, x, slopes, steps)
            total, rounds, self._sweeps_left = total + gained, rounds + 1, self._sweeps_left - steps
            if settled and gained <= T["bar"] * run.rules.excess:
                return total, True
            self._distrusted |= settled
        return total, False

    def _conjugate_gradients(self, terms: Floats, lam: float, x: Floats, slopes: Floats, steps: int) -> float:
        """Improves the coefficients that are off their breakpoints, without crossing any. Returns the decrease."""
        block, curvatures, inverse_total = self._block, self._curvatures, self._inverse_total
        lasso, ridge, lower, upper = terms.T[[LASSO, RIDGE, LOWER, UPPER]]
        lower, upper = np.where((lasso > 0) & (x >= 0), np.maximum(lower, 0), lower), np.where((lasso > 0) & (x <= 0), np.minimum(upper, 0), upper)
        free, ridge = (x > lower) & (x < upper), lam * ridge

        def gradient_of(rows: Floats) -> Floats:
            return free * block.transposed_times((rows - curvatures * (rows.sum() * inverse_total))[None])[0, 1:]

        def slopes_of(move: Floats) -> Floats:
            rows = curvatures * block.raw_times((move * block.factor)[None])[0]
            return rows

        residual = -gradient_of(slopes) - free * (ridge * x + lam * lasso * np.sign(x))
        pull, inverse_diagonal = residual.copy(), 1 / (self._curved.diagonal + ridge)
        move, search, norm = np.zeros(len(x)), np.zeros(len(x)), np.inf
        for _ in range(steps):
            self._sub.sample.workers.checkpoint()
            scaled = residual * inverse_diagonal
            previous, norm = norm, float(residual @ scaled)
            search = scaled + (norm / previous) * search
            bent = gradient_of(slopes_of(search)) + ridge * search
            if not (curvature := search @ bent) > 1e-14 * norm > 0:
                break
            move += (norm / curvature) * search
            residual -= (norm / curvature) * bent
        for _ in range(12):
            target = np.clip(x + move, lower, upper)
            step = target - x
            change = slopes_of(step)
            curvature = (change * self._inverses) @ change - change.sum() ** 2 * inverse_total + (ridge * step) @ step
            if (gained := pull @ step - curvature / 2) > 0:
                x[:] = target
                slopes += change
                return float(gained)
            move /= 3
        return 0.0
