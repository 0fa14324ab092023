"""Reads a pandas, Polars or Arrow table. pandas is read directly, since that is several times faster."""

from __future__ import annotations

import difflib
import numbers
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.errors import InputError, listing
from riata.lazy import lazy
from riata.names import repeated
from riata.tables.frame import MANY_ROWS, Column, Frame, Labels, threads_for
from riata.workers import Workers

_FEW_ROWS = 2000  # Python codes so many labels before the table's own library has planned its query


def is_table(value: object) -> bool:
    kind = type(value)
    return kind is not np.ndarray and (
        isinstance(value, Source)
        or hasattr(kind, "columns")
        or hasattr(kind, "collect_schema")
        or isinstance(value, Mapping)
    )


def index_columns(schema: Any) -> list[str]:
    found = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", ())
    return [name for name in found if isinstance(name, str) and name in schema.names]


def table_of(X: Array, names: Sequence[str]) -> Any:
    import pandas

    return pandas.DataFrame(X, columns=list(names), copy=False)


def is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc") and not type(value).__module__.startswith("dask")


def source_of(table: Any) -> Source:
    return table if isinstance(table, Source) else Source(table)


class Source:
    def __init__(self, table: Any) -> None:
        if isinstance(table, Mapping):
            import pandas

            try:
                table = pandas.DataFrame(table)
            except ValueError as problem:
                raise InputError(f"X cannot be read as a table: {problem}") from None
        self._is_pandas = is_pandas(table)
        self._table = table if self._is_pandas else _portable(table)
        self.n_rows = len(self._table)
        self._keys = self._table.columns.tolist() if self._is_pandas else self._table.columns
        self.names = list(map(str, self._keys))
        self._places = dict(zip(self.names, range(len(self.names)), strict=True))
        if len(self._places) < len(self.names):
            raise InputError(f"the table repeats the columns {listing(repeated(self.names))}")
        if not "".join(self.names).isascii():  # Python rewrites some letters in an expression's names, such as µ
            self._places = {unicodedata.normalize("NFKC", name): j for name, j in self._places.items()} | self._places

    @property
    def index_names(self) -> list[str]:
        """The columns of an Arrow table that were a pandas index, and so are no predictors."""
        schema = None if self._is_pandas or self._is_polars else getattr(self._table.to_native(), "schema", None)
        return index_columns(schema)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def places(self, wanted: Collection[str]) -> list[int]:
        try:
            return [self._places[name] for name in wanted]
        except KeyError:
            absent = [name for name in wanted if name not in self]
        close = [name for name in self.names if name.casefold() == absent[0].casefold()]
        close = close or difflib.get_close_matches(absent[0], self.names, 1)
        hint = f"is it {close[0]!r}?" if close and len(absent) == 1 else f"it has {listing(self.names)}"
        raise InputError(f"the table has no column {listing(absent)}; {hint}")

    @lazy
    def _dtypes(self) -> list[Any]:
        if self._is_pandas:
            return self._table.dtypes.tolist()
        return self._table.to_native().dtypes if self._is_polars else self._table.schema.dtypes()

    @property
    def _is_polars(self) -> bool:
        """Its own dtypes and matrix are much quicker for thousands of columns."""
        return not self._is_pandas and self._table.implementation.is_polars()

    @lazy
    def not_numeric(self) -> set[str]:
        # Polars is slow to hash a dtype, and its class says enough.
        dtypes: list[Any] = list(map(type, self._dtypes)) if self._is_polars else self._dtypes
        if self._is_pandas:
            others = {dtype for dtype in set(dtypes) if dtype.kind not in "biuf" or dtype.name == "category"}
        else:
            others = {dtype for dtype in set(dtypes) if not (dtype.is_numeric() or str(dtype) == "Boolean")}
        return {name for name, dtype in zip(self.names, dtypes, strict=True) if dtype in others} if others else set()

    def read(
        self, wanted: Sequence[str], number_names: Sequence[str], labelled: Collection[str], workers: Workers
    ) -> Frame:
        """Those that are `labelled` may hold anything that has a spelling, such as dates."""
        places = self.places([*wanted, *number_names])[len(wanted) :]
        in_bulk = len(number_names) > 8 and self.n_rows < MANY_ROWS and self.not_numeric.isdisjoint(number_names)
        singly = [*wanted, *(() if in_bulk else number_names)]
        read, series = _from_pandas if self._is_pandas else _from_narwhals, [self._series(name) for name in singly]
        found = workers.map(
            lambda j: read(series[j], singly[j], singly[j] in labelled), range(len(singly)), threads_for(self.n_rows)
        )
        block = self._block(places) if in_bulk else list(map(as_numbers, found[len(wanted) :], singly[len(wanted) :]))
        return Frame(dict(zip(wanted, found, strict=False)), self.n_rows, number_names, block)

    def _series(self, name: str) -> Any:
        place = self._places[name]
        if not self._is_pandas:
            return self._table.get_column(self._keys[place])
        return self._table[self._keys[place]] if self._table.columns.nlevels == 1 else self._table.iloc[:, place]

    def _block(self, places: list[int]) -> Array:
        """A row for each of these numeric columns."""
        is_run = places == list(range(places[0], places[-1] + 1))
        chosen = slice(places[0], places[-1] + 1) if is_run else np.array(places)
        # Choosing among thousands of a table's columns takes longer than converting a few too many.
        is_whole = not self.not_numeric and len(places) > 0.9 * len(self.names)
        if self._is_pandas:
            dtypes = set(self._dtypes if is_whole else map(self._dtypes.__getitem__, places))
            gaps = {} if all(isinstance(dtype, np.dtype) for dtype in dtypes) else {"na_value": np.nan}
            part = self._table if is_whole else self._table.iloc[:, chosen]
            block = part.to_numpy(float if gaps or len(dtypes) > 1 else None, **gaps)
        elif is_whole or self._is_polars:
            block = (self._table if is_whole else self._table[:, places]).to_numpy()
        else:
            block = self._table.select([self._keys[j] for j in places]).to_numpy()
        block = block[:, chosen] if is_whole else block
        return (block.astype(float) if block.dtype.kind == "O" else block).T


