"""Fits every fold, and scores it on its held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Flags, Floats, spans
from riata.design import FIT_BYTES, MOST_COLUMNS, Columns, Moments
from riata.errors import SeparationError
from riata.estimator import Estimator
from riata.fitting import descending
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import Curve
from riata.selection.folds import Fold, is_partition
from riata.selection.measures import Measure
from riata.sharded import Sharded, refuse
from riata.solve import Batch, Sample, losses_at, sample_of

_MOST_MERGED_FOLDS = 100
_SCORED_AT_ONCE = 1 << 20  # linear predictors

Job = tuple[float, Floats]
"""A mix and its grid."""


class _Scores(NamedTuple):
    """An entry for each λ. The errors are NaN where a model does not exist."""

    errors: Floats
    converged: Flags
    means: Floats  # λ × any output × held-out row; there are no rows unless they were asked for


class Scorer:
    def __init__(
        self,
        inputs: Inputs,
        folds: list[Fold],
        measure: Measure,
        lambda_count: int,
        progress: Progress,
        *,
        predicts: bool,
        has_own_grid: bool = False,
    ) -> None:
        self._inputs, self._folds, self._measure, self._progress = inputs, folds, measure, progress
        self._lambda_count, self._predicts, self._weights = lambda_count, predicts, inputs.scored.loss.weights
        self._has_own_grid, self._widest = has_own_grid, 0
        if predicts and isinstance(self._weights, Sharded):
            refuse("predictions=True")
        for fold in folds:
            measure.require_defined(fold.test, f"fold {fold.name}")
        design, loss, per_repeat = inputs.design, inputs.loss, len(folds) / (1 + folds[-1].repeat)
        self._fold_moments: list[Moments] = []
        affordable = 8 * len(folds) * design.n_columns**2 <= max(2 * FIT_BYTES, design.nbytes // 4)
        can_merge = affordable and per_repeat <= _MOST_MERGED_FOLDS and not inputs.learns_in_folds
        if inputs.prefers_moments(lambda_count) and can_merge and is_partition(folds, loss.weights):
            # One pass serves everything: a training set's moments are those of the other folds, merged.
            self._fold_moments = design.least_squares_moments(loss.y, loss.weights, [fold.test for fold in folds])

    def posed(self, held_out: Fold | None = None) -> tuple[Inputs, Sample]:
        """As `Inputs.posed`, on all rows or without some."""
        inputs, loss = self._inputs, self._inputs.loss
        moments = None
        if self._fold_moments:
            pairs, repeat = zip(self._folds, self._fold_moments, strict=True), held_out.repeat if held_out else 0
            moments = Moments.merged([part for fold, part in pairs if fold is not held_out and fold.repeat == repeat])
        elif held_out is None:
            return inputs.posed(self._lambda_count)
        elif inputs.learns_in_folds:
            return inputs.trained_on(held_out.uses(self._weights)).posed(self._lambda_count)
        elif inputs.prefers_moments(self._lambda_count):
            (moments,) = inputs.design.least_squares_moments(loss.y, held_out.training_loss(loss).weights, [None])
        if held_out is None:
            sample = inputs.sample(moments)
        else:
            sample = sample_of(
                inputs.design, loss, inputs.names, inputs.prepared.fit_intercept, moments, held_out.training_loss
            )
        return inputs.adapted(sample), sample

    def curves(self, jobs: list[Job], beside: Sequence[Callable[[], None]] = ()) -> list[list[Curve]]:
        """For each job, a curve for each blend. The tasks `beside` share the threads with the folds."""
        inputs, count = self._inputs, len(self._folds)
        self._progress.expect(count * sum(len(lambdas) for _, lambdas in jobs))
        tasks: list[Callable[[], Any]] = [*beside, *(partial(self._score_fold, k, jobs) for k in range(count))]
        most, design = partial(most_at_once, inputs, reads_rows=not self._fold_moments), inputs.design
        useful = count if design.generous_width else min(count, design.workers.count)
        # Where the worst case would leave many threads idle, one fold goes first to show how wide the fits get.
        first = [tasks.pop(len(beside))()] if 2 * most() < min(most(width=0), useful) else []
        limit = most(width=int(1.3 * self._widest)) if first else most()
        by_fold = first + design.together(tasks, limit)[len(beside) :]
        return [
            [self._curve(job, blend, [each[j][b] for each in by_fold]) for b, blend in enumerate(inputs.blends)]
            for j, job in enumerate(jobs)
        ]

    def _curve(self, job: Job, blend: float, scores: list[_Scores]) -> Curve:
        errors, measure = np.array([score.errors for score in scores]), self._measure
        mean, se = summarised(errors, self._folds, self._weights)
        loss = measure.outcomes.loss
        # Every model pays alike for an outlier, so the fold that happens to hold one says nothing about their errors.
        if measure.kind == "deviance" and (outlying := loss.family.outlying_deviances(loss)) is not None:
            shared = [[np.average(outlying[fold.test], weights=self._weights[fold.test])] for fold in self._folds]
            se = summarised(errors - shared, self._folds, self._weights)[1]
        converged = np.all([score.converged for score in scores], axis=0)
        predictions = (
            out_of_fold(self._folds, [s.means for s in scores], len(self._weights)) if self._predicts else None
        )
        return Curve(*job, mean, se, converged, errors, measure.name, measure.is_gain, blend, predictions)

    def _score_fold(self, k: int, jobs: list[Job]) -> list[list[_Scores]]:
        fold = self._folds[k]
        try:
            inputs, sample = self.posed(fold)
            estimator = partial(Estimator, inputs, sample, is_reported=False, has_own_grid=self._has_own_grid)
            return [self._score_path(k, estimator(mix), grid) for mix, grid in jobs]
        except SeparationError as error:
            raise SeparationError(f"when fold {fold.name} is held out, {error}", error.columns) from None

    def _score_path(self, k: int, estimator: Estimator, lambdas: Floats) -> list[_Scores]:
        (lambdas, places), blends, done = descending(lambdas), self._inputs.blends, 0
        shape = len(blends), len(lambdas)
        errors, converged = np.full(shape, np.nan), np.ones(shape, bool)
        means = np.full(
            (*shape, *self._inputs.loss.family.lanes, len(self._folds[k].test) if self._predicts else 0), np.nan
        )
        for batches in estimator.solve(lambdas, blends, may_stop=True):
            for b, batch in enumerate(batches):
                if len(batch.lambdas):
                    span = b, slice(done, done + len(batch.lambdas))
                    errors[span], means[span] = self._held_out(k, estimator.solver.problem.sample, batch)
                    converged[span] = batch.converged
            done += (count := max(len(batch.lambdas) for batch in batches))
            self._widest = max(self._widest, len(batches[0].columns))
            self._progress.advance(count)
        self._progress.advance(len(lambdas) - done)
        return list(map(_Scores, errors[:, places], converged[:, places], means[:, places]))

    def _held_out(self, k: int, sample: Sample, batch: Batch) -> tuple[Floats, Floats | float]:
        """The measure on fold `k` under each model, and its predictions if they are wanted."""
        is_plain = self._measure.kind == "deviance" and not self._predicts
        is_plain &= not (sample.family.joins_rows or self._inputs.scored.loss.family.learnt_settings)
        if is_plain and self._fold_moments and sample.moments_resolve(batch.points):
            coefs = np.zeros((len(batch.lambdas), len(sample.scale)))
            coefs[:, batch.columns] = batch.points[:, 1:] / sample.scale[batch.columns]
            centre = np.append(sample.centre, sample.y_shift)
            return self._fold_moments[k].mean_squared_errors(centre, batch.points[:, 0], coefs), np.nan
        fold, measure, family = self._folds[k], self._measure, sample.family
        if is_plain:  # the compiled loss is quicker, and y's mean costs it no digits
            columns, points = _in_use(sample, batch, fold.test)
            loss = sample.loss_on(columns, sample.loss.rows(fold.test).reweighted(self._weights[fold.test]))
            return 2 * np.maximum(losses_at(columns, loss, points), 0), np.nan
        size = len(self._weights) if family.joins_rows else len(fold.test) * family.n_outputs
        if len(batch.lambdas) > (most := max(_SCORED_AT_ONCE // size, 4)):
            parts = [self._held_out(k, sample, batch.select(span)) for span in spans(len(batch.lambdas), most)]
            errors, means = zip(*parts, strict=True)
            return np.concatenate(errors), np.concatenate(means) if self._predicts else np.nan
        levels = sample.levels
        if not sample.family.has_intercept:  # nothing has made up for the centring
            levels = batch.points[:, 1:] @ (sample.centre / sample.scale)[batch.columns, None]
        scores, etas = measure.on_fold(fold, lambda rows: linear_predictors(sample, batch, rows) + levels)
        return scores, measure.means(fold.test, etas) if self._predicts else np.nan


def linear_predictors(sample: Sample, batch: Batch, rows: Any) -> Floats:
    """Model × row, without the offset and the sample's `levels`."""
    columns, points = _in_use(sample, batch, rows)
    return columns.times(points)


