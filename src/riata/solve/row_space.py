"""The elastic net with many more active columns than rows, in its n × n form.

Given the change u in the gradient, each coefficient's step is a soft threshold. So the unknown can be θ, the weighted
change in the n predictions. Its equation is piecewise linear, and Newton's method solves it in a few steps.
"""

from __future__ import annotations

import numpy as np

from riata.arrays import Flags, Floats
from riata.kernels import newton, row_space
from riata.kernels.newton import GRADIENT, LAMBDA, POINT, TRIAL, Run
from riata.kernels.penalty import RIDGE
from riata.kernels.row_space import CHANGE, NEXT_PIECE, PIECE, TARGET, TURN
from riata.solve.methods import History, Solved, alternately
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Subproblem

# Columns without a ridge part are tied this lightly to their current values, which the outer steps then undo.
_LEAST_RIDGE = 1e-8
_MOST_STEPS = 60


class RowSpace:
    def __init__(self) -> None:
        self._runs: dict[int, _Run] = {}

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        def solve(k: int, lambdas: Floats) -> Solved:
            self._runs[k] = self._runs.get(k) or _Run(sub)
            return self._runs[k].solve(sub, lambdas, history)

        _ = sub.columns  # both runs read them
        return alternately(sub, lambdas, solve, side=sub.sample.design.n_rows)


class _Run(FreshCurvature):
    def __init__(self, sub: Subproblem) -> None:
        design = sub.sample.design
        self._kernel, self._work = (
            np.zeros((design.n_rows, design.n_rows)),
            np.empty((design.n_rows, design.n_rows | 8)),
        )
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
        columns, terms, root = self._sub.columns, self._sub.terms, np.sqrt(self._found.curvatures)
        reach = 1 / np.maximum(terms[:, RIDGE], _LEAST_RIDGE * (root @ root) / lam)
        table, theta = np.zeros((row_space.ROWS, len(point))), np.zeros(len(root))
        table[row_space.POINT], table[row_space.GRADIENT], table[row_space.RATE] = point, gradient, reach / lam
        row_space.respond(terms, lam, 0.0, table)
        for _ in range(_MOST_STEPS):
            self._sub.sample.workers.checkpoint()
            table[PIECE] = table[NEXT_PIECE]
            mismatch = root * columns.times((table[TARGET] - point)[None])[0] - theta
            direction = self._solve(lam, root, reach * (np.abs(table[PIECE]) == 1), mismatch)
            table[TURN] = columns.transposed_times((root * direction)[None])[0]
            # The dual is convex along the direction, so its slope is searched for a zero.
            start, length, low, high = -(direction @ mismatch), 1.0, 0.0, 1.0
            for _ in range(60):
                product, is_same = row_space.respond(terms, lam, length, table)
                slope = direction @ (theta + length * direction) - product
                if abs(slope) <= -0.1 * start or (length == 1 and (slope < 0 or is_same)):
                    break
                low, high = (length, high) if slope < 0 else (low, length)
                length = (low + high) / 2
            theta += length * direction
            table[CHANGE] += length * table[TURN]
            if length == 1 and is_same:
                break
        return table[TARGET], theta

    def _solve(self, lam: float, root: Floats, weights: Floats, right: Floats) -> Floats:
        """Solves (I + √h·Z·diag(weights)·Zᵀ·√h / λ) x = right, adding to the kernel only the columns that changed."""
        wanted = np.zeros_like(self._included)
        wanted[self._sub.index] = weights[1:]
        changed: Flags = wanted != self._included
        if changed.any():
            self._kernel += self._sub.sample.row_gram(changed.nonzero()[0], (wanted - self._included)[changed])
            self._included = wanted
        solution, failed = right.copy(), np.zeros(1, np.int32)
        row_space.solve(self._kernel, weights[0], root, lam, self._work, solution, failed)
        return np.zeros_like(right) if failed[0] else solution