def as_numbers(column: Column, name: str) -> Array:
    """A column that held numbers in the fit. One with nothing but gaps may have come with any type."""
    if not isinstance(column, Labels):
        return column
    if column.levels:
        raise InputError(f"{name!r} holds labels, such as {listing(column.levels[:2])}, but held numbers in the fit")
    return np.full(len(column.codes), np.nan)


def _portable(table: Any) -> Any:
    import narwhals.stable.v2 as narwhals

    try:
        return narwhals.from_native(table, eager_only=True)
    except (TypeError, ValueError):
        raise InputError(
            f"X is a {type(table).__name__}, but a table must be a pandas, Polars or Arrow one in memory, with "
            "distinct column names; collect a lazy one first"
        ) from None


def _unusable(name: str, kind: object) -> InputError:
    return InputError(
        f"column {name!r} holds {kind}, which is neither numbers nor labels; convert it (dates to days, say), "
        f"or leave it out with drop={[name]!r}"
    )


def _from_pandas(series: Any, name: str, is_labelled: bool) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        return Labels.in_order(series.array.codes, dtype.categories, is_sorted=True)
    if dtype.kind in "biuf":
        is_complete = isinstance(dtype, np.dtype) or not series.hasnans
        return series.to_numpy() if is_complete else series.to_numpy(float, na_value=np.nan)
    if dtype.kind not in "OU" and not is_labelled:
        raise _unusable(name, dtype)
    try:
        codes, levels = series.array.factorize()
    except (TypeError, NotImplementedError):
        raise _unusable(name, "collections") from None
    levels = levels.tolist()
    if all(isinstance(level, str) for level in levels):
        return Labels.in_order(codes, levels, is_sorted=False)
    if all(isinstance(level, numbers.Number | np.bool_) and not isinstance(level, complex) for level in levels):
        values = np.array(levels)
        return (
            np.append(values.astype(float), np.nan)[codes]
            if values.dtype.kind == "O" or codes.min() < 0
            else values[codes]
        )
    if is_labelled and len(set(map(str, levels))) == len(levels):
        return Labels.in_order(codes, list(map(str, levels)), is_sorted=False)
    raise _unusable(name, " and ".join(sorted({type(level).__name__ for level in levels})))


def _from_narwhals(series: Any, name: str, is_labelled: bool) -> Column:
    import narwhals.stable.v2 as narwhals

    dtype, gaps = series.dtype, series.null_count()
    if dtype.is_numeric() or dtype == narwhals.Boolean:
        is_plain = not gaps and dtype not in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128)
        return (series if is_plain else series.cast(narwhals.Float64)).to_numpy()
    if gaps == len(series):
        return Labels(np.full(gaps, -1), ())
    if dtype not in (narwhals.String, narwhals.Categorical, narwhals.Enum) and not (
        is_labelled and dtype.is_temporal()
    ):
        raise _unusable(name, dtype)
    # Some versions of Polars call a Categorical ordered, by whichever label came first.
    is_arbitrary = series.implementation.is_polars() and dtype == narwhals.Categorical
    is_ordered = narwhals.is_ordered_categorical(series) and not is_arbitrary
    if len(series) < _FEW_ROWS and not is_ordered and (dtype == narwhals.String or is_arbitrary):
        places = {None: -1}
        codes = np.array([places.setdefault(label, len(places) - 1) for label in series.to_list()])
        return Labels.in_order(codes, list(places)[1:], is_sorted=False)
    text = series.cast(narwhals.String)
    levels = (series.cat.get_categories().cast(narwhals.String) if is_ordered else text.drop_nulls().unique()).to_list()
    codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=narwhals.Int32).fill_null(-1).to_numpy()
    return Labels.in_order(codes, levels, is_sorted=is_ordered)
