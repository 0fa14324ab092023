"""Finds the model that meets a constraint: a budget for the penalty, or a number of columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from riata.arrays import Floats, Indices
from riata.errors import InputError, SeparationError
from riata.inputs import Inputs
from riata.solve import Batch, Problem, Solver, automatic_grid, solve_one

_DECADES = 10
_DEEPEST = 1e-4  # the heaviest penalty at the end of a search for columns, as a share of a typical slope
_ZOOM, _ZOOMS = 24, 4  # which find a column's entry to about 1e-6 of its λ
_TOL = 1e-14  # the penalty's value moves with the root of the objective's excess

Size = Callable[[Batch], Floats]


def tightened(inputs: Inputs) -> Inputs:
    options = inputs.options
    return replace(inputs, options=replace(options, tol=min(options.tol, 1e-10 if inputs.design.is_sparse else _TOL)))


def _lambda_for_budget(problem: Problem, budget: float) -> float:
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
    above, below = _bracket(solver, next(solver.solve(grid[:1])), grid[1:], spent, budget)
    if below is None:
        if np.count_nonzero(penalty.movable) >= problem.sample.n_used or not _exists(solver):
            raise InputError(
                f"budget={budget:g} is never used up: as lam nears 0, the penalty reaches {spent(above)[0]:.6g}"
            )
        # Aliased columns let the least penalised fit spend less than the one without a penalty.
        return 0.0 if excess(0) <= 0 else float(above.lambdas[0])
    return _root(excess, below, float(above.lambdas[0]))


def _root(excess: Callable[[float], float], below: float, above: float) -> float:
    if excess(above) >= 0 or excess(below) <= 0:  # one end has met it already, to the solver's accuracy
        return above if excess(above) >= 0 else below
    return float(scipy.optimize.brentq(excess, below, above, xtol=1e-15 * above, rtol=1e-12))


def solve_for_columns(problem: Problem, most: float) -> tuple[Problem, Batch, Indices]:
    """As `solve_one`, at the least λ before a model first has more than `most` columns."""
    solver, penalty = Solver(problem), problem.penalty
    if np.count_nonzero(penalty.movable) <= min(most, problem.sample.n_used - 2) and _exists(solver):
        return solve_one(problem, 0.0)
    if penalty.is_ridge:
        raise InputError("max_columns needs a lasso part, since ridge sets no coefficient to 0; raise l1_ratio")

    def count(batch: Batch) -> Floats:
        return np.count_nonzero(batch.points[:, 1:], axis=1)

    top, bottom = automatic_grid(solver, 2)
    bottom = min(bottom, _DEEPEST * problem.sample.slope / penalty.lasso[penalty.movable].max() or bottom)
    grid = np.geomspace(top, bottom, round(12 * np.log10(top / bottom)))
    if (fixed := count(best := next(solver.solve(grid[:1])))[0]) > most:
        raise InputError(f"max_columns={most} is fewer than the {fixed} columns that are always in the model")
    for _ in range(_ZOOMS + 1):
        best, below = _bracket(solver, best, grid[1:], count, most)
        if below is None:
            break
        grid = np.geomspace(best.lambdas[0], below, _ZOOM)
    return solver.problem, best, solver.aliased


def solve_for_budget(problem: Problem, budget: float) -> tuple[Problem, Batch, Indices]:
    return solve_one(problem, _lambda_for_budget(problem, budget))


def _bracket(solver: Solver, above: Batch, grid: Floats, size: Size, limit: float) -> tuple[Batch, float | None]:
    """The last solution within `limit`, going on from `above`, and the first λ beyond it if there is one."""
    for batch in solver.solve(grid):
        for i, value in enumerate(size(batch).tolist()):
            if value > limit:
                return above, float(batch.lambdas[i])
            above = batch.select(slice(i, i + 1))
    return above, None


def _exists(solver: Solver) -> bool:
    try:
        next(Solver(solver.problem).solve(np.zeros(1)))
    except SeparationError:
        return False
    return True
