"""Finds the λ whose model meets a constraint: a budget for the penalty, or a number of columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from riata.arrays import Floats
from riata.errors import InputError, SeparationError
from riata.inputs import Inputs
from riata.solve import Batch, Problem, Solver, automatic_grid

_DECADES = 10
_ZOOM, _ZOOMS = 24, 6  # which find a column's entry to about 1e-9 of its λ
_TOL = 1e-14  # the penalty's value moves with the root of the objective's excess

Size = Callable[[Batch], Floats]


def tightened(inputs: Inputs) -> Inputs:
    options = inputs.options
    return replace(inputs, options=replace(options, tol=min(options.tol, 1e-10 if inputs.design.is_sparse else _TOL)))


def lambda_for_budget(problem: Problem, budget: float) -> float:
    """The λ at which the penalty's value is `budget`, or 0 if the unpenalised fit stays within it."""
    solver, penalty = Solver(problem), problem.penalty

    def spent(batch: Batch) -> Floats:
        return penalty.value(batch.points[:, 1:], batch.columns)

    def excess(lam: float) -> float:
        return float(spent(next(solver.solve(np.array([lam]))))[0]) - budget

    least = float(penalty.value(penalty.rest))
    if budget < least or (budget == least and solver.lambda_max == np.inf):
        raise InputError(f"budget must be above {least:g}, which is the least that this penalty and the bounds allow")
    if solver.lambda_max == 0 or budget == least:
        return solver.lambda_max or 1.0
    top = automatic_grid(solver, 2)[0]
    while excess(top) > 0 and top < 1e200:  # only ridge has no λ that spends nothing
        top *= 1e3
    grid = top * np.logspace(0, -_DECADES - 7 * penalty.is_ridge, 4 * _DECADES + 1)
    above, below, reached = _bracket(solver, grid, spent, budget)
    if below is None:
        if np.count_nonzero(penalty.movable) >= problem.sample.n_used or not _exists(solver):
            raise InputError(f"budget={budget:g} is never used up: as lam nears 0, the penalty reaches {reached:.6g}")
        if excess(0) <= 0:
            return 0.0
        below = 0.0
    if excess(above) >= 0 or excess(below) <= 0:  # one end has met it already, to the solver's accuracy
        return above if excess(above) >= 0 else below
    return float(scipy.optimize.brentq(excess, below, above, xtol=1e-15 * above, rtol=1e-12))


def lambda_for_columns(problem: Problem, most: float) -> float:
    """The least λ before a model first has more than `most` columns."""
    solver = Solver(problem)
    if np.count_nonzero(problem.penalty.movable) <= min(most, problem.sample.n_used - 2) and _exists(solver):
        return 0.0
    if problem.penalty.is_ridge:
        raise InputError("max_columns needs a lasso part, since ridge sets no coefficient to 0; raise l1_ratio")

    def count(batch: Batch) -> Floats:
        return np.count_nonzero(batch.points[:, 1:], axis=1)

    grid = automatic_grid(solver, 50)
    if (fixed := count(next(solver.solve(grid[:1])))[0]) > most:
        raise InputError(f"max_columns={most} is fewer than the {fixed} columns that are always in the model")
    for _ in range(_ZOOMS + 1):
        above, below, _ = _bracket(solver, grid, count, most)
        if below is None:
            break
        grid = np.geomspace(above, below, _ZOOM)
    # Just short of the next entry, so that solving again does not admit the column by a rounding error.
    return above * (1 + 1e-7 if problem.sample.family.is_least_squares else 1 + 1e-5)


def _bracket(solver: Solver, grid: Floats, size: Size, limit: float) -> tuple[float, float | None, float]:
    """The last λ within `limit`, the first beyond it if there is one, and the size at the former."""
    above, reached = float(grid[0]), 0.0
    for batch in solver.solve(grid):
        for lam, value in zip(batch.lambdas.tolist(), size(batch).tolist(), strict=True):
            if value > limit:
                return above, lam, reached
            above, reached = lam, value
    return above, None, reached


def _exists(solver: Solver) -> bool:
    try:
        next(Solver(solver.problem).solve(np.zeros(1)))
    except SeparationError:
        return False
    return True
