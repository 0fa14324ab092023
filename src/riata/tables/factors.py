"""What a fit learnt about each factor of its terms, and the ways in which one becomes columns."""

from __future__ import annotations

import contextlib
import copy
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from riata import checks
from riata.arrays import Array, Floats, Indices
from riata.errors import InputError, listing
from riata.tables.expressions import Categories, Expression
from riata.tables.frame import Frame, Labels, Level
from riata.tables.missing import MISSING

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

    def widened(self, shares: Floats) -> tuple[Coding, Any]:
        """A coding with one more level and column, and the matrix that turns that column into the average level."""
        count, names = len(self.names), (*self.names, "")
        if self.contrasts is not None:
            wide, average = (
                replace(self, names=names, contrasts=linalg.block_diag(self.contrasts, 1)),
                shares @ self.contrasts,
            )
        else:
            assert self.places is not None
            wide = replace(self, names=names, places=np.append(self.places, count))
            average = np.bincount(self.places + 1, shares, count + 1)[1:].astype(float)
        return wide, sparse.vstack([sparse.eye_array(count), sparse.csr_array(average[None])])


@dataclass(frozen=True, eq=False)
class Factor:
    expression: Expression
    state: dict[str, Any]
    """What its transforms learnt, such as knots."""
    levels: tuple[Level, ...] | None
    width: int
    """The number of levels, or of numeric columns."""
    shares: Floats | None = None
    """Each level's share of the training weight."""

    @property
    def has_learnt_numbers(self) -> bool:
        return self.levels is None and any(self.state.values())

    def relearnt(self, frame: Frame) -> Factor:
        """With the knots and centres of these rows, unless they have too few distinct values for that.

        A spline keeps its range, outside which it could not score the held-out rows.
        """
        if self.has_learnt_numbers:
            ranges = {
                call: {key: value for key, value in state.items() if key in ("lower_bound", "upper_bound")}
                for call, state in self.state.items()
            }
            with contextlib.suppress(InputError):
                if (factor := Learnt.of(self.expression, frame, None, ranges).factor).width == self.width:
                    return factor
        return self

    def values(self, frame: Frame, averages_unseen: bool = False) -> Values:
        """A level that the fit never saw gets the code `width`, if it may be averaged. An imputed one always may."""
        text, value = self.expression.text, self.expression.evaluate(frame, copy.deepcopy(self.state))
        if self.levels is None:
            columns = list(_numeric(value, text, frame.n_rows).values())
            if len(columns) != self.width:
                raise InputError(f"{text} gives {len(columns)} columns, but gave {self.width} in the fit")
            return columns
        labels = Labels.of(value.labels if isinstance(value, Categories) else value)
        places = _places(labels.levels, self.levels)
        places[(places < 0) & np.array([averages_unseen or level == MISSING for level in labels.levels], bool)] = (
            self.width
        )
        complaint = 'the fit never saw; unseen="average" gives it the average effect. The fit knows'
        return _codes(labels, places, text, f"{complaint} {listing(self.levels)}")


@dataclass(frozen=True)
class Learnt:
    """A factor with its values on the training rows, which can be coded with or without a reference level."""

    factor: Factor
    values: Values
    suffixes: tuple[str, ...] = ()
    contrasts: Any = None
    spans_intercept: bool = True

    @classmethod
    def of(
        cls, expression: Expression, frame: Frame, weights: Floats | None, known: dict[str, Any] | None = None
    ) -> Learnt:
        text, state = expression.text, known or {}
        value = expression.evaluate(frame, state)
        if isinstance(value, np.ndarray) and value.dtype.kind in "UO" and value.ndim == 1:
            value = Labels.of(value)
        if isinstance(value, Labels | Categories):
            value = value if isinstance(value, Categories) else Categories(value)
            labels, levels = value.labels, value.labels.levels
            if value.levels is not None:
                wanted = tuple(dict.fromkeys([*value.levels, MISSING]))
                places = _places(levels, wanted)
                _codes(labels, places, text, f"is not in its `levels`, {listing(value.levels)}")
                levels = tuple(levels[i] for i in np.argsort(places).tolist())
            sizes = dict(zip(labels.levels, np.bincount(labels.codes, weights, len(levels)).tolist(), strict=True))
            levels = tuple(sorted(levels, key=lambda level: sizes[level] == 0))  # a reference needs some weight
            codes = _codes(labels, _places(labels.levels, levels), text, "")
            shares = np.array([sizes[level] for level in levels], float)
            factor = Factor(expression, state, levels, len(levels), shares / (shares.sum() or 1))
            return cls(factor, codes, contrasts=value.contrasts)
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


def _places(levels: tuple[Level, ...], known: tuple[Level, ...]) -> Indices:
    """Where each level is among the `known`, or −1. A file has no types, so "02" may stand for 2, and the reverse."""
    place: dict[object, int] = {level: i for i, level in enumerate(known)}
    if all(level in place for level in levels):
        return np.array([place[level] for level in levels], np.int32)
    spelled = {_spelling(level): i for i, level in enumerate(known)}
    return np.array(
        [place.get(level, spelled.get(_spelling(level), place.get(_number(level), -1))) for level in levels], np.int32
    )


def _spelling(level: Level) -> str:
    text = unicodedata.normalize("NFC", str(level))
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"(?<=:\d\d)\.0+$", "", text)


def _number(level: Level) -> float | None:
    try:
        return float(level)
    except ValueError:
        return None


def _codes(labels: Labels, places: Indices, text: str, complaint: str) -> Indices:
    if np.array_equal(places, np.arange(len(places))):
        return labels.codes
    codes = places[labels.codes]
    if places.min() < 0:
        row = int(codes.argmin())
        raise InputError(f"{text!r} is {labels.levels[labels.codes[row]]!r} in row {row}, a level that {complaint}")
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
            checks.vector(column, repr(text) if text.isidentifier() else text)
    return columns
