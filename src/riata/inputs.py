"""Checks a call's data and options once, at the edge, and turns them into the solver's terms."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riata import checks, families
from riata.arrays import Floats
from riata.design import Design, Moments, as_design
from riata.errors import InputError, listing
from riata.families import Loss
from riata.names import NumberedNames
from riata.options import PenaltyOptions
from riata.outcomes import Outcomes
from riata.penalties import ElasticNet
from riata.preparation import Prepared
from riata.solve import Problem, Sample
from riata.tables.encoding import names_of

MOST_LAMBDAS = 100_000


@dataclass(frozen=True)
class Inputs:
    design: Design
    loss: Loss
    names: Sequence[str]
    outcomes: Outcomes
    factors: Floats
    lower: Floats
    upper: Floats
    options: PenaltyOptions
    prepared: Prepared
    call: str
    _penalties: dict[float, ElasticNet] = field(default_factory=dict)  # by mix, shared between folds

    @classmethod
    def check(cls, design: Design, prepared: Prepared, options: PenaltyOptions, call: str) -> Inputs:
        checks.whole_number(options.seed, "seed", 0)
        checks.number(options.tol, "tol", 1e-16, 0.1)
        names, outcomes = prepared.names(design), _penalised_outcomes(design.n_rows, prepared.per_row, options)
        loss = outcomes.loss
        if loss.family.is_least_squares and loss.offset is not None:
            loss = replace(loss, y=loss.y - loss.offset, offset=None)
        groups = prepared.layout.encoding.groups() if prepared.layout else {}
        return cls(design, loss, names, outcomes, *_factors_and_bounds(options, names, groups), options, prepared, call)

    @property
    def imputes(self) -> bool:
        return self.prepared.bound is not None and self.prepared.bound.unfilled is not None

    def design_for(self, training: Loss) -> Design:
        """X with the imputed values that these training rows alone would give."""
        assert self.prepared.bound is not None
        trials = self.outcomes.trials
        weights = training.weights if trials is None else training.weights / np.where(trials > 0, trials, 1)
        return as_design(self.prepared.bound.refilled(weights), self.design.workers)

    def prefers_moments(self, lambda_count: int) -> bool:
        """Whether one pass for all covariances beats a working set, which needs only some of them."""
        design = self.design
        widest = 2000 if lambda_count >= 20 and not design.is_sparse else 400
        return self.loss.family.is_least_squares and design.n_columns <= min(design.n_rows, widest)

    def sample(self, moments: Moments | None) -> Sample:
        return checked_sample(self.design, self.loss, self.names, self.prepared.fit_intercept, moments)

    def problem(self, sample: Sample, l1_ratio: float) -> Problem:
        if l1_ratio not in self._penalties:
            self._penalties[l1_ratio] = ElasticNet.mix(l1_ratio, self.factors, self.lower, self.upper)
        penalty, options = self._penalties[l1_ratio], self.options
        return Problem.pose(sample, penalty, options.standardize, options.standardize_response, float(options.tol))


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


def _penalised_outcomes(n_rows: int, per_row: Mapping[str, Any], options: PenaltyOptions) -> Outcomes:
    family = families.resolve(options.family, options.link)
    if not family.suits_a_penalty:
        reason = (
            "its shape must be given, as in NegativeBinomial(2)"
            if family.learnt_settings
            else "its loss is not convex for all coefficients"
        )
        raise InputError(
            f"{family.title} with the {family.link} link cannot be penalised: {reason}. "
            "fit_glm fits it without a penalty"
        )
    if options.standardize_response and not family.is_least_squares:
        raise InputError(f"standardize_response is for the gaussian family, not {family.name}")
    return Outcomes.check(n_rows, family, *(per_row[key] for key in ("y", "weights", "offset", "exposure")))


def free_terms(options: PenaltyOptions, lam: float | None) -> Callable[[Any], bool]:
    """Which of a table's terms have no penalty."""
    factors = options.penalty_factor
    if isinstance(factors, Mapping) and lam != 0:
        free = {name for name, factor in factors.items() if isinstance(factor, numbers.Real) and factor == 0}
        return lambda term: not free.isdisjoint(names_of(term))
    return lambda term: lam == 0 or (isinstance(factors, numbers.Real) and factors == 0)


def _factors_and_bounds(
    options: PenaltyOptions, names: Sequence[str], groups: Mapping[str, list[int]]
) -> tuple[Floats, Floats, Floats]:
    count, factor = len(names), options.penalty_factor
    if type(factor) is float and factor == 1 and options.lower is None and options.upper is None:
        return np.ones(count), np.full(count, -np.inf), np.full(count, np.inf)
    factors = _per_column(options.penalty_factor, "penalty_factor", names, groups, 1.0)
    lower, upper = (
        _per_column(options.lower, "lower", names, groups, -np.inf),
        _per_column(options.upper, "upper", names, groups, np.inf),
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


def _per_column(
    given: object, option: str, names: Sequence[str], groups: Mapping[str, list[int]], default: float
) -> Floats:
    values = np.full(len(names), default)
    if given is None:
        return values
    if isinstance(given, Mapping):
        find = (
            names.index if isinstance(names, NumberedNames) else {name: j for j, name in enumerate(names)}.__getitem__
        )
        for key, value in given.items():
            try:
                position = range(len(names))[key] if isinstance(key, int | np.integer) else groups.get(key) or find(key)
            except (LookupError, ValueError):
                raise InputError(f"{option} names {key!r}, but the columns are {listing(names)}") from None
            values[position] = checks.number(value, f"{option} for {key!r}", -np.inf, np.inf)
        return values
    numbers = checks.real(checks.array(given, option), option)
    if numbers.shape not in ((), values.shape):
        raise InputError(
            f"{option} must be one number, one per column ({len(names):,}) or a dict by name, "
            f"not of shape {numbers.shape}"
        )
    values[:] = numbers
    if np.isnan(values).any():
        raise InputError(f"{option} is NaN for column {names[int(np.isnan(values).argmax())]!r}")
    return values
