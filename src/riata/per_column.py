"""The options that have a value for each column: penalty factors and bounds."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.errors import InputError, listing
from riata.names import NumberedNames
from riata.options import PenaltyOptions
from riata.tables.encoding import names_of


def free_terms(options: PenaltyOptions, lam: float | None) -> Callable[[Any], bool]:
    """Which of a table's terms have no penalty."""
    factors = options.penalty_factor
    if isinstance(factors, Mapping) and lam != 0:
        free = {name for name, factor in factors.items() if isinstance(factor, numbers.Real) and factor == 0}
        return lambda term: not free.isdisjoint(names_of(term))
    return lambda term: lam == 0 or (isinstance(factors, numbers.Real) and factors == 0)


def factors_and_bounds(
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
