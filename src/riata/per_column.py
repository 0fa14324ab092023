"""The options that have a value for each column: penalty factors, bounds and groups."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Floats, Indices
from riata.errors import InputError, listing
from riata.names import NumberedNames
from riata.options import PenaltyOptions
from riata.tables.encoding import Encoding, names_of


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
        for key, position, value in _entries(given, option, names, groups):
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


def group_labels(given: object, names: Sequence[str], encoding: Encoding | None) -> Indices | None:
    """Each column's group, numbered from 0."""
    if given is None:
        return None
    labels = np.arange(len(names))
    if isinstance(given, str):
        if given != "terms" or encoding is None:
            raise InputError(f'feature_groups must be a label for each column or, for a table, "terms"; not {given!r}')
        for span in encoding.spans:
            labels[span] = span.start
    elif isinstance(given, Mapping):
        codes = checks.labels(np.array(list(given.values()), object), "feature_groups")[1]
        entries = _entries(given, "feature_groups", names, encoding.groups() if encoding else {})
        for (_, position, _), code in zip(entries, codes, strict=True):
            labels[position] = len(names) + code
    elif (values := checks.array(given, "feature_groups")).shape == labels.shape:
        return checks.labels(values, "feature_groups")[1]
    else:
        raise InputError(
            f"feature_groups must have a label for each of the {len(names):,} columns, but its shape is {values.shape}"
            + '; for a table, "terms" or a dict by name is easier' * (encoding is not None)
        )
    return np.unique(labels, return_inverse=True)[1]


def positions(given: Any, option: str, names: Sequence[str], groups: Mapping[str, list[int]]) -> Indices:
    """The columns that one name or position stands for, or a list of them; or all for None."""
    if given is None:
        return np.arange(len(names))
    keys = np.array(given, object).ravel().tolist()
    if not keys or any(isinstance(key, bool) or not isinstance(key, str | numbers.Integral) for key in keys):
        raise InputError(f"{option} must list names or positions of columns, not {listing(keys) or 'nothing'}")
    return np.unique(np.hstack([position for _, position, _ in _entries(dict.fromkeys(keys), option, names, groups)]))


def _entries(
    given: Mapping[Any, Any], option: str, names: Sequence[str], groups: Mapping[str, list[int]]
) -> Iterator[tuple[Any, int | list[int], Any]]:
    """Each key of a dict, the columns that it names, and its value."""
    find = names.index if isinstance(names, NumberedNames) else {name: j for j, name in enumerate(names)}.__getitem__
    for key, value in given.items():
        try:
            position = range(len(names))[key] if isinstance(key, int | np.integer) else groups.get(key) or find(key)
        except (LookupError, ValueError):
            raise InputError(f"{option} names {key!r}, but the columns are {listing(names)}") from None
        yield key, position, value
