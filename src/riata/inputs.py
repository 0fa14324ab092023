"""Checks a call's data and options once, at the edge, and turns them into the solver's terms."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from riata import checks, families
from riata.arrays import Array, Floats
from riata.design import Design, Moments, as_design
from riata.errors import InputError, listing
from riata.families import Loss
from riata.names import NumberedNames, column_names
from riata.options import PenaltyOptions
from riata.outcomes import Outcomes
from riata.penalties import ElasticNet
from riata.solve import Problem, Sample
from riata.workers import Workers, available_cores

Result = TypeVar("Result")

MOST_LAMBDAS = 100_000
_LONG_JOB_BYTES = 4 << 20


@dataclass(frozen=True)
class Inputs:
    design: Design
    loss: Loss
    names: Sequence[str]
    classes: Array | None
    factors: Floats
    lower: Floats
    upper: Floats
    options: PenaltyOptions
    _penalties: dict[float, ElasticNet] = field(default_factory=dict)  # by mix, shared between folds

    @classmethod
    def check(cls, design: Design, y: object, options: PenaltyOptions) -> Inputs:
        checks.whole_number(options.seed, "seed", 0)
        options = replace(options, tol=checks.number(options.tol, "tol", 1e-16, 0.1))
        names = column_names(options.feature_names, design.n_columns)
        loss, classes = _penalised_outcomes(design.n_rows, y, options)
        return cls(design, loss, names, classes, *_factors_and_bounds(options, names), options)

    def prefers_moments(self, lambda_count: int) -> bool:
        """Whether one pass for all covariances beats a working set, which needs only some of them."""
        design = self.design
        widest = 2000 if lambda_count >= 20 and not design.is_sparse else 400
        return self.loss.family.is_least_squares and design.n_columns <= min(design.n_rows, widest)

    def sample(self, moments: Moments | None) -> Sample:
        return checked_sample(self.design, self.loss, self.names, self.options.fit_intercept, moments)

    def problem(self, sample: Sample, l1_ratio: float) -> Problem:
        if l1_ratio not in self._penalties:
            self._penalties[l1_ratio] = ElasticNet.mix(l1_ratio, self.factors, self.lower, self.upper)
        penalty, options = self._penalties[l1_ratio], self.options
        return Problem.pose(sample, penalty, options.standardize, options.standardize_response, options.tol)


def checked_sample(
    design: Design, loss: Loss, names: Sequence[str], fit_intercept: bool, moments: Moments | None = None
) -> Sample:
    """All rows, standardised. This is the first pass over X, so it also checks X."""
    sample = Sample(design, loss, names, fit_intercept, moments)
    size = np.abs(sample.mean) + sample.deviation
    if not size.max(initial=0) <= checks.LARGEST / design.n_rows or not loss.weights.all():
        design.require_usable(names)
    if (tiny := (size > 0) & (size < checks.SMALLEST)).any():
        name = names[int(tiny.argmax())]
        raise InputError(f"column {name!r} of X is smaller than the limit of {checks.SMALLEST:g}; rescale it")
    return sample


def run_on(X: object, n_jobs: object, job: Callable[[Design], Result], *, may_be_empty: bool = False) -> Result:
    """Runs `job` on X with threads of its own."""
    team = Workers(thread_count(n_jobs))
    design = as_design(X, team, may_be_empty=may_be_empty)
    long = design.is_sparse or 8 * design.n_rows * design.n_columns > _LONG_JOB_BYTES
    return team.run(lambda: job(design), long=long)


def thread_count(n_jobs: object) -> int:
    if n_jobs is None or (isinstance(n_jobs, numbers.Integral) and n_jobs == -1):
        return available_cores()
    return min(checks.whole_number(n_jobs, "n_jobs (if not -1 or None)", 1), 256)


def grid(lambdas: object) -> int | Floats:
    """The size of an automatic grid, or the user's own values."""
    if lambdas is None:
        return 100
    if isinstance(lambdas, numbers.Integral):
        return checks.whole_number(lambdas, "lambdas, as a count,", 2, MOST_LAMBDAS)
    if isinstance(lambdas, numbers.Real):
        raise InputError(f"lambdas must be a count or a sequence; for one value, use [{lambdas}] or riata.fit")
    values = checks.non_negative(lambdas, "lambdas")
    if not 0 < len(values) <= MOST_LAMBDAS:
        raise InputError(f"lambdas must have from 1 to {MOST_LAMBDAS:,} values, not {len(values):,}")
    return values


def _penalised_outcomes(n_rows: int, y: object, options: PenaltyOptions) -> tuple[Loss, Array | None]:
    family = families.resolve(options.family, options.link)
    if family not in families.PENALISED:
        usual = ", ".join(f"{family.name} ({family.link!r})" for family in families.PENALISED)
        raise InputError(
            f"penalised fits take these families and links: {usual}. fit_glm fits {family.name} ({family.link!r}) "
            "without a penalty"
        )
    if options.standardize_response and not family.is_least_squares:
        raise InputError(f"standardize_response is for the gaussian family, not {family.name}")
    outcomes = Outcomes.check(n_rows, family, y, options.weights, options.offset, options.exposure)
    loss = outcomes.loss
    if family.is_least_squares and loss.offset is not None:
        loss = replace(loss, y=loss.y - loss.offset, offset=None)
    return loss, outcomes.classes


def _factors_and_bounds(options: PenaltyOptions, names: Sequence[str]) -> tuple[Floats, Floats, Floats]:
    factors = _per_column(options.penalty_factor, "penalty_factor", names, 1.0)
    lower, upper = (
        _per_column(options.lower, "lower", names, -np.inf),
        _per_column(options.upper, "upper", names, np.inf),
    )
    for bad, complaint in (
        (factors < 0, "penalty_factor is negative"),
        ((factors > 0) & (factors < checks.SMALLEST), f"penalty_factor is under the limit of {checks.SMALLEST:g}"),
        ((lower > upper) | (lower == np.inf) | (upper == -np.inf), "lower and upper leave no value"),
        ((factors == np.inf) & ((lower > 0) | (upper < 0)), "an infinite penalty_factor forces 0, outside the bounds,"),
    ):
        if bad.any():
            raise InputError(f"{complaint} for column {names[int(bad.argmax())]!r}")
    return factors, lower, upper


def _per_column(given: object, option: str, names: Sequence[str], default: float) -> Floats:
    values = np.full(len(names), default)
    if given is None:
        return values
    if isinstance(given, Mapping):
        find = (
            names.index if isinstance(names, NumberedNames) else {name: j for j, name in enumerate(names)}.__getitem__
        )
        for key, value in given.items():
            try:
                position = range(len(names))[key] if isinstance(key, int | np.integer) else find(key)
            except (LookupError, ValueError):
                raise InputError(f"{option} names {key!r}, but the columns are {listing(names)}") from None
            values[position] = checks.number(value, f"{option} for {key!r}", -np.inf, np.inf)
        return values
    numbers = checks.real(checks.array(given, option), option)
    if numbers.shape not in ((), values.shape):
        raise InputError(
            f"{option} must be one number or one per column ({len(names):,}), not of shape {numbers.shape}"
        )
    values[:] = numbers
    if np.isnan(values).any():
        raise InputError(f"{option} is NaN for column {names[int(np.isnan(values).argmax())]!r}")
    return values
