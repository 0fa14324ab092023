"""Coordinate descent, for sparse working sets with too many columns for a Gram matrix."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats
from riata.design.sparse import SparseBlock
from riata.kernels import descent, penalty
from riata.kernels.newton import CONVERGED, FAILED, LAMBDA, MOST_STEPS, PROMISE, STATUS, STEPS, TRIAL, Run
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Subproblem

MOST_SWEEPS = 20_000


class Descent(FreshCurvature):
    def __init__(self) -> None:
        self.sweeps_allowed = MOST_SWEEPS
        self.sweeps = 0

    def prepare(self, sub: Subproblem) -> None:
        block = sub.columns.whole
        assert isinstance(block, SparseBlock)
        self._sub, self._block = sub, block
        self._curved = descent.Curved(
            block.compressed, block.factor, np.empty(block.values.nnz), *np.empty((2, len(sub.index)))
        )
        self._curvatures: Floats | None = None
        self._proposal: tuple[Floats, Floats, Floats, float] | None = None

    def evaluate(self, point: Floats) -> float:
        if self._proposal is not None and not np.array_equal(point, self._proposal[0]):
            self._proposal = None
        self._eta = self._block.times(point[None]) if self._proposal is None else self._proposal[1]
        self._found = self._sub.sample.loss.at(self._eta.copy())
        return float(self._found.losses[0])

    def _weigh(self) -> Floats:
        sample = self._sub.sample
        if self._curvatures is None or not sample.loss.family.is_least_squares:
            self._curvatures = self._found.curvatures + 1e-10 * sample.curvature * sample.loss.weights
            self._inverse_total = sample.fit_intercept / self._curvatures.sum()
            self._inverses = np.divide(
                1, self._curvatures, out=np.zeros_like(self._curvatures), where=self._curvatures > 0
            )
            descent.weigh(self._curved, self._curvatures, self._inverse_total)
        return self._curvatures

    def propose(self, run: Run, row: int) -> None:
        ledger, slopes = run.ledger[row], self._found.slopes[0]
        if self._proposal is not None and ledger[STEPS] > 1:
            _, _, modelled, remaining = self._proposal
            error = slopes - modelled
            if (error * self._inverses) @ error / 2 <= run.rules.excess:
                ledger[STATUS] = CONVERGED if remaining else FAILED
                self._proposal = None
                return
        if ledger[STEPS] > MOST_STEPS:
            ledger[STATUS] = FAILED
            return
        curvatures = self._weigh()
        point, moved = run.vectors[TRIAL, row], slopes.copy()
        start = point[1:].copy()
        decrease, done = self._minimise(run, ledger[LAMBDA], point[1:], moved)
        level = -moved.sum() * self._inverse_total
        point[0] += level + ((point[1:] - start) * self._block.factor) @ self._block.centre
        eta = self._eta + ((moved - slopes) * self._inverses + level)
        self._proposal = point.copy(), eta, moved + level * curvatures, done
        ledger[PROMISE] = max(decrease, 1e-300)

    def _minimise(self, run: Run, lam: float, x: Floats, slopes: Floats) -> tuple[float, bool]:
        terms, total, previous = run.terms[1:], 0.0, np.inf
        for sweep in range(self.sweeps_allowed):
            decrease, leverage = descent.sweep(self._curved, terms, lam, self._inverse_total, x, slopes)
            self.sweeps += 1
            total += decrease
            rate = min(decrease / previous, 0.999) if sweep else 0.9
            if decrease * rate / (1 - rate) <= 4 * run.rules.excess and leverage <= 20 * run.rules.excess:
                return total, True
            previous = decrease
        return total, False
