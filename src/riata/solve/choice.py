"""Picks the method for each working set, so that the user never has to."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats
from riata.solve.descent import Descent
from riata.solve.exact import Factor, LeastSquares
from riata.solve.methods import History, Method, Solved
from riata.solve.newton import FreshCurvature, HeldHessian
from riata.solve.problem import Problem, Subproblem
from riata.solve.row_space import RowSpace
from riata.solve.sweeping import BlockSquares, Sweeping, WhitenedSweeping, on_gram

LARGEST_GRAM = 6000
"""The widest sparse working set that the active-set method takes on."""
_SMALL_SIDE = 500
_SMALL_GRAM = 250
_ACTIVE_PER_ROW = 1.25  # from which the n × n form is quicker
_LARGEST_SWEPT_GRAM = 2500
_ROWS_TO_GRAM = 2
_MOST_WHITENED_ROWS = 1200
_SWEEPS_PER_LAMBDA = 100


class Chooser:
    def __init__(self, problem: Problem, prefer_exact: bool = False) -> None:
        self._problem = problem
        self._method: Method | None = None
        self._exact_up_to = LARGEST_GRAM if prefer_exact else 0

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        method = self._method = self._without_gram(sub, lambdas, history) or self._on_gram()
        solved = method.solve(sub, lambdas, history)
        if isinstance(method, Descent | FreshCurvature) and method.gives_way and not solved.converged.all():
            # The exact method's cost grows faster, so sweeps get another chance on a much larger set.
            self._exact_up_to = min(2 * sub.width, LARGEST_GRAM)
            return self.solve(sub, lambdas, history)
        return solved

    def _on_gram(self) -> Method:
        sample, is_blockwise = self._problem.sample, self._problem.penalty.is_blockwise
        if self._method and not isinstance(self._method, Descent | FreshCurvature | RowSpace):
            return self._method
        if sample.family.is_quadratic:
            return BlockSquares() if is_blockwise or sample.family.is_stacked else LeastSquares()
        return HeldHessian([on_gram] * 2 if is_blockwise else [Factor().anew, Factor().anew])

    def _without_gram(self, sub: Subproblem, lambdas: Floats, history: History) -> Method | None:
        sample, penalty, current = sub.sample, sub.problem.penalty, self._method
        design = sample.design
        # With very many rows, a sweep costs more than the factor of a few more columns.
        small_side = _SMALL_SIDE * (2 if design.n_rows > 100 * design.n_columns else 1)
        is_large_sparse = design.is_sparse and min(design.n_rows, design.n_columns) > small_side
        if penalty.is_blockwise or not sample.family.is_by_row:
            return self._sweeping(sub, is_large_sparse)
        if is_large_sparse and sub.width > self._exact_up_to:
            return Descent(gives_way=sub.width <= LARGEST_GRAM)
        if sub.width > max(_SMALL_GRAM, _ACTIVE_PER_ROW * design.n_rows) and lambdas[-1] > 0:
            active = (history.points[-1, 1:] != 0) | penalty.resident[sub.index]
            if np.count_nonzero(active & (penalty.ridge[sub.index] > 0)) > _ACTIVE_PER_ROW * sample.n_used:
                return current if isinstance(current, RowSpace) else RowSpace()
        return None

    def _sweeping(self, sub: Subproblem, is_large_sparse: bool) -> Method | None:
        sample, family, current = sub.sample, sub.sample.family, self._method
        side = sub.width // family.n_outputs if family.is_quadratic else sub.width
        is_whitened = family.joins_rows and not sample.design.is_sparse and sample.design.n_rows <= _MOST_WHITENED_ROWS
        if is_large_sparse:
            most = _SMALL_GRAM
        elif is_whitened:
            most = max(_SMALL_GRAM, (_ROWS_TO_GRAM if sub.problem.penalty.is_blockwise else 3) * sample.design.n_rows)
        elif sub.problem.penalty.is_blockwise and not family.joins_rows:
            most = max(_SMALL_GRAM, _ROWS_TO_GRAM * sample.design.n_rows)
        else:
            most = max(_LARGEST_SWEPT_GRAM, sample.design.n_rows // 2)
        if (
            side <= min(most, LARGEST_GRAM)
            or sample.moments
            or sub.width <= min(self._exact_up_to, _LARGEST_SWEPT_GRAM)
        ):
            return None
        if isinstance(current, Sweeping) and current.sub is sub:
            return current
        return (WhitenedSweeping if is_whitened else Sweeping)(
            sub, _SWEEPS_PER_LAMBDA + sub.width // 4 if sub.width <= _LARGEST_SWEPT_GRAM else None
        )
