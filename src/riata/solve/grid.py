"""The automatic grid of λ values."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats
from riata.solve.solver import Solver

_DEPTH_WIDE, _DEPTH_TALL = 1e-2, 1e-4
_RIDGE_ABOVE, _RIDGE_BELOW = 1e3, 1e-2  # how far a ridge grid reaches past the eigenvalues


def automatic_grid(solver: Solver, count: int) -> Floats:
    """`count` log-spaced values, from where the first column enters to where the penalty hardly matters."""
    sample, penalty = solver.problem.sample, solver.problem.penalty
    is_wide = sample.n_used < sample.design.n_columns and row_count(sample.loss.weights) < sample.design.n_columns
    depth = _DEPTH_WIDE if is_wide else _DEPTH_TALL
    if solver.lambda_max == 0:  # every λ gives the same model
        top, bottom = 1.0, depth
    elif penalty.is_ridge:
        least, largest = solver.ridge.eigenvalue_range()
        top, bottom = largest * _RIDGE_ABOVE, least * _RIDGE_BELOW
    else:
        top, bottom = solver.lambda_max, solver.lambda_max * depth
        # λ_max grows with y's units, but the ridge part acts against the columns' variance, which does not.
        ridge = penalty.ridge[penalty.movable & (penalty.ridge > 0)]
        if len(ridge):
            bottom = min(bottom, 10 * depth * sample.curvature / float(np.median(ridge)))
    return top * (bottom / top) ** np.linspace(0, 1, count)


def is_shallow(solver: Solver, lam: float) -> bool:
    """Whether `lam` still shuts out a typical column. A grid ends so if a few columns are penalised far less."""
    penalty = solver.problem.penalty
    lasso = penalty.kinks[penalty.selectable]
    return bool(solver.lambda_max and len(lasso) and lam * np.median(lasso) > 0.02 * solver.problem.sample.slope)


def continuation(lambdas: Floats, count: int) -> Floats:
    """The next `count` values of a log-spaced grid."""
    return lambdas[-1] * (lambdas[-1] / lambdas[-2]) ** np.arange(1, count + 1)


def row_count(weights: Floats) -> int:
    """The number of rows, counting repeats if the weights are small whole numbers times any scale."""
    positive = weights[weights > 0]
    for least in range(1, 11):
        multiples = np.minimum(positive * (least / positive.min()), 1e9)
        if np.abs(multiples - np.rint(multiples)).max() < 1e-6:
            return int(np.rint(multiples).sum())
    return len(positive)
