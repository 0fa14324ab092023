"""Effective degrees of freedom along a path."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from riata import training
from riata.arrays import Floats, spans
from riata.errors import InputError
from riata.lazy import lazy
from riata.results import Path
from riata.selection.smoother import Smoother
from riata.solve import Batch, Problem, Subproblem

Result = TypeVar("Result")


def are_counts(path: Path) -> bool:
    """Whether they are simply the coefficients that are neither 0 nor at a bound."""
    return path.l1_ratio == 1 or path.schema.recipe.is_refitted


def require_degrees(path: Path) -> None:
    family, recipe = path.schema.family, path.schema.recipe
    is_smooth = family.is_by_row and (recipe.form.is_plain or not path.l1_ratio)
    is_counted = are_counts(path) and not (recipe.form.has_groups or (family.is_stacked and family.is_quadratic))
    if not (is_smooth or recipe.is_refitted or is_counted):
        raise InputError(
            f"riata has no formula for the degrees of freedom of the {family.title} {recipe.name(path.l1_ratio)}; "
            "choose by cross-validation"
        )


def effective_df(path: Path) -> Floats:
    require_degrees(path)
    return _counts(path) if are_counts(path) else with_degrees(path, Degrees.all)


def _counts(path: Path) -> Floats:
    coefs, recipe = path.coefs, path.schema.recipe
    if (family := path.schema.family).sees_only_differences:  # one coefficient of a full column is redundant
        columns = np.split(coefs.indices // family.n_outputs, coefs.indptr[1:-1])
        return np.array([np.minimum(np.bincount(each), family.n_outputs - 1).sum() for each in columns], float)
    if recipe.lower is None and recipe.upper is None:
        return np.diff(coefs.indptr).astype(float)
    is_free = np.ones(coefs.nnz, bool)
    for bound in recipe.lower, recipe.upper:
        is_free &= bound is None or coefs.data != bound[coefs.indices]
    return np.diff(np.append(0, is_free.cumsum())[coefs.indptr]).astype(float)


def on_rows(path: Path, job: Callable[[Problem, Batch], Result]) -> Result:
    if path._rows is None:
        raise InputError("that needs the training rows, which a saved path lacks; call path.with_data(X, y) first")

    def on_problem(problem: Problem) -> Result:
        problem = problem.pinning(np.array([path.feature_names.index(name) for name in path[0].aliased], np.intp))
        return job(problem, training.as_batch(problem, path.lambdas, path.intercepts, path.coefs))

    return training.on_rows(path._rows, path[-1], on_problem)


def with_degrees(path: Path, job: Callable[[Degrees], Result]) -> Result:
    if path.schema.recipe.blend < 1 and not path.schema.family.is_least_squares:
        raise InputError("a blend of two fits has degrees of freedom only for the lasso or the gaussian family")
    return on_rows(path, lambda problem, batch: job(Degrees(path, problem, batch)))


class Degrees:
    """Each costs a decomposition, so they are found one at a time, and each bounds the others from below."""

    def __init__(self, path: Path, problem: Problem, batch: Batch) -> None:
        self._path, self._problem, self._batch, self._smoother = path, problem, batch, Smoother(problem, batch)
        self._ridges, free = problem.penalty.ridge[batch.columns], self._smoother.free
        if path.schema.recipe.is_corrected and not np.allclose(
            self._ridges[self._ridges > 0], self._ridges.max(initial=0), 1e-9, 0
        ):
            raise InputError(
                "a corrected fit has degrees of freedom only if its standardised columns share one penalty"
            )
        is_ridge = problem.sample.family.is_least_squares and (free == free[0]).all() and self._smoother.is_even
        self._least = self._smoother.ridge_degrees() if is_ridge else np.zeros(len(path))
        self.is_known = np.full(len(path), is_ridge)

    def all(self) -> Floats:
        for i in np.flatnonzero(~self.is_known).tolist():
            self._problem.sample.workers.checkpoint()
            self._least[i] = self._smoother.degrees(i)
        return self.least

    @property
    def least(self) -> Floats:
        """The exact values where they are known, and else lower bounds."""
        recipe, degrees = self._path.schema.recipe, np.maximum(self._least, 0)
        if recipe.is_corrected:
            plain = self._smoother.free[:, self._ridges == 0].sum(axis=1)
            return degrees + self._path.lambdas * self._ridges.max(initial=0) * np.maximum(degrees - plain, 0)
        return degrees if recipe.blend == 1 else recipe.blend * degrees + (1 - recipe.blend) * _counts(self._path)

    def find(self, i: int) -> None:
        """Another model's eigenvalues are at least `ratio` times this one's, but for one per column that it lacks.

        Each eigenvalue's share of the trace is then a convex function of its share here, so Jensen's inequality holds.
        """
        sample, free, lambdas = self._problem.sample, self._smoother.free, self._path.lambdas
        sample.workers.checkpoint()
        self._least[i], self.is_known[i] = self._smoother.degrees(i), True
        falls, rises = self._curvature_changes
        loss_of_curvature = np.where(np.arange(len(free)) > i, falls - falls[i], rises[i] - rises)
        ratio = np.fmin(lambdas[i] / lambdas * np.exp(-loss_of_curvature), 1)
        trace, rank = self._least[i] + sample.fit_intercept, min(np.count_nonzero(free[i]) + 1, sample.n_used)
        lacking = np.count_nonzero(free[i] > free, axis=1)
        bounds = rank * ratio * trace / (rank - trace + ratio * trace) - lacking - sample.fit_intercept
        np.fmax(self._least, bounds - 1e-9, out=self._least, where=~self.is_known)

    @lazy
    def _curvature_changes(self) -> Floats:
        """The running totals of the most that any row's log curvature falls, and rises, from one model to the next."""
        sample, points = self._problem.sample, self._batch.points
        changes = np.zeros((2, len(points)))
        if not sample.family.is_least_squares and len(points) > 1:
            columns = Subproblem(self._problem, self._batch.columns).columns

            def of_rows(rows: slice) -> Floats:
                curvatures = sample.loss.rows(rows).observed_curvatures(columns.read(rows).times(points))
                ratios = curvatures[1:] / curvatures[:-1]  # NaN for a row without weight
                return np.array([1 / np.fmin.reduce(ratios, axis=1), np.fmax.reduce(ratios, axis=1)])

            parts = spans(columns.n_rows, min(columns.block_rows, 8192))
            changes[:, 1:] = np.log(np.fmax.reduce(sample.workers.map(of_rows, parts))).clip(-50, 50)
        return changes.cumsum(axis=1)
