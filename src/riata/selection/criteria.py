"""Effective degrees of freedom along a path, and the criteria that trade them against the deviance."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from riata import checks, training
from riata.arrays import Flags, Floats
from riata.errors import InputError, listing
from riata.lazy import lazy
from riata.results import Path
from riata.results.cv import simplest_within
from riata.selection.smoother import Smoother
from riata.solve import Batch, Problem, Subproblem

Result = TypeVar("Result")

NAMES = ("aic", "aicc", "bic", "ebic", "cp", "gcv", "gic")


def effective_df(path: Path) -> Floats:
    recipe, counts = path.schema.recipe, _free_counts(path)
    if path.l1_ratio == 1 or recipe.is_refitted:
        return counts
    if recipe.blend < 1 and not path.schema.family.is_least_squares:
        raise InputError("a blend of two fits has degrees of freedom only for the lasso or the gaussian family")

    def job(problem: Problem, batch: Batch) -> Floats:
        smoother, ridges = Smoother(problem, batch), problem.penalty.ridge[batch.columns]
        if problem.sample.family.is_least_squares and (smoother.free == smoother.free[0]).all():
            degrees = smoother.ridge_degrees()
        else:
            degrees = np.array([smoother.degrees(i) for i in range(len(path))])
        if not recipe.is_corrected:
            return recipe.blend * degrees + (1 - recipe.blend) * counts
        if np.ptp(weights := np.append(ridges[ridges > 0], ridges.max(initial=0))) > 1e-9 * weights[-1]:
            raise InputError(
                "a corrected fit has degrees of freedom only if its standardised columns share one penalty"
            )
        return degrees + path.lambdas * weights[-1] * (degrees - (smoother.free & (ridges == 0)).sum(axis=1))

    return np.maximum(_on_rows(path, job), 0)


def _free_counts(path: Path) -> Floats:
    """The coefficients that are neither 0 nor at a bound."""
    coefs, recipe, is_free = path.coefs, path.schema.recipe, np.ones(path.coefs.nnz, bool)
    for bound in recipe.lower, recipe.upper:
        is_free &= bound is None or coefs.data != bound[coefs.indices]
    return np.diff(np.append(0, is_free.cumsum())[coefs.indptr]).astype(float)


def _on_rows(path: Path, job: Callable[[Problem, Batch], Result]) -> Result:
    if path._rows is None:
        raise InputError("that needs the training rows, which a saved path lacks; call path.with_data(X, y) first")

    def on_problem(problem: Problem) -> Result:
        problem = problem.pinning(np.array([path.feature_names.index(name) for name in path[0].aliased], np.intp))
        return job(problem, training.as_batch(problem, path.lambdas, path.intercepts, path.coefs))

    return training.on_rows(path._rows, path[-1], on_problem)


@dataclass(frozen=True)
class Criterion:
    path: Path
    name: str
    weight: float
    given_dispersion: float | None

    @classmethod
    def of(cls, path: Path, name: object, weight: object = None, dispersion: object = None) -> Criterion:
        family, recipe = path.schema.family, path.schema.recipe
        if not isinstance(name, str) or (name := name.lower()) not in NAMES:
            raise InputError(f"the criterion must be one of {listing(NAMES)}, not {name!r}; fit_cv has leave-one-out")
        if name in ("cp", "gcv") and not family.estimates_dispersion:
            raise InputError(
                f'"{name}" is for families with a dispersion, such as the gaussian; for {family.name}, use "aic"'
            )
        if name == "ebic" and path.l1_ratio == 0:
            raise InputError('"ebic" charges for the search among columns, and ridge selects none; use "bic"')
        if (weight is None and name == "gic") or (weight is not None and name not in ("gic", "ebic")):
            raise InputError(
                '"gic" needs a weight for each degree of freedom, and only "ebic" takes one too, as its gamma'
            )
        if dispersion is not None and name == "gcv":
            raise InputError('"gcv" needs no dispersion')
        if recipe.total_weight <= 3:
            raise InputError(
                f"criteria take the total weight as the number of rows, and it is only {recipe.total_weight:g}; "
                "scale the weights so that they count rows"
            )
        return cls(
            path,
            name,
            1.0 if weight is None else checks.number(weight, "weight", 0, checks.LARGEST),
            None if dispersion is None else checks.number(dispersion, "dispersion", 1e-300, 1e300),
        )

    def values(self) -> Floats:
        with np.errstate(all="ignore"):
            return self._where_eligible(self._formula())

    def best(self) -> int:
        if (values := self.values()).min() == np.inf:
            raise InputError(
                f'"{self.name}" can choose none of these models, since each has too many columns for '
                f"{self._n:g} rows; add larger values of lambda"
            )
        return simplest_within(self.path.lambdas, values, values.min())

    def _formula(self) -> Floats:
        n, name, counts, deviances = self._n, self.name, self._counts, self._deviances
        if name == "gcv":
            return n * deviances / (n - counts) ** 2
        if name == "aicc":
            if self.given_dispersion is None and self.path.schema.family.estimates_dispersion:
                return self._profiled + _corrected_charge(counts + 1, n)
            return deviances / self.dispersion + _corrected_charge(counts, n)
        return deviances / self.dispersion + self._charge - n * (name == "cp")

    @property
    def _charge(self) -> Floats:
        rate = {"aic": 2, "cp": 2, "gic": self.weight}.get(self.name, math.log(self._n))
        if self.name != "ebic":
            return rate * self._counts
        return rate * self._counts + 2 * self.weight * math.log(max(self._n_candidates, 1)) * self._n_selected

    @lazy
    def dispersion(self) -> float:
        """From the largest model if half the rows are left over. With more columns, from the one that AICc picks.

        Refits have searched without shrinking, which AICc does not charge for, so the extended BIC picks theirs.
        """
        path, recipe = self.path, self.path.schema.recipe
        if self.given_dispersion is not None or not path.schema.family.estimates_dispersion:
            return self.given_dispersion or 1.0
        is_complete = not recipe.is_stepwise or self._n_selected.max() == self._n_candidates
        if 2 * (1 + len(path.feature_names)) <= self._n and is_complete:
            pilot = -self._counts
        elif recipe.is_stepwise or recipe.blend < 1:
            pilot = self._profiled + replace(self, name="ebic", weight=1.0)._charge
        else:
            pilot = self._profiled + _corrected_charge(self._counts + 1, self._n)
        return self._dispersion_at(int(np.lexsort([path.lambdas, self._where_eligible(pilot)])[0]))

    def _dispersion_at(self, i: int) -> float:
        """Pearson's estimate, as in `fit_glm`."""
        if self.path.schema.family.is_least_squares:
            return float(self._deviances[i] / (self._n - self._counts[i]))

        def job(problem: Problem, batch: Batch) -> float:
            assert self.path._rows is not None
            eta = Subproblem(problem, batch.columns).columns.times(batch.points[i, None])
            (_, slopes, curvatures), outcomes = problem.sample.loss.at(eta), self.path._rows.outcomes
            pearson = self._n * np.sum(slopes[0] ** 2 / curvatures, where=curvatures > 0)
            if (spare := outcomes.row_weights @ (outcomes.loss.weights > 0) - self._counts[i]) < 1:
                raise InputError("too few rows are left over to estimate the dispersion; give it as dispersion=")
            return float(pearson / spare)

        return _on_rows(self.path, job)

    def _where_eligible(self, values: Floats) -> Floats:
        """Where selection could fit every row, a model may use at most half of them."""
        path, can_saturate = self.path, self.path.l1_ratio > 0 and 1 + len(self.path.feature_names) >= self._n
        is_small: Flags = self._counts <= self._n / 2 if can_saturate else self._counts < self._n
        return np.where(is_small & (path.converged | ~path.converged.any()) & ~np.isnan(values), values, np.inf)

    @property
    def _n(self) -> float:
        return self.path.schema.recipe.total_weight

    @lazy
    def _counts(self) -> Floats:
        return self.path.effective_df + self.path.schema.recipe.fit_intercept

    @lazy
    def _deviances(self) -> Floats:
        """None is less than the rounding error of the others, so that the simplest of several perfect fits wins."""
        null = 2 * self._n * self.path.schema.recipe.null_loss
        return (null or 1.0) * np.maximum(1 - self.path.deviance_ratio, 1e-14)

    @property
    def _profiled(self) -> Floats:
        return self._n * np.log(self._deviances / self._n)

    @lazy
    def _is_candidate(self) -> Flags:
        factors = self.path.schema.recipe.factors
        return np.ones(len(self.path.feature_names), bool) if factors is None else (factors > 0) & (factors < np.inf)

    @property
    def _n_candidates(self) -> int:
        return int(np.count_nonzero(self._is_candidate))

    @property
    def _n_selected(self) -> Floats:
        return (self.path.coefs != 0) @ self._is_candidate.astype(float)


def _corrected_charge(counts: Floats, n: float) -> Floats:
    return np.where(counts + 1 < n, 2 * counts * n / (n - counts - 1), np.inf)
