"""Gives each column of a training table its part: predictor, response, weights and so on."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Floats, Indices
from riata.errors import InputError, counting_rows, listing
from riata.tables import missing
from riata.tables.encoding import Encoding
from riata.tables.formula import Formula, Product
from riata.tables.frame import Frame, Labels
from riata.tables.layout import Complete, Layout, complete_rows, named_responses, named_roles, read_columns
from riata.tables.missing import Fills
from riata.tables.source import Source, is_pandas
from riata.workers import Workers

_CHOICES = 'use missing="drop" to leave those rows out, or missing="impute" to fill in the predictors'
_FEW_LEVELS = 10
_DATE = re.compile(
    r"(\d{4}([-/.]|年 ?|년 ?)\d\d?([-/.]|月 ?|월 ?)\d\d?|\d\d?(?P<dash>[-/.])\d\d?(?P=dash)(\d\d){1,2}\b"
    r"|\d\d?[- ][a-z]{3,9}\.?[- ,]+(\d\d){1,2}\b|[a-z]{3,9}\.? \d\d?, \d{4})",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"\s*[-+$€£¥₩]*[\d.,]*\d\s*[%€]?\s*")


@dataclass(frozen=True)
class Reading:
    """The options for a table, and what the verb needs of its columns."""

    formula: str | None
    missing: str
    drop: Collection[str]
    categorical: Collection[str]
    fit_intercept: bool
    most_columns: int
    is_free: Callable[[Product], bool] | None
    """Which terms a penalised fit leaves unpenalised. Without a penalty, it is None."""
    n_rows: int | None = None
    """Of all the data, if the table is only a part of it."""


@dataclass(frozen=True)
class Bound:
    layout: Layout
    frame: Frame
    """The predictors, as the matrix has them."""
    matrix: Any
    per_row: dict[str, Any]
    kept: Indices | None
    n_given: int
    unfilled: Frame | None
    """The predictors with their gaps, if some number was imputed."""

    @property
    def depends_on_rows(self) -> bool:
        """Whether the matrix has imputed means, knots or centres in it."""
        return self.unfilled is not None or any(factor.has_learnt_numbers for factor in self.layout.encoding.factors)

    def relearnt(self, weights: Floats) -> tuple[Layout, Any]:
        """The layout and the matrix as they would be if those were learnt under these `weights`."""
        layout, frame = self.layout, self.frame
        if self.unfilled is not None:
            fills = Fills.learn(self.unfilled, weights, layout.fills)
            layout, frame = replace(layout, fills=fills), fills.applied(self.unfilled)
        training = replace(frame, number_names=(), numbers=()).rows(weights.nonzero()[0])
        encoding = replace(layout.encoding, factors=tuple(f.relearnt(training) for f in layout.encoding.factors))
        return replace(layout, encoding=encoding), encoding.matrix(frame)

    def require_complete(self) -> None:
        """The fit is the first to read the plain numbers, so a gap in them shows as its failure."""
        missing.require_none(missing.gaps_in(self.frame), _CHOICES)


def complete_frame(
    source: Source, given: Mapping[str, Any], reading: Reading, workers: Workers, *, trusts_numbers: bool
) -> tuple[Formula, set[str], Complete]:
    """The terms, the variables that are declared to be factors, and the rows that can be used."""
    formula, numbers = _terms(source, given, reading)
    variables = list(dict.fromkeys(name for factor in formula.factors for name in factor.variables))
    declared = {*reading.categorical, *(factor.variables[0] for factor in formula.factors if factor.marks_categories)}
    frame = read_columns(source, variables, numbers, formula.responses, given, declared, workers)
    forced = set(reading.categorical)
    if reading.missing == "impute":  # a mean would be a level of its own, so a gap must be a missing label
        forced |= declared - {
            name for factor in formula.factors if not factor.marks_categories for name in factor.variables
        }
    frame = frame.replacing({name: Labels.of(frame.columns[name]) for name in variables if name in forced})
    for factor in formula.factors:
        if factor.is_name and factor.text not in declared and isinstance(column := frame.columns[factor.text], Labels):
            _require_a_factor(factor.text, column, reading.n_rows)
    return (
        formula,
        declared,
        complete_rows(
            frame, variables, formula.responses, given, reading.missing, _CHOICES, trusts_numbers=trusts_numbers
        ),
    )


def bind(source: Source, given: Mapping[str, Any], reading: Reading, workers: Workers) -> Bound:
    """`given` holds y and the options that have a value for each row."""
    formula, declared, (frame, per_row, kept) = complete_frame(source, given, reading, workers, trusts_numbers=True)
    if not frame.n_rows:
        raise InputError(
            "X has no rows" if kept is None else "every row has a missing value; drop= the emptiest columns"
        )
    with counting_rows(kept):
        weights = (
            None if per_row["weights"] is None else checks.non_negative(per_row["weights"], "weights", frame.n_rows)
        )
        fills, unfilled = _fills(frame, weights, declared) if reading.missing == "impute" else (None, None)
        frame = fills.applied(frame) if fills else frame
        encoding, matrix = Encoding.learn(formula, frame, weights, reading.is_free, reading.most_columns, workers)
    labelled = tuple(name for name, column in frame.columns.items() if isinstance(column, Labels))
    layout = Layout(
        encoding,
        reading.formula,
        formula.has_intercept,
        formula.responses,
        named_roles(given),
        labelled,
        reading.missing,
        fills,
    )
    return Bound(layout, frame, matrix, per_row, kept, source.n_rows, unfilled)


def _fills(frame: Frame, weights: Floats | None, categorical: Collection[str]) -> tuple[Fills, Frame | None]:
    """Also returns `frame`, if some number is missing."""
    numeric = [name for name in missing.gaps_in(frame) if not isinstance(frame.columns.get(name), Labels)]
    if both := [name for name in numeric if name in categorical]:
        raise InputError(f"{both[0]!r} is used both as a number and as a factor, so its gaps cannot be imputed")
    return Fills.learn(frame, np.ones(frame.n_rows) if weights is None else weights), frame if numeric else None


def _terms(source: Source, given: Mapping[str, Any], reading: Reading) -> tuple[Formula, list[str]]:
    """The formula, and the columns that a penalised fit without one takes as plain numbers."""
    target, numbers = named_responses(given["y"]), []
    taken = {*named_roles(given).values(), *(response.text for response in target), *reading.drop, *source.index_names}
    source.places([*taken, *reading.categorical])
    free = [name for name in source.names if name not in taken]
    if reading.formula is not None:
        formula = Formula.parse(reading.formula, free)
        if used := [name for factor in formula.factors for name in factor.variables if name in reading.drop]:
            raise InputError(f"the formula uses {listing(used)}, which drop= leaves out")
    elif reading.is_free is None:
        formula = Formula.of_columns(free)
    else:
        others = source.not_numeric.union(reading.categorical)
        numbers = [name for name in free if name not in others] if others else free
        formula = Formula.of_columns([name for name in free if name in others] if others else [])
    if bool(formula.responses) == (given["y"] is not None):
        raise InputError('name the response once: as y, or on the left of a formula such as "y ~ a + b"')
    has_intercept = formula.has_intercept and reading.fit_intercept
    return replace(formula, responses=formula.responses or target, has_intercept=has_intercept), numbers


def _require_a_factor(name: str, labels: Labels, n_rows: int | None) -> None:
    """Refuses text that is more likely to be something else."""
    texts = [level for level in labels.levels[:1000] if isinstance(level, str)]
    n_rows = int((labels.codes >= 0).sum()) if n_rows is None else n_rows
    if texts and 2 * sum(bool(_DATE.match(text)) for text in texts) > len(texts):
        kind, cure = "dates", "convert it to days"
    elif (
        len(texts) > _FEW_LEVELS
        and 2 * sum(bool(_DECIMAL.fullmatch(text)) for text in texts) > len(texts)
        and not all(map(str.isdigit, texts))
    ):
        kind, cure = "numbers stored as text", "convert it"
    elif len(labels.levels) >= max(_FEW_LEVELS, 0.6 * n_rows):
        kind, cure = f"an identifier, with {len(labels.levels):,} labels in {n_rows:,} rows", "merge its levels"
    else:
        return
    raise InputError(
        f"column {name!r} looks like {kind}, such as {listing(labels.levels[:2])}; {cure}, leave it out with "
        f"drop={[name]!r}, or keep it with categorical={[name]!r}"
    )


def require_aligned(arguments: Mapping[str, Any]) -> None:
    """Rows are paired by position, which would be a mistake for pandas objects whose indexes differ."""
    if isinstance(table := arguments.get("X"), Mapping):
        arguments = {f"X[{name!r}]": column for name, column in table.items()} | dict(arguments)
    indexed = [(name, value.index) for name, value in arguments.items() if is_pandas(value)]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise InputError(
                f"{name} and {first} have different pandas indexes, so their rows may not match; "
                f"align them, as in {name}.loc[{first}.index], or pass arrays"
            )
