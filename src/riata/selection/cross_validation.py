"""Chooses the mix, the blend and the length of the grid from the held-out errors, and fits at that choice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.errors import InputError
from riata.estimator import Estimator
from riata.fitting import PathBuilder, grid_of, grid_size
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import CV, Curve, Path
from riata.results.cv import TIE
from riata.results.schema import padded
from riata.selection import leave_one_out
from riata.selection.folds import Fold, Plan, make_folds
from riata.selection.measures import Measure
from riata.selection.scoring import Scorer
from riata.solve import Solver, continuation, is_shallow

_EXTENSION = 0.25  # of the grid's first length, each time
_MOST_EXTENSIONS = 8
_WORTH_EXTENDING = 1e-3  # the share by which the error fell over the last few values of λ


class Search(NamedTuple):
    l1_ratios: Sequence[float]
    grid: int | Floats
    measure: object = "deviance"
    predicts: bool = False


def cross_validate(inputs: Inputs, plan: Plan, search: Search, progress: Progress) -> CV:
    if plan.leaves_one_out:
        return _leaving_one_out(inputs, plan, search, progress)
    folds = make_folds(plan, inputs.scored.loss)
    return on_folds(inputs, folds, search, progress, plan.describe(len(folds)))


def on_folds(
    inputs: Inputs, folds: list[Fold], search: Search, progress: Progress, scheme: str, final: Inputs | None = None
) -> CV:
    """The grids and the path come from all of `inputs`, or from the `final` rows."""
    measure, size = Measure.of(search.measure, inputs.scored), grid_size(search.grid)
    is_own = isinstance(search.grid, int)
    scorer = Scorer(inputs, folds, measure, size, progress, predicts=search.predicts, has_own_grid=is_own)
    posed = final.posed(size) if final else scorer.posed()
    estimators = {mix: Estimator(*posed, mix, has_own_grid=is_own) for mix in search.l1_ratios}
    jobs = [(mix, grid_of(estimator, search.grid)) for mix, estimator in estimators.items()]
    builders, early = dict[tuple[float, float], PathBuilder](), list[Callable[[], None]]()
    may_end = any(estimator.ends_early for estimator in estimators.values())
    if len(jobs) == 1 and inputs.blends == (1,) and not may_end:  # the final fit need not wait for the choice
        builder = builders[jobs[0][0], 1] = PathBuilder(estimators[jobs[0][0]], 1.0)
        progress.expect(size)
        early.append(partial(builder.extend, jobs[0][1], progress))
    curves = []
    for (mix, _), found in zip(jobs, scorer.curves(jobs, early), strict=True):
        curves += _extended(found, estimators[mix], search.grid, lambda more, mix=mix: scorer.curves([(mix, more)])[0])  # type: ignore[misc]
    curves = [curve.at(~np.isnan(curve.mean)) if curve.blend < 1 or may_end else curve for curve in curves]
    while True:  # a relaxed or saturating path can end sooner on all rows than in the folds, and so change the choice
        chosen = _best(curves := [curve for curve in curves if len(curve.lambdas)])
        curve = curves[chosen]
        builder = builders.setdefault(
            (curve.l1_ratio, curve.blend), PathBuilder(estimators[curve.l1_ratio], curve.blend)
        )
        if len(remaining := curve.lambdas[len(builder) :]):
            progress.expect(len(remaining))
            builder.extend(remaining, progress)
        if len(builder) == len(curve.lambdas):
            return _result(inputs, builder.build(), curves, chosen, len(folds), scheme)
        curves[chosen] = curve.at(np.argsort(np.argsort(-curve.lambdas, kind="stable")) < len(builder))


def _leaving_one_out(inputs: Inputs, plan: Plan, search: Search, progress: Progress) -> CV:
    measure = Measure.of(search.measure, inputs.scored)
    leave_one_out.require_possible(inputs, plan, measure)
    posed, curves, paths = inputs.posed(grid_size(search.grid)), [], dict[float, Path]()
    for mix in search.l1_ratios:
        estimator = Estimator(*posed, mix)
        builder = PathBuilder(estimator, 1.0)

        def score(lambdas: Floats, estimator: Estimator = estimator, builder: PathBuilder = builder) -> list[Curve]:
            progress.expect(len(lambdas))
            builder.extend(lambdas, progress)
            assert isinstance(estimator.solver, Solver)
            paths[estimator.l1_ratio] = path = builder.build()
            return [leave_one_out.curve(estimator.solver, path, len(lambdas), measure, predicts=search.predicts)]

        curves += _extended(score(grid_of(estimator, search.grid)), estimator, search.grid, score)
    if all(np.isnan(curve.mean).all() for curve in curves):
        raise InputError(
            "every model fits some row exactly, so leave-one-out from one fit cannot judge it; use a count"
        )
    chosen = _best(curves)
    is_exact = inputs.loss.family.is_least_squares and not any(search.l1_ratios) and not inputs.has_bounds
    scheme = "cross-validated by leave-one-out" if is_exact else "cross-validated by approximate leave-one-out"
    return _result(inputs, paths[curves[chosen].l1_ratio], curves, chosen, posed[1].n_used, scheme)


def _best(curves: list[Curve]) -> int:
    """Among equally good curves, the simplest is nearest to the lasso, and then least relaxed."""
    if not curves:
        raise InputError(
            "at none of these lambdas does every fold have a fit; add larger ones, the blend 1 to a relaxed fit, "
            "or use the family's usual link"
        )
    least = min(curve.least_error for curve in curves)
    if least == np.inf:
        raise InputError(
            "every model's held-out error is infinite, as when a link gives some row a mean that is out of range; "
            "use the family's usual link, or look for an extreme row"
        )
    good = [i for i, curve in enumerate(curves) if curve.least_error <= least + TIE * abs(least)]
    return max(good, key=lambda i: (curves[i].l1_ratio, curves[i].blend))


def _result(inputs: Inputs, path: Path, curves: list[Curve], chosen: int, n_folds: int, scheme: str) -> CV:
    if (bound := inputs.prepared.bound) and curves[0].predictions is not None:
        curves = [replace(c, predictions=padded(c.predictions, bound.kept, bound.n_given)) for c in curves]  # type: ignore[arg-type]
    curves[chosen] = replace(curves[chosen], converged=curves[chosen].converged & path.converged)
    return CV(path, curves[chosen], tuple(curves), n_folds, scheme)


def _extended(
    curves: list[Curve], estimator: Estimator, grid: int | Floats, score: Callable[[Floats], list[Curve]]
) -> list[Curve]:
    """One mix's curves on a longer automatic grid, for as long as the end of the best may still fall."""
    for _ in range(_MOST_EXTENSIONS * isinstance(grid, int)):
        curve, solver = min(curves, key=lambda curve: curve.least_error), estimator.solver
        errors = curve.errors
        end, before, least = errors[-1], errors[-min(6, len(errors))], curve.least_error
        # Classes that are all told apart gain confidence for ever, so that is set against the empty model's error.
        scale = abs(before if estimator.inputs.outcomes.classes is None else errors[0])
        is_falling = 1e-14 * abs(errors[0]) < abs(end) and before - end > _WORTH_EXTENDING * max(scale, abs(before))
        assert isinstance(solver, Solver)
        is_waiting = end - least < _WORTH_EXTENDING * abs(least) and is_shallow(solver, curve.lambdas[-1])
        if not (is_waiting or (is_falling and curve.index_min == len(errors) - 1)):
            break
        more = score(continuation(curve.lambdas, max(2, round(grid_size(grid) * _EXTENSION))))
        curves = list(map(Curve.followed_by, curves, more))
    return curves
