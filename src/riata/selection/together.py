"""Ridge fits of a smooth loss for all folds and λ at once, where there are many rows for each column.

The solutions then lie close to those on a spread of the rows, whose Hessians serve them all, and each pass over X
moves every one of them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from riata.arrays import Floats
from riata.design import as_design
from riata.errors import InputError
from riata.solve import Problem, Sample, Solver
from riata.solve.information import inverse_root
from riata.solve.maximum_likelihood import spread_rows

_ROWS_PER_COLUMN = 80  # in the spread, which puts its Hessians within about a quarter of the true ones
_MOST_PASSES = 15
_LEAST_FALL = 0.3  # of the decrement in each pass


def ridge_on_folds(problem: Problem, uses: Floats, lambdas: Floats) -> Floats | None:
    """The points (fold × λ × coefficient), or None if this is not the way to them.

    `uses` (fold × row) says how often each fold trains on each row, and `lambdas` has a row for each fold.
    """
    sample, ridges = problem.sample, np.append(0, problem.penalty.ridge)
    stride = min(sample.design.n_rows // (_ROWS_PER_COLUMN * len(ridges)), 16)
    if stride < 2 or sample.design.is_sparse or sample.inert.any() or not sample.fit_intercept:
        return None
    if (start := _pilot(problem, stride, lambdas.mean(axis=0))) is None:
        return None
    columns, (guesses, roots) = sample.columns(np.arange(len(ridges) - 1)), start
    points, factors, last = np.tile(guesses, (len(uses), 1, 1)), uses / (uses @ sample.loss.weights)[:, None], np.inf

    def gradients_on(rows: slice) -> Floats:
        block = columns.read(rows)
        slopes = sample.loss.rows(rows).at(block.times(points.reshape(-1, len(ridges)))).slopes
        slopes.reshape(*lambdas.shape, -1)[:] *= factors[:, None, rows]
        return block.transposed_times(slopes)

    for _ in range(_MOST_PASSES):
        gradients = sample.workers.sum(gradients_on, columns.parts_for(4 * lambdas.size), points.nbytes)
        gradients = gradients.reshape(points.shape) + lambdas[..., None] * ridges * points
        white = np.einsum("kij,fkj->fki", roots, gradients)
        points -= np.einsum("kij,fki->fkj", roots, white)
        decrements = np.vecdot(white, white)
        if not (decrements < np.maximum(_LEAST_FALL * last, 1e-4 * problem.allowance)).all():
            return None
        if (last := decrements).max() * _LEAST_FALL <= 2 * problem.allowance:
            return points
    return None


def _pilot(problem: Problem, stride: int, lambdas: Floats) -> tuple[Floats, Floats] | None:
    """The solution at each λ on one row in `stride`, and the inverse root of its Hessian there."""
    sample, rows = problem.sample, spread_rows(problem.sample.design.n_rows, stride)
    loss, index = sample.loss.rows(rows), np.arange(sample.design.n_columns)
    try:
        sample.family.check_estimable(loss)
    except InputError:
        return None
    block, loss = sample.columns(index, rows=rows).all_rows(), loss.reweighted(loss.weights)
    small = Sample(as_design(block.transposed()[1:].T, sample.workers), loss, sample.names, fit_intercept=True)
    pilot, order = (
        replace(Problem.pose(small, problem.penalty, False, False, 1e-5), is_reported=False),
        np.argsort(-lambdas),
    )
    points = np.zeros((len(lambdas), 1 + len(index)))
    # Under a λ that is far below the sampling error, the solution only takes longer.
    least = 1e-3 * small.curvature / problem.penalty.ridge.max()
    done = 0
    for batch in Solver(pilot).solve(np.maximum(lambdas[order], least)):
        places, done = order[done : done + len(batch.lambdas), None], done + len(batch.lambdas)
        points[places, np.append(0, 1 + batch.columns)] = np.column_stack(pilot.in_user_units(batch)[::2])

    def root_at(k: int) -> tuple[Floats, float]:
        hessian = block.gram(loss.at(block.times(points[k, None])).curvatures)
        return inverse_root(hessian + np.diag(np.append(0, lambdas[k] * problem.penalty.ridge)))

    roots, inflations = zip(*sample.workers.map(root_at, range(len(lambdas))), strict=True)
    return (points, np.array(roots)) if max(inflations) < 1e8 else None
