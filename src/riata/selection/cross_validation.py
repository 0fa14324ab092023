"""Fits every fold at every mix, and scores each on its held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riata.arrays import Flags, Floats
from riata.design import Moments
from riata.errors import SeparationError
from riata.fitting import PathBuilder, descending
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import CV, Curve
from riata.selection.folds import Fold, is_partition
from riata.solve import Batch, Sample, Solver, automatic_grid, continuation

_MOST_MERGED_FOLDS = 100
_EXTENSION = 0.25  # of the grid's first length, each time
_MOST_EXTENSIONS = 8
_WORTH_EXTENDING = 1e-3  # the share by which the error fell over the last few values of λ
_FOLD_BYTES = 96 << 20


def cross_validate(
    inputs: Inputs, folds: list[Fold], l1_ratios: Sequence[float], grid: int | Floats, progress: Progress
) -> CV:
    scorer = _Scorer(inputs, folds, grid if isinstance(grid, int) else len(grid), progress)
    solvers = [Solver(inputs.problem(scorer.sample, l1_ratio)) for l1_ratio in l1_ratios]
    grids = [automatic_grid(solver, grid) if isinstance(grid, int) else grid for solver in solvers]
    builders = [PathBuilder(inputs, solver, l1_ratio) for solver, l1_ratio in zip(solvers, l1_ratios, strict=True)]
    progress.expect(len(grids[0]))
    # With one mix, the fit on all rows need not wait for the choice.
    early = [partial(builders[0].extend, grids[0], progress)] if len(grids) == 1 else []
    curves = scorer.curves(list(zip(l1_ratios, grids, strict=True)), early)
    if isinstance(grid, int):
        curves = [_extended(scorer, curve, max(2, round(grid * _EXTENSION))) for curve in curves]
    # Among equally good mixes, the one nearest to the lasso is the simplest.
    chosen = min(range(len(curves)), key=lambda i: (curves[i].mean[curves[i].index_min], -l1_ratios[i]))
    if len(remaining := curves[chosen].lambdas[len(grids[0]) if early else 0 :]):
        progress.expect(len(curves[chosen].lambdas) - len(grids[0]))
        builders[chosen].extend(remaining, progress)
    path = builders[chosen].build()
    curves[chosen] = replace(curves[chosen], converged=curves[chosen].converged & path.converged)
    return CV(path, curves[chosen], tuple(curves), len(folds))


def _extended(scorer: _Scorer, curve: Curve, step: int) -> Curve:
    """The curve on a longer grid, for as long as its end is the best point and still falling."""
    for _ in range(_MOST_EXTENSIONS):
        end, before = curve.mean[-1], curve.mean[-min(6, len(curve.mean))]
        if (
            curve.index_min < len(curve.lambdas) - 1
            or end > (1 - _WORTH_EXTENDING) * before
            or end < 1e-14 * curve.mean[0]
        ):
            break
        (more,) = scorer.curves([(curve.l1_ratio, continuation(curve.lambdas, step))])
        fields = {
            name: np.append(getattr(curve, name), getattr(more, name))
            for name in ("lambdas", "mean", "se", "converged")
        }
        curve = replace(curve, **fields)
    return curve


@dataclass
class _Scores:
    errors: Floats
    converged: Flags


class _Scorer:
    def __init__(self, inputs: Inputs, folds: list[Fold], lambda_count: int, progress: Progress) -> None:
        self._inputs, self._folds, self._progress = inputs, folds, progress
        design, loss = inputs.design, inputs.loss
        self._by_moments = inputs.prefers_moments(lambda_count)
        self._moments_of = partial(Moments.of, design, loss.y)
        self._fold_moments: list[Moments] = []
        affordable = 8 * len(folds) * design.n_columns**2 <= max(2 * _FOLD_BYTES, design.nbytes // 4)
        if self._by_moments and affordable and len(folds) <= _MOST_MERGED_FOLDS and is_partition(folds, loss.weights):
            # One pass serves everything: a training set's moments are those of the other folds, merged.
            self._fold_moments = design.workers.map(lambda fold: self._moments_of(loss.weights, fold.test), folds)
        self.sample = inputs.sample(self._moments(None))

    def _moments(self, held_out: int | None) -> Moments | None:
        if self._fold_moments:
            return Moments.merged([part for k, part in enumerate(self._fold_moments) if k != held_out])
        if not self._by_moments:
            return None
        loss = self._inputs.loss
        return self._moments_of((loss if held_out is None else self._folds[held_out].training_loss(loss)).weights)

    def _most_at_once(self) -> int:
        """Each running fold holds a working set, so on large data spare threads help with its passes instead."""
        design = self._inputs.design
        each = min(_FOLD_BYTES, design.nbytes) + 100 * design.n_columns + 60 * design.n_rows * (not self._fold_moments)
        return max(1, int(0.42 * design.nbytes if design.nbytes > 7 * _FOLD_BYTES else 1 << 30) // each)

    def curves(self, jobs: list[tuple[float, Floats]], beside: Sequence[Callable[[], None]] = ()) -> list[Curve]:
        """A curve for each mix and grid. The tasks `beside` share the threads with the folds."""
        design, weights = self._inputs.design, self._inputs.loss.weights
        self._progress.expect(len(self._folds) * sum(len(lambdas) for _, lambdas in jobs))
        tasks = [*beside, *(partial(self._score_fold, k, jobs) for k in range(len(self._folds)))]
        by_fold: list[list[_Scores]] = design.workers.map(lambda task: task(), tasks, self._most_at_once())[
            len(beside) :
        ]  # type: ignore[assignment]
        shares = np.array([weights[fold.test].sum() for fold in self._folds])
        shares /= shares.sum()
        curves = []
        for (l1_ratio, lambdas), scores in zip(jobs, zip(*by_fold, strict=True), strict=True):
            errors = np.array([score.errors for score in scores])
            mean, unit = shares @ errors, errors.max(axis=0) + 1e-300
            se = unit * np.sqrt(shares @ ((errors - mean) / unit) ** 2 / (len(shares) - 1 or np.nan))
            curves.append(Curve(l1_ratio, lambdas, mean, se, np.all([score.converged for score in scores], axis=0)))
        return curves

    def _score_fold(self, k: int, jobs: list[tuple[float, Floats]]) -> list[_Scores]:
        inputs, fold = self._inputs, self._folds[k]
        moments = self._moments(k)
        sample = Sample(
            inputs.design, inputs.loss, inputs.names, inputs.options.fit_intercept, moments, fold.training_loss
        )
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
        if self._fold_moments:
            coefs = np.zeros((len(batch.lambdas), len(sample.scale)))
            coefs[:, batch.columns] = batch.points[:, 1:] / sample.scale[batch.columns]
            centre = np.append(sample.centre, sample.y_shift)
            return self._fold_moments[k].mean_squared_errors(centre, batch.points[:, 0], coefs)
        rows, used = self._folds[k].test, batch.points.any(axis=0)
        used[0] = True
        held_out = sample.loss.rows(rows).reweighted(self._inputs.loss.weights[rows])
        etas = sample.columns(batch.columns[used[1:]], rows=rows).times(batch.points[:, used])
        return 2 * np.maximum(held_out.at(etas).losses, 0)
