"""How a fit read its table, which is how it reads new rows too."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from riata import checks
from riata.arrays import Flags, Indices
from riata.errors import InputError
from riata.lazy import lazy
from riata.names import are_names
from riata.tables import missing
from riata.tables.encoding import Encoding
from riata.tables.expressions import Categories, Expression
from riata.tables.frame import Frame, Labels
from riata.tables.missing import Fills
from riata.tables.source import Source, as_numbers
from riata.workers import Workers

_LABEL_ROLES = ("strata", "clusters", "folds", "fold_groups", "time", "split")
_CURE = 'fill them in, or fit with missing="impute"'


class Complete(NamedTuple):
    """The rows that can be used."""

    frame: Frame
    """The predictors alone. They still have their gaps if those are to be imputed."""
    per_row: dict[str, Any]
    """y and the other options that have a value for each row, with columns in place of their names."""
    kept: Indices | None
    """Their places in the table, unless they are all its rows."""


@dataclass(frozen=True, eq=False)
class Layout:
    encoding: Encoding
    formula: str | None = None
    has_intercept: bool = True
    responses: tuple[Expression, ...] = ()
    roles: Mapping[str, str] | None = None
    """The column behind each option that named one, such as `exposure`."""
    labelled: tuple[str, ...] = ()
    """The variables that are read as labels."""
    missing: str = "error"
    fills: Fills | None = None

    def read(self, source: Source, given: Mapping[str, Any], *, trusts_numbers: bool = False) -> Complete:
        """An option that is `given` as None comes from the column that the fit used. So does y, if it is among them."""
        roles = (self.roles or {}).items()
        given = {**given, **{role: name for role, name in roles if given.get(role, "") is None and name in source}}
        responses = self.responses if given.get("y", "") is None else named_responses(given.get("y"))
        variables = self.encoding.variables
        frame = read_columns(source, variables, self.encoding.numbers, responses, given, self.labelled, Workers())
        frame = frame.replacing(
            {
                name: Labels.of(frame.columns[name]) if name in self.labelled else as_numbers(frame.columns[name], name)
                for name in variables
            }
        )
        found = complete_rows(frame, variables, responses, given, self.missing, _CURE, trusts_numbers=trusts_numbers)
        return found._replace(frame=self.fills.applied(found.frame)) if self.fills else found

    @property
    def takes_arrays(self) -> bool:
        return self.formula is None and self.encoding.is_plain

    @lazy
    def in_bulk(self) -> Layout:
        """One that gives the same matrix. If each term is a bare column of numbers, they are read without a copy."""
        encoding = self.encoding
        if self.fills or not (encoding.is_plain and list(encoding.column_names()) == encoding.variables):
            return self
        return replace(self, encoding=Encoding((), (), tuple(encoding.variables)))


def require_complete(frame: Frame) -> None:
    """For new rows whose numbers were trusted."""
    missing.require_none(missing.gaps_in(frame), _CURE)


def named_responses(y: Any) -> tuple[Expression, ...]:
    """The columns that y names."""
    names = [y] if isinstance(y, str) else y if are_names(y) else ()
    return tuple(Expression(name, is_name=True) for name in names)


def named_roles(given: Mapping[str, Any]) -> dict[str, str]:
    return {role: value for role, value in given.items() if isinstance(value, str) and role != "y"}


def _outcome_names(responses: Sequence[Expression], given: Mapping[str, Any]) -> list[str]:
    return [*(name for response in responses for name in response.variables), *named_roles(given).values()]


def read_columns(
    source: Source,
    variables: Sequence[str],
    numbers: Sequence[str],
    responses: Sequence[Expression],
    given: Mapping[str, Any],
    labelled: Collection[str],
    workers: Workers,
) -> Frame:
    groups = [name for role, name in named_roles(given).items() if role in _LABEL_ROLES]
    return source.read(
        list(dict.fromkeys([*_outcome_names(responses, given), *variables])), numbers, {*labelled, *groups}, workers
    )


def complete_rows(
    frame: Frame,
    variables: Sequence[str],
    responses: Sequence[Expression],
    given: Mapping[str, Any],
    policy: str,
    cure: str,
    *,
    trusts_numbers: bool = False,
) -> Complete:
    """Applies the `policy` for missing values. Only predictors are imputed; a row that lacks anything else is dropped.

    `trusts_numbers` spares a pass over them, for a caller that will notice a NaN by itself.
    """
    per_row, kept = dict(given) | ({"y": None} if responses else {}), None
    if policy == "error":
        if missing.gaps_in(replace(frame, numbers=())) or not trusts_numbers:
            missing.require_none(missing.gaps_in(frame), cure)
    else:
        arrays = {role: _rows_of(value, role, frame.n_rows) for role, value in per_row.items() if _has_rows(value)}
        outcomes = Frame({name: frame.columns[name] for name in _outcome_names(responses, given)}, frame.n_rows)
        gaps = [*missing.gaps_in(frame if policy == "drop" else outcomes).values(), *map(_gaps_of, arrays.values())]
        if gaps and (lacking := np.logical_or.reduce(gaps)).any():
            kept = np.flatnonzero(~lacking)
            frame, per_row = frame.rows(kept), per_row | {role: values[kept] for role, values in arrays.items()}
    per_row |= {role: frame.values(name) for role, name in named_roles(given).items()}
    if responses:
        columns = [_plain(response.evaluate(frame, {})) for response in responses]
        per_row["y"] = columns[0] if len(columns) == 1 else np.column_stack(np.broadcast_arrays(*columns))
    return Complete(replace(frame, columns={name: frame.columns[name] for name in variables}), per_row, kept)


def _has_rows(value: object) -> bool:
    return not isinstance(value, str) and hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _rows_of(value: object, role: str, n_rows: int) -> Any:
    if len(values := checks.array(value, role)) != n_rows:
        raise InputError(f"{role} has {len(values):,} rows, but X has {n_rows:,}")
    return values


def _gaps_of(values: Any) -> Flags:
    import pandas

    return pandas.isna(values).any(axis=tuple(range(1, values.ndim)))


def _plain(value: Any) -> Any:
    value = value.labels if isinstance(value, Categories) else value
    return value.values() if isinstance(value, Labels) else value
