"""The scaled lasso: λ in proportion to the noise that the fit leaves, so that it needs no folds and no seed."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy

from riata.arrays import Floats
from riata.families import Binomial
from riata.kernels.nodewise import GRID_RATIO
from riata.solve import Batch, Problem, Solver, Subproblem

_FIRST_STEPS, _STEPS = 8, 400
_LEAST_SHARE = 0.6  # of the null model's noise
_ROWS_PER_NOISE_COLUMN = 8


def noise_multiple(n_rows: float, n_columns: int) -> float:
    """λ per unit of noise: √(log p / n), or more if that would admit over n/8 columns of pure noise."""
    tail = min(n_rows / (2 * _ROWS_PER_NOISE_COLUMN * max(n_columns, 1)), 0.5)
    return max(math.sqrt(math.log(max(n_columns, 2))), -float(scipy.special.ndtri(tail))) / math.sqrt(n_rows)


def noise_of(slopes: Floats, weights: Floats) -> Floats:
    """The root mean square of the residuals, from the loss's weighted slopes."""
    return np.sqrt(np.vecdot(slopes, slopes / np.where(weights > 0, weights, 1)))


def at_noise_level(problem: Problem, n_rows: float, most_columns: float) -> tuple[Problem, Batch]:
    """The first solution on a falling grid whose λ is within its own noise, or the last with at most `most_columns`."""
    solver = Solver(replace(problem, is_reported=False))
    problem, sample, penalty = solver.problem, solver.problem.sample, solver.problem.penalty

    def noises(batch: Batch) -> Floats:
        if sample.family.is_least_squares:
            return np.sqrt(2 * np.maximum(batch.losses, 0))
        slopes = Subproblem(problem, batch.columns).evaluate(batch.points, keep_slopes=True).slopes
        assert slopes is not None
        # Classes that can be told apart leave ever smaller residuals, which would take λ to 0.
        least = _LEAST_SHARE * math.sqrt(sample.curvature) * isinstance(sample.family, Binomial)
        return np.maximum(noise_of(slopes, sample.loss.weights), least)

    (last,) = solver.solve(np.array([solver.lambda_max or 1.0]))
    if not solver.lambda_max:
        return problem, last
    multiple = noise_multiple(n_rows, int(penalty.selectable.sum())) / float(
        np.median(penalty.lasso[penalty.selectable])
    )
    top = multiple * float(noises(last)[0])
    above = max(math.floor(math.log(solver.lambda_max / top) / -math.log(GRID_RATIO)), 0)
    # Few values above the noise are needed, unless the limit on columns may end the path there.
    steps = np.concatenate([np.arange(-above, 0)[:: 1 if most_columns < 30 else 4], np.arange(_STEPS)])
    steps = steps[steps >= 0] if most_columns >= penalty.selectable.sum() else steps
    # On tall data a batch holds many λ, and the first few usually suffice.
    is_early = steps < (_FIRST_STEPS if sample.n_used > len(problem.units) else _STEPS)
    for batch in (
        batch for run in (steps[is_early], steps[~is_early]) for batch in solver.solve(top * GRID_RATIO**run)
    ):
        is_over = np.count_nonzero(batch.points[:, 1:][:, penalty.selectable[batch.columns]], axis=1) > most_columns
        is_within = batch.lambdas <= multiple * noises(batch) * (1 + 1e-9)
        for k in range(len(batch.lambdas)):
            if is_over[k]:
                return problem, last
            last = batch.select(slice(k, k + 1))
            if is_within[k]:
                return problem, last
    return problem, last
