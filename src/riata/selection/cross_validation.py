"""Chooses the mix and the length of the grid from the held-out errors, and fits all rows at that choice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from riata.arrays import Floats
from riata.fitting import PathBuilder
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import CV, Curve
from riata.selection.folds import Fold
from riata.selection.scoring import Scorer
from riata.solve import Solver, automatic_grid, continuation, is_shallow

_EXTENSION = 0.25  # of the grid's first length, each time
_MOST_EXTENSIONS = 8
_WORTH_EXTENDING = 1e-3  # the share by which the error fell over the last few values of λ


def cross_validate(
    inputs: Inputs, folds: list[Fold], l1_ratios: Sequence[float], grid: int | Floats, progress: Progress
) -> CV:
    scorer = Scorer(inputs, folds, grid if isinstance(grid, int) else len(grid), progress)
    solvers = [Solver(inputs.problem(scorer.sample, l1_ratio)) for l1_ratio in l1_ratios]
    grids = [automatic_grid(solver, grid) if isinstance(grid, int) else grid for solver in solvers]
    builders = [PathBuilder(inputs, solver, l1_ratio) for solver, l1_ratio in zip(solvers, l1_ratios, strict=True)]
    progress.expect(len(grids[0]))
    # With one mix, the fit on all rows need not wait for the choice.
    early = [partial(builders[0].extend, grids[0], progress)] if len(grids) == 1 else []
    curves = scorer.curves(list(zip(l1_ratios, grids, strict=True)), early)
    if isinstance(grid, int):
        curves = [
            _extended(scorer, *pair, max(2, round(grid * _EXTENSION))) for pair in zip(solvers, curves, strict=True)
        ]
    # Among equally good mixes, the one nearest to the lasso is the simplest.
    chosen = min(range(len(curves)), key=lambda i: (curves[i].mean[curves[i].index_min], -l1_ratios[i]))
    if len(remaining := curves[chosen].lambdas[len(grids[0]) if early else 0 :]):
        progress.expect(len(curves[chosen].lambdas) - len(grids[0]))
        builders[chosen].extend(remaining, progress)
    path = builders[chosen].build()
    curves[chosen] = replace(curves[chosen], converged=curves[chosen].converged & path.converged)
    return CV(path, curves[chosen], tuple(curves), len(folds))


def _extended(scorer: Scorer, solver: Solver, curve: Curve, step: int) -> Curve:
    """The curve on a longer grid, for as long as its end is the best point and may still fall."""
    for _ in range(_MOST_EXTENSIONS):
        end, before = curve.mean[-1], curve.mean[-min(6, len(curve.mean))]
        is_falling = 1e-14 * curve.mean[0] < end < (1 - _WORTH_EXTENDING) * before
        is_waiting = end < (1 + _WORTH_EXTENDING) * curve.mean.min() and is_shallow(solver, curve.lambdas[-1])
        if not (is_waiting or (is_falling and curve.index_min == len(curve.lambdas) - 1)):
            break
        curve = _joined(curve, *scorer.curves([(curve.l1_ratio, continuation(curve.lambdas, step))]))
    return curve


def _joined(first: Curve, second: Curve) -> Curve:
    names = "lambdas", "mean", "se", "converged", "fold_errors"
    return Curve(first.l1_ratio, *(np.hstack([getattr(first, name), getattr(second, name)]) for name in names))
