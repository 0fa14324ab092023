"""Learns a family's settings, such as a shape, once for a whole path, so that every λ has the same convex loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riata.arrays import Floats
from riata.errors import SeparationError
from riata.families import Loss
from riata.penalties import ElasticNet
from riata.solve.grid import row_count
from riata.solve.maximum_likelihood import estimate
from riata.solve.problem import Problem, Subproblem
from riata.solve.sample import Sample
from riata.solve.solver import solve_one

_ROWS_FOR_EACH = 5
_MOST_UNPENALISED = 1000
_ROUNDS = 5


def with_learnt_settings(loss: Loss, factors: Floats, sample_of: Callable[[Loss], Sample]) -> Loss:
    """They are those of the fit without a penalty if the rows allow one, and else of a lasso at the level of noise."""
    offset = np.zeros(len(loss.y)) if loss.offset is None else loss.offset
    loss = replace(loss, family=loss.family.tuned(loss, offset + loss.family.null_intercept(loss)))
    is_used, n_rows = factors < np.inf, row_count(loss.weights)
    if (count := np.count_nonzero(is_used)) <= min(n_rows / _ROWS_FOR_EACH - 1, _MOST_UNPENALISED):
        sample = sample_of(loss)
        try:
            solution, _ = estimate(sample, sample.columns(is_used.nonzero()[0]), np.ones(count, bool), 1e-14)
            return solution.likelihood.loss
        except SeparationError:
            pass
    unbounded, eta = np.full(len(factors), np.inf), None
    lasso = ElasticNet.mix(1, np.where(is_used, factors > 0, np.inf), -unbounded, unbounded)
    for _ in range(_ROUNDS):
        sample = sample_of(replace(loss, family=loss.family.settled()))
        slopes = sample.null_slopes if eta is None else sample.loss.at(eta).slopes
        noise = math.sqrt(np.sum(slopes**2 / np.where(loss.weights > 0, loss.weights, 1))) or 1.0
        problem = replace(Problem.pose(sample, lasso, True, False, 1e-10), is_reported=False)
        problem, batch, _ = solve_one(problem, noise * math.sqrt(math.log(count + 1) / n_rows))
        eta = Subproblem(problem, batch.columns).columns.times(batch.points)
        loss = replace(loss, family=loss.family.tuned(loss, offset + eta[0]))
    return loss
