"""The adaptive lasso's weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from riata.arrays import Floats
from riata.penalties import ElasticNet
from riata.solve.grid import row_count
from riata.solve.problem import Problem
from riata.solve.sample import Sample
from riata.solve.solver import solve_one

_NEGLIGIBLE = 1e-12  # of a typical coefficient


def adaptive_weights(sample: Sample, ridge: ElasticNet, standardize: bool) -> Floats:
    """One over each coefficient of a first fit under `ridge`, times their root mean square.

    That fit's λ is p/n, which suits a signal as large as the noise. Below 1 it is squared, so that the fit tends to the
    unpenalised one.
    """
    problem = replace(Problem.pose(sample, ridge, True, False, 1e-10), is_reported=False)
    is_penalised = problem.penalty.movable & ~problem.penalty.unpenalised
    if not is_penalised.any():
        return np.ones(len(is_penalised))
    ratio = np.count_nonzero(is_penalised) / row_count(sample.loss.weights)
    problem, batch, _ = solve_one(problem, ratio * min(ratio, 1))
    sizes = np.zeros(len(is_penalised))
    sizes[batch.columns] = np.abs(batch.points[0, 1:]) / (problem.units if standardize else sample.scale)[batch.columns]
    typical = np.sqrt(np.mean(sizes[is_penalised] ** 2))
    if not typical:
        return np.ones(len(sizes))
    return np.where(is_penalised, typical / np.maximum(sizes, _NEGLIGIBLE * typical), 1)
