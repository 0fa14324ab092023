"""Runs the solver on checked inputs, and gathers its batches into a path."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from riata.arrays import Array, Floats, Indices
from riata.design import Moments
from riata.inputs import Inputs
from riata.progress import Progress
from riata.results import Model, Path, Schema
from riata.solve import Problem, Sample, Solver, automatic_grid, solve_one


def _problem(inputs: Inputs, l1_ratio: float, count: int) -> Problem:
    moments = Moments.of(inputs.design, inputs.loss.y, inputs.loss.weights) if inputs.prefers_moments(count) else None
    return inputs.problem(inputs.sample(moments), l1_ratio)


def _schema(inputs: Inputs, sample: Sample, aliased: Indices) -> Schema:
    names = tuple(inputs.names[j] for j in aliased.tolist())
    return Schema.of(inputs.prepared, sample, inputs.outcomes.classes, inputs.call, names)


def _explained(losses: Floats, sample: Sample) -> Floats:
    return 1 - losses / sample.null_loss if sample.null_loss > 0 else np.zeros(len(losses))


def fit_one(inputs: Inputs, l1_ratio: float, lam: float) -> Model:
    problem, batch, aliased = solve_one(_problem(inputs, l1_ratio, 1), lam)
    (intercepts, coefs), coef = problem.in_user_units(batch), np.zeros(len(inputs.names))
    coef[batch.columns] += coefs[0]  # adding turns −0 into 0
    facts = bool(batch.converged[0]), float(batch.kkt[0]), float(_explained(batch.losses, problem.sample)[0])
    return Model(coef, float(intercepts[0]), lam, l1_ratio, *facts, _schema(inputs, problem.sample, aliased))


def fit_path(inputs: Inputs, l1_ratio: float, grid: int | Floats, progress: Progress) -> Path:
    count = grid if isinstance(grid, int) else len(grid)
    solver = Solver(_problem(inputs, l1_ratio, count))
    progress.expect(count)
    builder = PathBuilder(inputs, solver, l1_ratio)
    builder.extend(automatic_grid(solver, grid) if isinstance(grid, int) else grid, progress)
    return builder.build()


def descending(lambdas: Floats) -> tuple[Floats, Array]:
    """The values in the order that the solver needs, and the positions that restore the given order."""
    order = np.argsort(-lambdas, kind="stable")
    return lambdas[order], np.argsort(order)


class PathBuilder:
    def __init__(self, inputs: Inputs, solver: Solver, l1_ratio: float) -> None:
        self._inputs, self._solver, self._l1_ratio = inputs, solver, l1_ratio
        self._parts: list[tuple[Array, ...]] = []
        self._places = np.empty(0, np.intp)

    def extend(self, lambdas: Floats, progress: Progress) -> None:
        lambdas, places = descending(lambdas)
        self._places = np.concatenate([self._places, len(self._places) + places])
        for batch in self._solver.solve(lambdas):
            intercepts, coefs = self._solver.problem.in_user_units(batch)
            order = batch.columns.argsort()
            coefs = coefs[:, order]
            used = coefs != 0
            indices = batch.columns[order].astype(np.int32)[None].repeat(len(used), axis=0)[used]
            facts = batch.lambdas, intercepts, batch.converged, batch.kkt, batch.losses
            self._parts.append((coefs[used], indices, used.sum(axis=1), *facts))
            progress.advance(len(batch.lambdas))

    def build(self) -> Path:
        inputs, sample, places = self._inputs, self._solver.problem.sample, self._places
        values, indices, counts, *facts = map(np.concatenate, zip(*self._parts, strict=True))
        lambdas, intercepts, converged, kkt, losses = (fact[places] for fact in facts)
        starts = np.append(0, counts.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)
        coefs = sparse.csr_array((values, indices, starts), shape=(len(places), len(inputs.names)))
        schema, explained = _schema(inputs, sample, self._solver.aliased), _explained(losses, sample)
        coefs = coefs if (np.diff(places) == 1).all() else coefs[places]
        return Path(lambdas, coefs, intercepts, converged, kkt, explained, self._l1_ratio, schema)
