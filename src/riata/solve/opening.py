"""The top of a path, for callers that want only its first few columns."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from riata.arrays import Floats
from riata.kernels import active_set, opening
from riata.solve.batch import Batch
from riata.solve.problem import Problem
from riata.solve.solver import Solver

_CACHED_ENTRIES = 1 << 18
_MOST_COMPILED = 60


def opening_of(problem: Problem, shares: Floats, most: int) -> Iterator[Batch]:
    """The solutions at these `shares` of λ_max, at least until `most` columns have entered."""
    if (batch := _compiled(problem, shares, most)) is not None:
        return iter([batch])
    solver = Solver(problem)
    return solver.solve((solver.lambda_max or 1.0) * shares)


def _compiled(problem: Problem, shares: Floats, most: int) -> Batch | None:
    """On so small a problem, the general path spends its time in Python, which threads cannot share."""
    sample, penalty, count = problem.sample, problem.penalty, len(problem.units)
    if not sample.family.is_least_squares or sample.moments or penalty.is_blockwise or most > _MOST_COMPILED:
        return None
    if sample.n_used * count > _CACHED_ENTRIES or penalty.resident.any() or penalty.bounded.any():
        return None
    roots = np.sqrt(sample.loss.weights[rows := sample.loss.weights.nonzero()[0]])
    columns = np.ascontiguousarray(sample.columns(np.arange(count), rows=rows).all_rows().transposed()[1:])
    columns *= roots
    y, weights = (
        sample.loss.y[rows] * roots,
        np.array([np.where(penalty.movable, penalty.lasso, np.inf), penalty.ridge]),
    )
    if not (top := (np.abs(columns @ y) / weights[0]).max()) > 0:
        return None
    room = 4 * most + 40
    members, points = np.full(room, -1), np.zeros((len(shares), room))
    quadratic, work = active_set.unbounded(room, sample.workers.stop), np.empty((3, max(count, len(y), room)))
    if not (done := opening.follow(columns, y, weights, top * shares, most, quadratic, members, points, work)):
        return None
    points, unknown = np.column_stack([np.zeros(done), points[:done, members >= 0]]), np.full(done, np.nan)
    return Batch(top * shares[:done], members[members >= 0], points, unknown, unknown, np.ones(done, bool))
