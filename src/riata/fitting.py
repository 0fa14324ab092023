"""Runs an estimator on checked inputs, and gathers its batches into a path."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from riata.arrays import Array, Floats, Indices
from riata.estimator import Estimator, Finisher
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import Baseline, Model, Path, Rows, Schema
from riata.sharded import Sharded
from riata.solve import Batch, Problem, Sample, Solver, automatic_grid, solve_one


def schema_of(inputs: Inputs, sample: Sample, aliased: Indices, blend: float) -> Schema:
    names = tuple(inputs.names[j] for j in sample.whole_columns(aliased).tolist())
    schema = Schema.of(inputs.prepared, sample, inputs.outcomes, inputs.call, names, inputs.recipe(sample, blend))
    if not inputs.is_learnt:
        return schema
    n_rows = int(np.count_nonzero(inputs.outcomes.loss.weights))
    return replace(
        schema, layout=inputs.layout, expansion=inputs.expansion, n_rows=n_rows, n_outliers=inputs.n_outliers
    )


def _explained(losses: Floats, sample: Sample) -> Floats:
    return 1 - losses / sample.null_loss if sample.null_loss > 0 else np.zeros(len(losses))


def fit_one(inputs: Inputs, sample: Sample, l1_ratio: float, lam: float) -> Model:
    return model_of(inputs, l1_ratio, *solve_one(inputs.problem(sample, l1_ratio), lam))


def model_of(inputs: Inputs, l1_ratio: float, problem: Problem, batch: Batch, aliased: Indices) -> Model:
    sample, lam = problem.sample, float(batch.lambdas[0])
    (batch,) = Finisher(inputs, problem, inputs.blends).finish(batch, may_stop=False)
    (intercept,), index, (values,) = problem.in_user_units(batch)
    coef, schema = (
        np.zeros(len(inputs.names) * sample.family.n_outputs),
        schema_of(inputs, sample, aliased, *inputs.blends),
    )
    coef[index] += values  # adding turns −0 into 0
    facts = bool(batch.converged[0]), float(batch.kkt[0]), float(_explained(batch.losses, sample)[0])
    model = Model(*schema.shaped(coef, intercept), lam, l1_ratio, *facts, schema)  # type: ignore[arg-type]
    if not sample.family.joins_rows:
        return model
    return replace(model, _baseline=Baseline.of(inputs.design, inputs.outcomes.loss, coef))


def fit_path(inputs: Inputs, l1_ratio: float, grid: int | Floats, progress: Progress) -> Path:
    estimator = Estimator(*inputs.posed(grid_size(grid)), l1_ratio, has_own_grid=isinstance(grid, int))
    progress.expect(grid_size(grid))
    builder = PathBuilder(estimator, *inputs.blends)
    builder.extend(grid_of(estimator, grid), progress, may_stop=isinstance(grid, int))
    return builder.build()


def grid_size(grid: int | Floats) -> int:
    return grid if isinstance(grid, int) else len(grid)


def grid_of(estimator: Estimator, grid: int | Floats) -> Floats:
    if not isinstance(grid, int):
        return grid
    assert isinstance(estimator.solver, Solver)
    return automatic_grid(estimator.solver, grid)


def descending(lambdas: Floats) -> tuple[Floats, Array]:
    """The values in the order that the solver needs, and the positions that restore the given order."""
    order = np.argsort(-lambdas, kind="stable")
    return lambdas[order], np.argsort(order)


def _compressed(columns: Indices, coefs: Floats) -> tuple[Array, Array, Array]:
    """The non-zero values of each row in the order of their columns, those columns, and each row's count."""
    if (columns[1:] < columns[:-1]).any():
        order = columns.argsort()
        columns, coefs = columns[order], coefs[:, order]
    used, indices = coefs != 0, np.empty(coefs.shape, np.int32)
    indices[:] = columns
    if used.all():
        return coefs.ravel(), indices.ravel(), np.full(len(coefs), len(columns))
    return coefs[used], indices[used], used.sum(axis=1)


class PathBuilder:
    def __init__(self, estimator: Estimator, blend: float) -> None:
        self._estimator, self._blend = estimator, blend
        self._parts: list[tuple[Array, ...]] = []
        self._places = np.empty(0, np.intp)

    def __len__(self) -> int:
        return len(self._places)

    def extend(self, lambdas: Floats, progress: Progress, *, may_stop: bool = True) -> None:
        (lambdas, places), count = descending(lambdas), 0
        for (batch,) in self._estimator.solve(lambdas, [self._blend], may_stop=may_stop):
            intercepts, index, coefs = self._estimator.solver.problem.in_user_units(batch)
            facts = batch.lambdas, intercepts, batch.converged, batch.kkt, batch.losses
            self._parts.append((*_compressed(index, coefs), *facts))
            count += len(batch.lambdas)
            progress.advance(len(batch.lambdas))
        self._places = np.concatenate([self._places, len(self._places) + places[places < count]])

    def build(self) -> Path:
        inputs, solver, places = self._estimator.inputs, self._estimator.solver, self._places
        sample, l1_ratio = solver.problem.sample, self._estimator.l1_ratio
        values, indices, counts, *facts = (
            self._parts[0] if len(self._parts) == 1 else map(np.concatenate, zip(*self._parts, strict=True))
        )
        lambdas, intercepts, converged, kkt, losses = (fact[places] for fact in facts)
        starts = np.append(0, counts.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)
        coefs = sparse.csr_array(
            (values, indices, starts), shape=(len(places), len(inputs.names) * sample.family.n_outputs)
        )
        schema, explained = schema_of(inputs, sample, solver.aliased, self._blend), _explained(losses, sample)
        coefs = coefs if (np.diff(places) == 1).all() else coefs[places]
        # Only a ridge part, or a dispersion that the deviance does not give, makes the criteria need the rows.
        needs_rows = l1_ratio < 1 or (sample.family.estimates_dispersion and not sample.family.is_least_squares)
        needs_rows = (needs_rows and sample.family.is_by_row) or sample.family.joins_rows  # for the baseline hazards
        rows = (
            Rows(inputs.matrix, inputs.outcomes, inputs.options.n_jobs, sample.moments, sample.mean)
            if needs_rows and not isinstance(inputs.loss.y, Sharded)
            else None
        )
        return Path(lambdas, coefs, intercepts, converged, kkt, explained, l1_ratio, schema, rows)
