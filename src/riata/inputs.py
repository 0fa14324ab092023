"""Checks a call's data and options once, at the edge, and turns them into the solver's terms."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from riata import checks, families
from riata.arrays import Array, Floats
from riata.design import Design, Moments
from riata.errors import InputError, listing
from riata.families import Loss
from riata.names import NumberedNames, column_names
from riata.options import Options
from riata.penalties import ElasticNet
from riata.solve import Problem, Sample
from riata.workers import available_cores

MOST_LAMBDAS = 100_000


@dataclass(frozen=True)
class Inputs:
    design: Design
    loss: Loss
    names: Sequence[str]
    classes: Array | None
    factors: Floats
    lower: Floats
    upper: Floats
    options: Options
    _penalties: dict[float, ElasticNet] = field(default_factory=dict)  # by mix, shared between folds

    @classmethod
    def check(cls, design: Design, y: object, options: Options) -> Inputs:
        if design.n_rows == 0:
            raise InputError("X has no rows")
        for name in "fit_intercept", "standardize", "standardize_response":
            checks.flag(getattr(options, name), name)
        checks.whole_number(options.seed, "seed", 0)
        options = replace(options, tol=checks.number(options.tol, "tol", 1e-16, 0.1))
        names = column_names(options.feature_names, design.n_columns)
        loss, classes = _loss(design.n_rows, y, options)
        return cls(design, loss, names, classes, *_factors_and_bounds(options, names), options)

    def prefers_moments(self, lambda_count: int) -> bool:
        """Whether one pass for all covariances beats a working set, which needs only some of them."""
        design = self.design
        widest = 2000 if lambda_count >= 20 and not design.is_sparse else 400
        return self.loss.family.is_least_squares and design.n_columns <= min(design.n_rows, widest)

    def sample(self, moments: Moments | None) -> Sample:
        """All rows, standardised. This is the first pass over X, so it also checks X."""
        design, weights = self.design, self.loss.weights
        sample = Sample(design, self.loss, self.names, self.options.fit_intercept, moments)
        if not (np.abs(sample.mean) + sample.deviation).max() <= checks.LARGEST / design.n_rows or not weights.all():
            design.require_usable(self.names)
        size = np.abs(sample.mean) + sample.deviation
        if (tiny := (size > 0) & (size < checks.SMALLEST)).any():
            name = self.names[int(tiny.argmax())]
            raise InputError(f"column {name!r} of X is smaller than the limit of {checks.SMALLEST:g}; rescale it")
        return sample

    def problem(self, sample: Sample, l1_ratio: float) -> Problem:
        if l1_ratio not in self._penalties:
            self._penalties[l1_ratio] = ElasticNet.mix(l1_ratio, self.factors, self.lower, self.upper)
        penalty, options = self._penalties[l1_ratio], self.options
        return Problem.pose(sample, penalty, options.standardize, options.standardize_response, options.tol)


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


def total_offset(n_rows: int, offset: object, exposure: object) -> Floats | None:
    """The offset plus the logarithm of the exposure, which is −∞ for an exposure of 0."""
    total = None if offset is None else checks.vector(offset, "offset", n_rows)
    if exposure is None:
        return total
    with np.errstate(divide="ignore"):
        logs = np.log(checks.non_negative(exposure, "exposure", n_rows))
    return logs if total is None else total + logs


def _loss(n_rows: int, given: object, options: Options) -> tuple[Loss, Array | None]:
    family = families.resolve(options.family, options.link)
    if options.standardize_response and not family.is_least_squares:
        raise InputError(f"standardize_response is for the gaussian family, not {family.name}")
    if options.exposure is not None and family.link != "log":
        raise InputError(
            f'exposure needs a log link, as family="poisson" has; for {family.name}, use offset or weights'
        )
    values = checks.array(given, "y")
    if values.ndim and len(values) != n_rows:
        raise InputError(f"y has {len(values):,} rows, but X has {n_rows:,}")
    y, trials, classes = family.encode(values)
    weights = np.ones(n_rows) if options.weights is None else checks.non_negative(options.weights, "weights", n_rows)
    if trials is not None:
        weights *= trials
    offset = total_offset(n_rows, options.offset, options.exposure)
    if offset is not None and (unexposed := np.isinf(offset)).any():
        if (impossible := unexposed & (y > 0) & (weights > 0)).any():
            raise InputError(f"exposure is 0 in row {impossible.argmax()}, but y is not; drop that row")
        raise InputError(f"exposure is 0 in row {unexposed.argmax()}; such rows say nothing, so drop them")
    if not weights.any():
        raise InputError("all weights are zero" if trials is None else "no row has a positive weight and any trials")
    if family.is_least_squares and offset is not None:
        y, offset = y - offset, None
    if 0 < max(y.max(), -y.min()) < checks.SMALLEST:
        raise InputError(f"y is smaller than the limit of {checks.SMALLEST:g}; rescale it")
    weights /= weights.sum()
    loss = Loss(family, y, family.constants(y), weights, offset)
    family.check_estimable(loss)
    return loss, classes


def _factors_and_bounds(options: Options, names: Sequence[str]) -> tuple[Floats, Floats, Floats]:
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
