"""Chooses the number of steps of forward selection, by a criterion or by cross-validation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from riata.errors import InputError
from riata.estimator import Estimator
from riata.fitting import PathBuilder
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import Path, Stepwise
from riata.selection.criteria import Criterion, require_likelihood
from riata.selection.folds import Plan, make_folds
from riata.selection.measures import Measure
from riata.selection.scoring import Scorer

_FIRST_STEPS = 32


def select_forward(
    inputs: Inputs, criterion: str, most: int | None, plan: Plan, measure: object, progress: Progress
) -> Stepwise:
    """Takes twice as many steps for as long as the best is among the last quarter."""
    inputs.require_pairing("forward selection")
    options = inputs.options
    if (
        names := [name for name in ("relax", "corrected", "adaptive") if getattr(options, name)]
        + ["a bound"] * inputs.has_bounds
    ):
        raise InputError(f"forward selection has no penalty, so {names[0]} does not apply")
    if criterion != "cv":
        require_likelihood(inputs.loss.family)
    inputs, scorer = replace(inputs, is_stepwise=True), None
    if criterion == "cv":
        folds = make_folds(plan, inputs.scored.loss)
        scorer = Scorer(inputs, folds, Measure.of(measure, inputs.scored), _FIRST_STEPS, progress, predicts=False)
    adapted, sample = scorer.posed() if scorer else inputs.posed(_FIRST_STEPS)
    forced, candidates = int((inputs.factors == 0).sum()), int(((inputs.factors > 0) & (inputs.factors < np.inf)).sum())
    if most is not None and most < forced:
        raise InputError(f"max_columns={most} is fewer than the {forced} columns that are always in the model")
    room = sample.n_used // 2 if forced + candidates + 1 >= sample.n_used else sample.n_used - 2
    limit = max(min(candidates, room - forced, candidates if most is None else most - forced), 0)
    count = limit if limit <= 2 * _FIRST_STEPS else _FIRST_STEPS
    while True:
        steps, builder = -np.arange(count + 1.0), PathBuilder(Estimator(adapted, sample, 1.0), 1.0)
        progress.expect(len(steps))
        builder.extend(steps, progress)
        path = builder.build()
        if scorer is None:
            rule = Criterion.of(path, criterion)
            result = _result(path, rule.name.upper(), rule.values(), np.full(len(path), np.nan), (rule.best(),) * 2)
        else:
            ((curve,),) = scorer.curves([(1.0, steps[: len(path)])])
            name = f"held-out {curve.measure}, {plan.describe(len(curve.fold_errors))}"
            result = _result(path, name, curve.mean, curve.se, (curve.index_min, curve.index_1se))
        if count == limit or len(path) <= count or result.n_steps < 0.75 * count:
            return result
        count = min(2 * count, limit)


def _result(path: Path, name: str, values: np.ndarray, se: np.ndarray, places: tuple[int, int]) -> Stepwise:
    return Stepwise(replace(path, lambdas=np.zeros(len(path)), _rows=None), name, values, se, *places)
