"""What a fit learnt about each factor of its terms, and the ways in which one becomes columns."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices
from riata.errors import InputError, listing
from riata.tables.expressions import Categories, Expression
from riata.tables.frame import Frame, Labels, Level

_IDENTIFIER_ROWS = 20

Values = Indices | list[Array]
"""A categorical factor's level in each row, or a numeric one's columns."""


class Entry(NamedTuple):
    """At most one number in each row."""

    place: int | Indices
    value: Array


@dataclass(frozen=True, eq=False)
class Coding:
    """One factor's columns in one term."""

    expression: Expression
    names: tuple[str, ...]
    places: Indices | None = None
    """Each level's, or each numeric column's, place among `names`. One that is left out has −1."""
    contrasts: Floats | None = None
    """Level × column, if they are not dummies."""

    def entries(self, values: Values) -> list[Entry]:
        if self.contrasts is not None:
            return [Entry(place, column[values]) for place, column in enumerate(self.contrasts.T)]
        assert self.places is not None
        if isinstance(values, list):
            return [
                Entry(place, column) for place, column in zip(self.places.tolist(), values, strict=True) if place >= 0
            ]
        if len(self.names) <= 3:
            return [Entry(place, values == level) for level, place in enumerate(self.places.tolist()) if place >= 0]
        places = self.places[values]
        return [Entry(np.maximum(places, 0), places >= 0)]


@dataclass(frozen=True, eq=False)
class Factor:
    expression: Expression
    state: dict[str, Any]
    """What its transforms learnt, such as knots."""
    levels: tuple[Level, ...] | None
    width: int
    """The number of levels, or of numeric columns."""

    def values(self, frame: Frame) -> Values:
        text, value = self.expression.text, self.expression.evaluate(frame, copy.deepcopy(self.state))
        if self.levels is None:
            columns = list(_numeric(value, text, frame.n_rows).values())
            if len(columns) != self.width:
                raise InputError(f"{text} gives {len(columns)} columns, but gave {self.width} in the fit")
            return columns
        labels = value.labels if isinstance(value, Categories) else value
        return _codes(
            labels if isinstance(labels, Labels) else Labels.of(labels), self.levels, text, "the fit never saw"
        )


@dataclass(frozen=True)
class Learnt:
    """A factor with its values on the training rows, which can be coded with or without a reference level."""

    factor: Factor
    values: Values
    suffixes: tuple[str, ...] = ()
    contrasts: Any = None
    spans_intercept: bool = True

    @classmethod
    def of(cls, expression: Expression, frame: Frame) -> Learnt:
        text, state = expression.text, dict[str, Any]()
        value = expression.evaluate(frame, state)
        if isinstance(value, np.ndarray) and value.dtype.kind in "UO" and value.ndim == 1:
            value = Labels.of(value)
        if isinstance(value, Labels):
            if len(value.levels) > 0.95 * frame.n_rows >= _IDENTIFIER_ROWS:
                raise InputError(
                    f"{text!r} has {len(value.levels):,} distinct labels in {frame.n_rows:,} rows, such as "
                    f"{listing(value.levels[:2])}, like an identifier or numbers stored as text; "
                    "convert it, or leave it out"
                )
            value = Categories(value)
        if isinstance(value, Categories):
            levels = value.labels.levels
            if value.levels is not None:
                _codes(value.labels, value.levels, text, "is not in its `levels`")
                present = set(levels)
                levels = tuple(level for level in dict.fromkeys(value.levels) if level in present)
            codes = _codes(value.labels, levels, text, "")
            return cls(Factor(expression, state, levels, len(levels)), codes, contrasts=value.contrasts)
        columns, metadata = _numeric(value, text, frame.n_rows), getattr(value, "__formulaic_metadata__", None)
        factor = Factor(expression, state, None, len(columns))
        return cls(factor, list(columns.values()), tuple(columns), None, bool(metadata and metadata.spans_intercept))

    def coding(self, reduced: bool) -> Coding:
        expression, levels, count = self.factor.expression, self.factor.levels, self.factor.width
        reduced = reduced and count > 1  # a lone level stays, to be named as aliased
        if levels is None:
            return Coding(
                expression, tuple(expression.text + s for s in self.suffixes[reduced:]), np.arange(count) - reduced
            )
        if self.contrasts is None or not reduced:
            names = tuple(f"{expression.text}[{'T.' * reduced}{level}]" for level in levels[reduced:])
            return Coding(expression, names, np.arange(count) - reduced)
        try:
            matrix = self.contrasts.get_coding_matrix(list(levels), sparse=True).tocoo()
            fields = self.contrasts.get_coding_column_names(list(levels))
        except (ValueError, TypeError) as problem:
            raise InputError(f"{expression.text} cannot be coded: {problem}") from None
        pattern = self.contrasts.get_factor_format(list(levels))
        names = tuple(pattern.format(name=expression.text, field=field) for field in fields)
        if matrix.nnz != len(names) or (matrix.data != 1).any():
            return Coding(expression, names, contrasts=matrix.toarray())
        places = np.full(count, -1)
        places[matrix.row] = matrix.col
        return Coding(expression, names, places)


def _codes(labels: Labels, levels: tuple[Level, ...], text: str, complaint: str) -> Indices:
    if labels.levels == levels:
        return labels.codes
    place = {level: i for i, level in enumerate(levels)}
    codes = np.array([place.get(level, -1) for level in labels.levels], np.int32)[labels.codes]
    if (codes < 0).any():
        row = int(codes.argmin())
        level = labels.levels[labels.codes[row]]
        raise InputError(f"{text!r} is {level!r} in row {row}, a level that {complaint}; it knows {listing(levels)}")
    return codes


def _numeric(value: Any, text: str, n_rows: int) -> dict[str, Array]:
    """The columns of a numeric factor, by the suffix of their names."""
    if isinstance(value, Labels | Categories):
        raise InputError(f"{text!r} holds labels, but held numbers in the fit")
    if isinstance(value, Mapping):
        columns = {f"[{key}]": column for key, column in value.items()}
    elif np.ndim(value) == 2:
        columns = {f"[{j + 1}]": column for j, column in enumerate(np.asarray(value).T)}
    else:
        columns = {"": value}
    for suffix, column in columns.items():
        column = columns[suffix] = checks.real(np.asarray(column), text)
        if column.shape != (n_rows,):
            raise InputError(f"{text} does not give a value for each row")
        if column.dtype.kind == "f" and n_rows and not max(float(column.max()), -float(column.min())) <= checks.LARGEST:
            checks.vector(column, text)
    return columns
