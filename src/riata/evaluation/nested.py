"""Repeats a whole procedure, with its tuning, on the training rows of each outer fold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata import fitting
from riata.arrays import Floats
from riata.errors import InputError, SeparationError
from riata.evaluation.assessment import Assessment, Comparison
from riata.evaluation.held_out import linear_predictors
from riata.inputs import SEARCHED_BLENDS, Inputs
from riata.progress import Progress
from riata.results import Model, Table
from riata.results.schema import padded
from riata.selection import (
    Fold,
    Measure,
    Plan,
    Search,
    cross_validate,
    make_folds,
    most_at_once,
    out_of_fold,
    select_forward,
    summarised,
)

_MIXES = (0.1, 0.5, 0.9)


class Nesting(NamedTuple):
    outer: Plan
    inner: Plan
    measure: object
    choice: str
    """"best" or "one_se"."""


Method = Callable[[Inputs, Nesting], Model]


def tuned(l1_ratios: Sequence[float], grid: int | Floats = 100, **changes: bool) -> Method:
    def fit(inputs: Inputs, nesting: Nesting) -> Model:
        if changes:
            blends = SEARCHED_BLENDS if changes.get("relax") else inputs.blends
            inputs = replace(inputs, options=replace(inputs.options, **changes), blends=blends)  # type: ignore[arg-type]
        cv = cross_validate(inputs, nesting.inner, Search(l1_ratios, grid, nesting.measure), Progress(False))
        return getattr(cv, nesting.choice)

    return fit


def _unpenalised(inputs: Inputs, nesting: Nesting) -> Model:
    if (count := np.count_nonzero(inputs.factors < np.inf)) >= (n_rows := np.count_nonzero(inputs.loss.weights)):
        raise InputError(f"{n_rows:,} training rows are too few for {count:,} columns")
    return fitting.fit_one(*inputs.posed(1), 1.0, 0.0)


def _forward(inputs: Inputs, nesting: Nesting) -> Model:
    return getattr(select_forward(inputs, "cv", None, nesting.inner, nesting.measure, Progress(False)), nesting.choice)


METHODS: Mapping[str, Method] = {
    "unpenalised": _unpenalised,
    "ridge": tuned([0.0]),
    "lasso": tuned([1.0]),
    "elastic net": tuned(_MIXES),
    "relaxed lasso": tuned([1.0], relax=True),
    "forward selection": _forward,
    "adaptive lasso": tuned([1.0], adaptive=True),
}


_FEATURES = {"relaxed lasso": "relax=True", "forward selection": "forward selection", "adaptive lasso": "adaptive=True"}


class _Outcome(NamedTuple):
    score: float
    means: Floats
    model: tuple[float, float, float, int]  # λ, mix, blend, columns
    converged: bool


def assess(inputs: Inputs, method: Method, nesting: Nesting, progress: Progress) -> Assessment:
    return _assess(inputs, method, nesting, make_folds(nesting.outer, inputs.scored.loss), progress)


def compare(inputs: Inputs, names: Sequence[str], nesting: Nesting, progress: Progress) -> Comparison:
    folds, weights = make_folds(nesting.outer, inputs.scored.loss), inputs.scored.loss.weights
    assessments, skipped = dict[str, Assessment](), {}
    for name in names:
        label = "least squares" if name == "unpenalised" and inputs.loss.family.is_least_squares else name
        try:
            if name in _FEATURES:
                inputs.require_pairing(_FEATURES[name])
        except InputError as reason:
            if name == names[-1] and not assessments:
                raise
            skipped[label] = str(reason)
            continue
        try:
            assessments[label] = _assess(inputs, METHODS[name], nesting, folds, progress)
        except (InputError, SeparationError) as reason:
            # Only these can lack a fit on data that suits the others.
            if name not in ("unpenalised", "forward selection") or (name == names[-1] and not assessments):
                raise
            skipped[label] = str(reason).split(". ")[0]
    share = np.mean([weights[fold.test].sum() / (weights @ fold.uses(weights)) for fold in folds])
    return Comparison(assessments, skipped, float(share))


def _assess(inputs: Inputs, method: Method, nesting: Nesting, folds: list[Fold], progress: Progress) -> Assessment:
    measure, weights = Measure.of(nesting.measure, inputs.scored), inputs.scored.loss.weights
    for fold in folds:
        measure.require_defined(fold.test, f"fold {fold.name}")
    if not inputs.learns_in_folds:
        inputs.sample(None)  # so that a fault in X is not blamed on a fold

    def without(fold: Fold) -> _Outcome:
        try:
            model = method(training := inputs.trained_on(fold.uses(weights)), nesting)
        except InputError as error:
            raise InputError(f"without the outer fold {fold.name}, {error}") from None
        (score,), etas = measure.on_fold(fold, partial(linear_predictors, training, model))
        progress.advance(1)
        facts = model.lam, model.l1_ratio, model.blend, model.df
        return _Outcome(score, measure.means(fold.test, etas), facts, model.converged)

    progress.expect(len(folds))
    found = inputs.design.workers.map(without, folds, most_at_once(inputs, reads_rows=True))
    scores, shares = np.array([each.score for each in found]), np.array([weights[fold.test].sum() for fold in folds])
    (mean,), (se,) = summarised(scores[:, None], folds, weights)
    choices = dict(
        zip(("lambda", "l1_ratio", "blend", "columns"), np.array([each.model for each in found]).T, strict=True)
    )
    table = Table("fold", [fold.name for fold in folds], {"score": scores, "share": shares / shares.sum(), **choices})
    predictions, bound = out_of_fold(folds, [each.means for each in found], len(weights))[..., 0], inputs.prepared.bound
    predictions = padded(predictions, bound.kept, bound.n_given) if bound else predictions
    inner = "leave-one-out" if nesting.inner.leaves_one_out else f"{nesting.inner.folds} inner folds"
    choice = "the least error" if nesting.choice == "best" else "the one-standard-error rule"
    scheme = f"{nesting.outer.describe(len(folds)).capitalize()}, each tuned by {inner} and {choice}."
    converged = all(each.converged for each in found)
    return Assessment(float(mean), float(se), measure.name, measure.is_gain, table, predictions, converged, scheme)