def _in_use(sample: Sample, batch: Batch, rows: Any) -> tuple[Columns, Floats]:
    used = np.flatnonzero(batch.points[:, 1:].any(axis=0))
    return sample.columns(batch.columns[used], rows=rows), batch.points[:, np.append(0, 1 + used)]


def summarised(errors: Floats, folds: list[Fold], weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean over the folds, and its standard error. Repeats add no rows, so they do not shrink that."""
    shares = np.array([weights[fold.test].sum() for fold in folds])
    shares /= shares.sum()
    mean, unit, count = shares @ errors, np.abs(errors).max(axis=0) + 1e-300, len(folds) / (1 + folds[-1].repeat)
    return mean, unit * np.sqrt(shares @ ((errors - mean) / unit) ** 2 / (count - 1 or np.nan))


def out_of_fold(folds: list[Fold], means: list[Floats], n_rows: int) -> Floats:
    """Row × any output × model, from each fold's transpose."""
    sums = np.zeros((n_rows, *means[0].T.shape[1:]))
    for fold, values in zip(folds, means, strict=True):
        np.add.at(sums, fold.test, values.T)
    return (sums.T / np.bincount(np.concatenate([fold.test for fold in folds]), minlength=n_rows)).T


def most_at_once(inputs: Inputs, *, reads_rows: bool, width: int = MOST_COLUMNS) -> int:
    """Each running fold holds a working set, so on large data spare threads help with its passes instead."""
    design, family = inputs.design, inputs.loss.family
    per_column = 100 if family.is_by_row and inputs.form.is_plain else 250 * family.n_outputs
    per_row = 60 * family.n_outputs + 200 * family.joins_rows + 100 * inputs.learns_in_folds
    each = (
        design.working_bytes(width)
        + per_column * design.n_columns
        + 2 * design.nbytes * inputs.copies_in_folds
        + per_row * design.n_rows * reads_rows
    )
    return max(1, int(min(design.spare_bytes // each, design.most_fits)))
