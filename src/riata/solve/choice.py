"""Picks the method for each working set, so that the user never has to."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats
from riata.solve.descent import Descent
from riata.solve.exact import LeastSquares
from riata.solve.methods import History, Method, Solved
from riata.solve.newton import HeldHessian
from riata.solve.problem import Problem, Subproblem
from riata.solve.row_space import RowSpace

LARGEST_GRAM = 6000
"""The widest sparse working set that the active-set method takes on."""
_SMALL_SIDE = 500
_SMALL_GRAM = 250


class Chooser:
    def __init__(self, problem: Problem, prefer_exact: bool = False) -> None:
        self._exact_type = LeastSquares if problem.sample.family.is_least_squares else HeldHessian
        self._method: Method | None = None
        self._exact_up_to = LARGEST_GRAM if prefer_exact else 0

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        method = self._method = self._choose(sub, lambdas, history)
        solved = method.solve(sub, lambdas, history)
        if isinstance(method, Descent) and method.gives_way and not solved.converged.all():
            # The exact method's cost grows faster, so descent gets another chance on a much larger set.
            self._exact_up_to = min(2 * sub.width, LARGEST_GRAM)
            return self.solve(sub, lambdas, history)
        return solved

    def _choose(self, sub: Subproblem, lambdas: Floats, history: History) -> Method:
        sample, penalty, current = sub.sample, sub.problem.penalty, self._method
        design = sample.design
        # With very many rows, a sweep costs more than the factor of a few more columns.
        small_side = _SMALL_SIDE * (2 if design.n_rows > 100 * design.n_columns else 1)
        if design.is_sparse and min(design.n_rows, design.n_columns) > small_side and sub.width > self._exact_up_to:
            return Descent(sub, gives_way=sub.width <= LARGEST_GRAM)
        if sub.width > max(_SMALL_GRAM, 1.5 * design.n_rows) and lambdas[-1] > 0:
            active = (history.points[-1, 1:] != 0) | penalty.resident[sub.index]
            if np.count_nonzero(active & (penalty.ridge[sub.index] > 0)) > 1.5 * sample.n_used:
                return current if isinstance(current, RowSpace) else RowSpace(sub)
        return current if isinstance(current, self._exact_type) else self._exact_type(sample.workers.stop)
