"""Gives each column of a table its part in a call: predictor, response, weights and so on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riata.errors import InputError
from riata.tables.encoding import Encoding
from riata.tables.expressions import Categories, Expression
from riata.tables.formula import Formula
from riata.tables.frame import Frame, Labels, is_table
from riata.workers import Workers


@dataclass(frozen=True, eq=False)
class Layout:
    """How a fit read its table."""

    encoding: Encoding
    formula: str | None
    has_intercept: bool
    responses: tuple[Expression, ...]
    roles: Mapping[str, str]
    """The column behind each option that named one, such as `exposure`."""

    def read(self, table: object, given: Mapping[str, Any]) -> tuple[Frame, dict[str, Any]]:
        """The predictors, and the `given` options. One that is None comes from the column that the fit used."""
        if not is_table(table):
            raise InputError(f"the fit was on a table, so X must be one too, not a {type(table).__name__}")
        require_aligned({"X": table, **given})
        known = Frame.names_in(table)
        named = {role: name for role, name in self.roles.items() if given.get(role, "") is None and name in known}
        responses = self.responses if given.get("y", "") is None else ()
        return _read(table, self.encoding.variables, responses, {**given, **named}, Workers())


class Bound(NamedTuple):
    layout: Layout
    frame: Frame
    matrix: Any
    per_row: dict[str, Any]
    """y and the other options, with columns in place of their names."""


def bind(
    table: object, text: str | None, given: Mapping[str, Any], fit_intercept: bool, most_columns: int, workers: Workers
) -> Bound:
    """`given` holds y and the options that have a value for each row."""
    roles = {role: value for role, value in given.items() if isinstance(value, str) and role != "y"}
    target = _names(given["y"])
    free = [name for name in Frame.names_in(table) if name not in (*roles.values(), *target)]
    formula = Formula.of_columns(free) if text is None else Formula.parse(text, free)
    if bool(formula.responses) == (given["y"] is not None):
        raise InputError('name the response once: as y, or on the left of a formula such as "y ~ a + b"')
    formula = Formula(formula.responses, formula.terms, formula.has_intercept and fit_intercept)
    responses = formula.responses or tuple(Expression(name, is_name=True) for name in target)
    predictors = [name for factor in formula.factors for name in factor.variables]
    frame, per_row = _read(table, predictors, responses, given, workers)
    if not frame.n_rows:
        raise InputError("X has no rows")
    encoding, matrix = Encoding.learn(formula, frame, most_columns, workers)
    return Bound(Layout(encoding, text, formula.has_intercept, responses, roles), frame, matrix, per_row)


def require_aligned(arguments: Mapping[str, Any]) -> None:
    """Rows are paired by position, which would be a mistake for pandas objects whose indexes differ."""
    indexed = [(name, value.index) for name, value in arguments.items() if hasattr(type(value), "iloc")]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise InputError(
                f"{name} and {first} have different pandas indexes, so their rows may not match; "
                f"align them, as in {name}.loc[{first}.index], or pass arrays"
            )


def _names(value: object) -> Sequence[str]:
    """The column names that y stands for. Two labels for a table of two rows would be of no use."""
    if isinstance(value, list | tuple) and 0 < len(value) <= 2 and all(isinstance(name, str) for name in value):
        return value
    return [value] if isinstance(value, str) else []


def _read(
    table: object,
    predictors: Sequence[str],
    responses: Sequence[Expression],
    given: Mapping[str, Any],
    workers: Workers,
) -> tuple[Frame, dict[str, Any]]:
    responses = responses or [Expression(name, is_name=True) for name in _names(given.get("y"))]
    named = {role: value for role, value in given.items() if isinstance(value, str) and role != "y"}
    wanted = [*(name for response in responses for name in response.variables), *predictors, *named.values()]
    frame = Frame.read(table, list(dict.fromkeys(wanted)), workers)
    per_row = {**given, **{role: frame.values(name) for role, name in named.items()}}
    if responses:
        columns = [_plain(response.evaluate(frame, {})) for response in responses]
        per_row["y"] = columns[0] if len(columns) == 1 else np.column_stack(np.broadcast_arrays(*columns))
    return Frame({name: frame.columns[name] for name in predictors}, frame.n_rows), per_row


def _plain(value: Any) -> Any:
    value = value.labels if isinstance(value, Categories) else value
    return value.values() if isinstance(value, Labels) else value
