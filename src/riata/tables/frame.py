"""The columns of a pandas, Polars or Arrow table, as numbers or labels."""

from __future__ import annotations

import difflib
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Indices
from riata.errors import InputError, listing
from riata.workers import Workers

Level = str | bool | int | float


@dataclass(frozen=True)
class Labels:
    """A categorical column. Every level occurs, and the first is the usual reference."""

    codes: Indices
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, values: Array) -> Labels:
        import pandas

        return cls.in_order(*pandas.factorize(values), is_sorted=False)

    @classmethod
    def in_order(cls, codes: Array, levels: Any, *, is_sorted: bool) -> Labels:
        """Drops the levels that do not occur, and sorts the others unless they are in order already."""
        plain = [_plain(level) for level in (levels if isinstance(levels, list) else levels.tolist())]
        order = np.bincount(codes, minlength=len(plain)).nonzero()[0].tolist()
        if not is_sorted:
            order.sort(key=plain.__getitem__)
        places = np.zeros(len(plain), np.int32)
        places[order] = np.arange(len(order))
        return cls(places[codes], tuple(plain[i] for i in order))

    def values(self) -> Array:
        return np.array(self.levels or [""])[self.codes]


Column = Array | Labels


def _plain(level: Any) -> Level:
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer() and abs(level) < 2**53:
        return int(level)
    return level if isinstance(level, Level) else str(level)


def threads_for(n_rows: int) -> int | None:
    """The most threads that are worth starting for work on columns of this length."""
    return 1 if n_rows < 20_000 else None


def is_table(value: object) -> bool:
    return isinstance(value, Mapping) or any(hasattr(type(value), name) for name in ("columns", "collect_schema"))


@dataclass(frozen=True)
class Frame:
    """Checked columns by name. It keeps no hold on the table that they came from, and may share its memory."""

    columns: Mapping[str, Column]
    n_rows: int

    @staticmethod
    def names_in(table: Any) -> list[str]:
        if isinstance(table, Mapping):
            names = list(map(str, table))
        else:
            names = list(map(str, (table if hasattr(table, "iloc") else _portable(table)).columns))
        if len(set(names)) < len(names):
            raise InputError(
                f"the table repeats the columns {listing([n for n, k in Counter(names).items() if k > 1])}"
            )
        return names

    @classmethod
    def read(cls, table: Any, wanted: Sequence[str], workers: Workers) -> Frame:
        import pandas

        names = cls.names_in(table)
        known = set(names)
        if absent := [name for name in wanted if name not in known]:
            close = difflib.get_close_matches(absent[0], names, 1) or [
                n for n in names if n.lower() == absent[0].lower()
            ]
            hint = f"is it {close[0]!r}?" if close else f"it has {listing(names)}"
            raise InputError(f"the table has no column {listing(absent)}; {hint}")
        if isinstance(table, Mapping):
            try:
                table = pandas.DataFrame(table)
            except ValueError as problem:
                raise InputError(f"X cannot be read as a table: {problem}") from None
        frame = table if isinstance(table, pandas.DataFrame) else _portable(table)
        keys, read = dict(zip(names, frame.columns, strict=True)), _from_pandas if frame is table else _from_narwhals
        series = [(frame[keys[name]], name) for name in wanted]
        found = workers.map(lambda pair: read(*pair), series, threads_for(len(frame)))
        columns = dict(zip(wanted, found, strict=True))
        if missing := {name: rows for name, rows in columns.items() if isinstance(rows, _Missing)}:
            counts = [f"{name!r} ({gap.count:,}, first in row {gap.first})" for name, gap in list(missing.items())[:8]]
            raise InputError(f"values are missing in {', '.join(counts)}; drop those rows, or fill them in")
        return cls(columns, len(frame))  # type: ignore[arg-type]

    def values(self, name: str) -> Array:
        column = self.columns[name]
        return column.values() if isinstance(column, Labels) else column

    def replacing(self, name: str, column: Column) -> Frame:
        return Frame({**self.columns, name: column}, self.n_rows)


def _portable(table: Any) -> Any:
    import narwhals.stable.v2 as narwhals

    try:
        return narwhals.from_native(table, eager_only=True)
    except (TypeError, ValueError):
        raise InputError(
            f"X is a {type(table).__name__}, but a table must be a pandas, Polars or Arrow one in memory; "
            "collect a lazy one first"
        ) from None


class _Missing:
    def __init__(self, rows: Array) -> None:
        self.count, self.first = int(rows.sum()), int(rows.argmax())


def _numbers(values: Array, name: str) -> Array | _Missing:
    if (
        values.dtype.kind == "f"
        and len(values)
        and not max(float(values.max()), -float(values.min())) <= checks.LARGEST
    ):
        if (gaps := np.isnan(values)).any():
            return _Missing(gaps)
        checks.vector(values, f"column {name!r}")
    return values


def _unusable(name: str, kind: object) -> InputError:
    return InputError(
        f"column {name!r} holds {kind}, which is neither numbers nor labels; convert it (dates to days, say), "
        "or leave it out"
    )


def _from_pandas(series: Any, name: str) -> Column | _Missing:
    """pandas is read directly, since its own `factorize` is several times faster than the portable way."""
    import pandas

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return _numbers(series.to_numpy(), name)
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = series.array.codes
        return _Missing(codes < 0) if (codes < 0).any() else Labels.in_order(codes, dtype.categories, is_sorted=True)
    if dtype.kind in "biuf":
        gaps = series.isna().to_numpy()
        return _Missing(gaps) if gaps.any() else _numbers(series.to_numpy(dtype.numpy_dtype), name)
    if dtype.kind not in "OU":
        raise _unusable(name, dtype)
    try:
        codes, levels = series.array.factorize()
    except (TypeError, NotImplementedError):
        raise _unusable(name, "collections") from None
    if (codes < 0).any():
        return _Missing(codes < 0)
    levels = levels.tolist()
    if all(isinstance(level, str) for level in levels):
        return Labels.in_order(codes, levels, is_sorted=False)
    if all(isinstance(level, numbers.Number | np.bool_) and not isinstance(level, complex) for level in levels):
        values = np.array(levels)
        return _numbers((values.astype(float) if values.dtype.kind == "O" else values)[codes], name)
    raise _unusable(name, " and ".join(sorted({type(level).__name__ for level in levels})))


def _from_narwhals(series: Any, name: str) -> Column | _Missing:
    import narwhals.stable.v2 as narwhals

    dtype = series.dtype
    if series.null_count():
        return _Missing(series.is_null().to_numpy())
    if dtype.is_numeric() or dtype == narwhals.Boolean:
        is_wide = dtype in (narwhals.Decimal, narwhals.Int128, narwhals.UInt128)
        return _numbers((series.cast(narwhals.Float64) if is_wide else series).to_numpy(), name)
    if dtype not in (narwhals.String, narwhals.Categorical, narwhals.Enum):
        raise _unusable(name, dtype)
    is_ordered = narwhals.is_ordered_categorical(series)
    text = series.cast(narwhals.String)
    levels = (series.cat.get_categories().cast(narwhals.String) if is_ordered else text.unique()).to_list()
    codes = text.replace_strict(levels, list(range(len(levels))), return_dtype=narwhals.Int32).to_numpy()
    return Labels.in_order(codes, levels, is_sorted=is_ordered)
