"""The elastic net with many more active columns than rows, in its n × n form.

Given the change u in the gradient, each coefficient's step is a soft threshold. So the unknown can be θ, the weighted
change in the n predictions. Its equation is piecewise linear, and Newton's method solves it in a few steps.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Flags, Floats
from riata.kernels import newton
from riata.kernels.newton import GRADIENT, LAMBDA, POINT, TRIAL, Run
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UPPER
from riata.solve.methods import History, Solved
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Subproblem

# Columns without a ridge part are tied this lightly to their current values, which the outer steps then undo.
_LEAST_RIDGE = 1e-8
_MOST_STEPS = 60


class RowSpace(FreshCurvature):
    def __init__(self, sub: Subproblem) -> None:
        design = sub.sample.design
        self._kernel = np.zeros((design.n_rows, design.n_rows))
        self._included = np.zeros(design.n_columns)  # the weight with which each column is in the kernel

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._sub = sub
        return super().solve(sub, lambdas, history)

    def evaluate(self, point: Floats) -> float:
        self._found = self._sub.sample.loss.at(self._sub.columns.times(point[None]))
        return float(self._found.losses[0])

    def propose(self, run: Run, row: int) -> None:
        sub, lam, point = self._sub, run.ledger[row, LAMBDA], run.vectors[POINT, row]
        gradient = run.vectors[GRADIENT, row] = sub.columns.transposed_times(self._found.slopes)[0]
        if sub.sample.family.is_least_squares:
            run = run._replace(rules=run.rules._replace(violation=0.0))
        newton.conclude(run, row, np.inf)
        if run.ledger[row, newton.STATUS] >= newton.CONVERGED:
            return
        target, theta = self._minimise(lam, point, gradient)
        run.vectors[TRIAL, row] = target
        penalty = sub.problem.penalty.change(sub.terms, lam, point, target)
        newton.conclude(run, row, -(gradient @ (target - point) + theta @ theta / 2 + penalty))

    def _minimise(self, lam: float, point: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        columns, root = self._sub.columns, np.sqrt(self._found.curvatures)
        lasso, ridge, lower, upper = np.ascontiguousarray(self._sub.terms.T[[LASSO, RIDGE, LOWER, UPPER]])
        reach = 1 / np.maximum(ridge, _LEAST_RIDGE * (root @ root) / lam)
        smooth = gradient + lam * ridge * point
        if_positive, if_negative, rate = smooth + lam * lasso, smooth - lam * lasso, reach / lam
        least, most = lower - point, upper - point

        def step(change: Floats) -> Floats:
            free = np.minimum(np.maximum(-point, -(if_positive + change) * rate), -(if_negative + change) * rate)
            return np.minimum(np.maximum(free, least), most)

        def pattern(moves: Floats) -> Floats:
            """The linear piece that each step is on: ±1 if it is free, 0 at the kink, and ±2 at a bound."""
            return np.where(
                moves <= least, -2, np.where(moves >= most, 2, np.where(lasso > 0, np.sign(moves + point), 1))
            )

        theta, change = np.zeros(len(root)), np.zeros(len(point))
        moves = step(change)
        for _ in range(_MOST_STEPS):
            self._sub.sample.workers.checkpoint()
            signs = pattern(moves)
            mismatch = root * columns.times(moves[None])[0] - theta
            direction = self._solve(lam, root, reach * (np.abs(signs) == 1), mismatch)
            turn = columns.transposed_times((root * direction)[None])[0]
            # The dual is convex along the direction, so its slope is searched for a zero.
            start, length, low, high = -(direction @ mismatch), 1.0, 0.0, 1.0
            for _ in range(60):
                moves = step(change + length * turn)
                slope = direction @ (theta + length * direction) - turn @ moves
                if abs(slope) <= -0.1 * start or (length == 1 and (slope < 0 or (pattern(moves) == signs).all())):
                    break
                low, high = (length, high) if slope < 0 else (low, length)
                length = (low + high) / 2
            theta += length * direction
            change += length * turn
            if length == 1 and (pattern(moves) == signs).all():
                break
        return np.where(moves == least, lower, np.where(moves == most, upper, point + moves)), theta

    def _solve(self, lam: float, root: Floats, weights: Floats, right: Floats) -> Floats:
        """Solves (I + √h·Z·diag(weights)·Zᵀ·√h / λ) x = right, adding to the kernel only the columns that changed."""
        wanted = np.zeros_like(self._included)
        wanted[self._sub.index] = weights[1:]
        changed: Flags = wanted != self._included
        if changed.any():
            self._kernel += self._sub.sample.row_gram(changed.nonzero()[0], (wanted - self._included)[changed])
            self._included = wanted
        matrix = self._kernel + weights[0]
        matrix *= root / lam
        matrix *= root[:, None]
        matrix.flat[:: len(root) + 1] += 1
        _, solution, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
        return np.zeros_like(right) if failed else solution
