"""Fits every fold, and scores it on its held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Flags, Floats
from riata.design import Design, Moments
from riata.errors import SeparationError
from riata.fitting import descending
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import Curve
from riata.selection.folds import Fold, is_partition
from riata.solve import Batch, Sample, Solver

_MOST_MERGED_FOLDS = 100
_FOLD_BYTES = 96 << 20  # about what a running fold holds of large data


class _Scores(NamedTuple):
    errors: Floats
    converged: Flags


class Scorer:
    def __init__(self, inputs: Inputs, folds: list[Fold], lambda_count: int, progress: Progress) -> None:
        self._inputs, self._folds, self._progress = inputs, folds, progress
        design, loss = inputs.design, inputs.loss
        self._by_moments = inputs.prefers_moments(lambda_count)
        self._fold_moments: list[Moments] = []
        affordable = 8 * len(folds) * design.n_columns**2 <= max(2 * _FOLD_BYTES, design.nbytes // 4)
        can_merge = self._by_moments and affordable and len(folds) <= _MOST_MERGED_FOLDS and not inputs.imputes
        if can_merge and is_partition(folds, loss.weights):
            # One pass serves everything: a training set's moments are those of the other folds, merged.
            self._fold_moments = design.workers.map(
                lambda fold: Moments.of(design, loss.y, loss.weights, fold.test), folds
            )
        self.sample = inputs.sample(self._moments(design, None))

    def _moments(self, design: Design, held_out: int | None) -> Moments | None:
        if self._fold_moments:
            return Moments.merged([part for k, part in enumerate(self._fold_moments) if k != held_out])
        if not self._by_moments:
            return None
        loss = self._inputs.loss
        return Moments.of(
            design, loss.y, (loss if held_out is None else self._folds[held_out].training_loss(loss)).weights
        )

    def _most_at_once(self) -> int:
        """Each running fold holds a working set, so on large data spare threads help with its passes instead."""
        design = self._inputs.design
        squares = 30 * min(design.n_rows, design.n_columns) ** 2 * (not design.is_sparse)
        each = (
            max(min(_FOLD_BYTES, design.nbytes), squares)
            + 100 * design.n_columns
            + 2 * design.nbytes * self._inputs.imputes
            + 60 * design.n_rows * (not self._fold_moments)
        )
        budget = int(0.42 * design.nbytes) if design.nbytes > 7 * _FOLD_BYTES else 1 << 30
        return max(1, budget // each)

    def curves(self, jobs: list[tuple[float, Floats]], beside: Sequence[Callable[[], None]] = ()) -> list[Curve]:
        """A curve for each mix and grid. The tasks `beside` share the threads with the folds."""
        design, weights = self._inputs.design, self._inputs.loss.weights
        self._progress.expect(len(self._folds) * sum(len(lambdas) for _, lambdas in jobs))
        tasks: list[Callable[[], Any]] = [
            *beside,
            *(partial(self._score_fold, k, jobs) for k in range(len(self._folds))),
        ]
        by_fold = design.workers.map(lambda task: task(), tasks, self._most_at_once())[len(beside) :]
        shares = np.array([weights[fold.test].sum() for fold in self._folds])
        shares /= shares.sum()
        curves = []
        for (l1_ratio, lambdas), scores in zip(jobs, zip(*by_fold, strict=True), strict=True):
            errors = np.array([score.errors for score in scores])
            mean, unit = shares @ errors, errors.max(axis=0) + 1e-300
            se = unit * np.sqrt(shares @ ((errors - mean) / unit) ** 2 / (len(shares) - 1 or np.nan))
            curves.append(
                Curve(l1_ratio, lambdas, mean, se, np.all([score.converged for score in scores], axis=0), errors)
            )
        return curves

    def _score_fold(self, k: int, jobs: list[tuple[float, Floats]]) -> list[_Scores]:
        inputs, fold = self._inputs, self._folds[k]
        design = inputs.design_for(fold.training_loss(inputs.loss)) if inputs.imputes else inputs.design
        moments, fit_intercept = self._moments(design, k), inputs.prepared.fit_intercept
        sample = Sample(design, inputs.loss, inputs.names, fit_intercept, moments, fold.training_loss)
        try:
            return [self._score_path(k, sample, *job) for job in jobs]
        except SeparationError as error:
            raise SeparationError(f"when fold {fold.name} is held out, {error}", error.columns) from None

    def _score_path(self, k: int, sample: Sample, l1_ratio: float, lambdas: Floats) -> _Scores:
        lambdas, places = descending(lambdas)
        errors, converged = [], []
        for batch in Solver(replace(self._inputs.problem(sample, l1_ratio), is_reported=False)).solve(lambdas):
            errors.append(self._held_out_errors(k, sample, batch))
            converged.append(batch.converged)
            self._progress.advance(len(batch.lambdas))
        return _Scores(np.concatenate(errors)[places], np.concatenate(converged)[places])

    def _held_out_errors(self, k: int, sample: Sample, batch: Batch) -> Floats:
        """The weighted mean deviance of fold `k` under each model."""
        if self._fold_moments and sample.moments_resolve(batch.points):
            coefs = np.zeros((len(batch.lambdas), len(sample.scale)))
            coefs[:, batch.columns] = batch.points[:, 1:] / sample.scale[batch.columns]
            centre = np.append(sample.centre, sample.y_shift)
            return self._fold_moments[k].mean_squared_errors(centre, batch.points[:, 0], coefs)
        rows, used = self._folds[k].test, np.flatnonzero(batch.points[:, 1:].any(axis=0))
        held_out = sample.loss.rows(rows).reweighted(self._inputs.loss.weights[rows])
        etas = sample.columns(batch.columns[used], rows=rows).times(batch.points[:, np.append(0, 1 + used)])
        return 2 * np.maximum(held_out.at(etas).losses, 0)
