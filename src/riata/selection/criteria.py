"""The criteria that trade a path's deviance against its effective degrees of freedom."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riata import checks
from riata.arrays import Flags, Floats
from riata.errors import InputError, listing
from riata.families import Family
from riata.lazy import lazy
from riata.results import Path
from riata.results.cv import simplest_within
from riata.selection.degrees import Degrees, are_counts, on_rows, require_degrees, with_degrees
from riata.solve import Batch, Problem, Subproblem

NAMES = ("aic", "aicc", "bic", "ebic", "cp", "gcv", "gic")


@dataclass(frozen=True)
class Criterion:
    path: Path
    name: str
    weight: float
    given_dispersion: float | None
    degrees: Floats | None = None
    """In place of the path's own."""

    @classmethod
    def of(cls, path: Path, name: object, weight: object = None, dispersion: object = None) -> Criterion:
        family, recipe = path.schema.family, path.schema.recipe
        if not isinstance(name, str) or (name := name.lower()) not in NAMES:
            raise InputError(f"the criterion must be one of {listing(NAMES)}, not {name!r}; fit_cv has leave-one-out")
        require_likelihood(family)
        require_degrees(path)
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
                f"criteria need over 3 rows, and there are {recipe.total_weight:g}"
                + " by their total weight; scale the weights so that they count rows" * recipe.has_weights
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
        is_ready = are_counts(self.path) or "effective_df" in vars(self.path)
        return self._least() if is_ready else with_degrees(self.path, self._search)

    def _search(self, degrees: Degrees) -> int:
        """Every criterion rises with the degrees of freedom, so a model that wins against lower bounds has won."""

        def settled(rule: Criterion, pick: Callable[[Criterion], int]) -> Criterion:
            while not degrees.is_known[i := pick(rule := replace(rule, degrees=degrees.least))]:
                degrees.find(i)
            return rule

        rule = self
        if self.name not in ("gcv", "aicc") and self._lacks_dispersion:
            rule = replace(self, given_dispersion=settled(self, Criterion._pilot).dispersion)
        return settled(rule, Criterion._least)._least()

    def _least(self) -> int:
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
            if self._lacks_dispersion:
                return self._profiled + _corrected_charge(counts + 1, n)
            return deviances / self.dispersion + _corrected_charge(counts, n)
        return deviances / self.dispersion + self._charge - n * (name == "cp")

    @property
    def _charge(self) -> Floats:
        rate = {"aic": 2, "cp": 2, "gic": self.weight}.get(self.name, math.log(self._n))
        if self.name != "ebic":
            return rate * self._counts
        return rate * self._counts + 2 * self.weight * math.log(max(self._n_candidates, 1)) * self._n_selected

    @property
    def _lacks_dispersion(self) -> bool:
        return self.given_dispersion is None and self.path.schema.family.estimates_dispersion

    @lazy
    def dispersion(self) -> float:
        return self._dispersion_at(self._pilot()) if self._lacks_dispersion else self.given_dispersion or 1.0

    def _pilot(self) -> int:
        """The model that gives the dispersion: the last if half the rows are left over, and else AICc's choice.

        Refits have searched without shrinking, which AICc does not charge for, so the extended BIC picks theirs.
        """
        path, recipe = self.path, self.path.schema.recipe
        is_complete = not recipe.is_stepwise or self._n_selected.max() == self._n_candidates
        if 2 * (1 + len(path.feature_names)) <= self._n_rows and is_complete:
            pilot = -self._counts if recipe.is_stepwise else path.lambdas
        elif self._can_saturate and self._n_rows < self._n:  # repeating rows makes an exact fit no more telling
            unweighted = replace(path.schema, recipe=replace(recipe, total_weight=self._n_rows))
            return replace(
                self, path=replace(path, schema=unweighted), degrees=self._counts - recipe.fit_intercept
            )._pilot()
        elif recipe.is_stepwise or recipe.blend < 1:
            pilot = self._profiled + replace(self, name="ebic", weight=1.0)._charge
        else:
            pilot = self._profiled + _corrected_charge(self._counts + 1, self._n)
        return int(self._where_eligible(pilot).argmin())

    def _dispersion_at(self, i: int) -> float:
        """Pearson's estimate, as in `fit_glm`."""
        if self.path.schema.family.is_least_squares:
            used_up = self._counts[i] * (self._n / self._n_rows if self._can_saturate else 1)
            return float(self._deviances[i] / (self._n - used_up))

        def job(problem: Problem, batch: Batch) -> float:
            assert self.path._rows is not None
            eta = Subproblem(problem, batch.columns).columns.times(batch.points[i, None])
            _, slopes, curvatures = (outcomes := self.path._rows.outcomes).loss.at(eta)
            pearson = self._n * np.sum(slopes[0] ** 2 / curvatures, where=curvatures > 0)
            if (spare := outcomes.row_weights @ (outcomes.loss.weights > 0) - self._counts[i]) < 1:
                raise InputError("too few rows are left over to estimate the dispersion; give it as dispersion=")
            return float(pearson / spare)

        return on_rows(self.path, job)

    def _where_eligible(self, values: Floats) -> Floats:
        """Where selection could fit every row, a model may use at most half of them."""
        path = self.path
        is_small: Flags = self._counts <= self._n_rows / 2 if self._can_saturate else self._counts < self._n
        return np.where(is_small & (path.converged | ~path.converged.any()) & ~np.isnan(values), values, np.inf)

    @property
    def _n(self) -> float:
        return self.path.schema.recipe.total_weight

    @property
    def _n_rows(self) -> float:
        """Binomial trials are observations of their own, so a model may fit each of their rows."""
        recipe = self.path.schema.recipe
        return min(self._n, recipe.n_used) if recipe.has_weights else self._n

    @property
    def _can_saturate(self) -> bool:
        return self.path.l1_ratio > 0 and 1 + len(self.path.feature_names) >= self._n_rows

    @lazy
    def _counts(self) -> Floats:
        schema, family = self.path.schema, self.path.schema.family
        intercepts = (
            schema.recipe.fit_intercept * family.has_intercept * (family.n_outputs - family.sees_only_differences)
        )
        return (self.path.effective_df if self.degrees is None else self.degrees) + intercepts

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
        if (factors := self.path.schema.recipe.factors) is None:
            return np.ones(self.path.coefs.shape[1], bool)
        return ((factors > 0) & (factors < np.inf)).repeat(self.path.schema.family.n_outputs)

    @property
    def _n_candidates(self) -> int:
        return int(np.count_nonzero(self._is_candidate))

    @property
    def _n_selected(self) -> Floats:
        is_plain = self.path.schema.recipe.factors is None
        return (
            np.diff(self.path.coefs.indptr) * 1.0
            if is_plain
            else (self.path.coefs != 0) @ self._is_candidate.astype(float)
        )


def require_likelihood(family: Family) -> None:
    if not family.has_likelihood:
        raise InputError(f"criteria need a likelihood, and the {family.title} loss is not one; use cross-validation")


def _corrected_charge(counts: Floats, n: float) -> Floats:
    return np.where(counts + 1 < n, 2 * counts * n / (n - counts - 1), np.inf)
