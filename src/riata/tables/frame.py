"""A table's columns, as numbers or labels. A missing number is NaN, and a missing label has the code −1."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import mapped
from riata.arrays import Array, Indices

Level = str | bool | int | float
MANY_ROWS = 20_000


@dataclass(frozen=True)
class Labels:
    """A categorical column. Every level occurs, and the first is the usual reference."""

    codes: Indices
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, column: Column) -> Labels:
        import pandas

        if isinstance(column, Labels):
            return column
        codes, levels = pandas.factorize(column)
        # A float32's 0.1 is the same level as a double's.
        return cls.in_order(
            codes, levels.astype(str).astype(float) if column.dtype == np.float32 else levels, is_sorted=False
        )

    @classmethod
    def in_order(cls, codes: Array, levels: Any, *, is_sorted: bool) -> Labels:
        """Drops the levels that do not occur, and sorts the others unless they are in order already."""
        plain = [_plain(level) for level in (levels.tolist() if hasattr(levels, "tolist") else levels)]
        occurs = np.zeros(len(plain) + 1, bool)
        occurs[codes] = True
        order = occurs[:-1].nonzero()[0].tolist()
        if not is_sorted:
            order.sort(key=plain.__getitem__)
        places = np.full(len(plain) + 1, -1, np.int32)
        places[order] = np.arange(len(order))
        return cls(places[codes], tuple(plain[i] for i in order))

    def values(self) -> Array:
        is_mixed = len({isinstance(level, str) for level in self.levels}) > 1
        return np.array(self.levels or [""], object if is_mixed else None)[self.codes]

    def __getitem__(self, rows: Indices) -> Labels:
        return self.in_order(self.codes[rows], self.levels, is_sorted=True)


Column = Array | Labels


def _plain(level: Any) -> Level:
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer() and abs(level) < 2**53:
        return int(level)
    return level if isinstance(level, Level) else str(level)


def threads_for(n_rows: int) -> int | None:
    """The most threads that are worth starting for work on columns of this length."""
    return 1 if n_rows < MANY_ROWS else None


@dataclass(frozen=True)
class Frame:
    """It keeps no hold on the table that it came from, but may share its memory."""

    columns: Mapping[str, Column]
    n_rows: int
    number_names: Sequence[str] = ()
    numbers: Array | Sequence[Array] = ()
    """Columns that are used as they are. There may be tens of thousands, so they can be the rows of one array."""

    def values(self, name: str) -> Array:
        column = self.columns[name]
        return column.values() if isinstance(column, Labels) else column

    def replacing(self, columns: Mapping[str, Column]) -> Frame:
        return replace(self, columns={**self.columns, **columns})

    @property
    def is_on_disk(self) -> bool:
        return any(map(mapped.is_mapped, [*self.numbers[:1], *self.columns.values()]))

    def _rows_on_disk(self, rows: Indices) -> Frame:
        names = [name for name, column in self.columns.items() if not isinstance(column, Labels)]
        old = [*map(self.values, names), *self.numbers]
        new = mapped.columns_on_disk([column.dtype for column in old], len(rows))
        for source, target in zip(old, new, strict=True):
            target[:] = source[rows]
        moved = dict(zip(names, new, strict=False))
        columns = {name: moved[name] if name in moved else column[rows] for name, column in self.columns.items()}
        return Frame(columns, len(rows), self.number_names, new[len(names) :])

    def rows(self, rows: Indices) -> Frame:
        if self.is_on_disk:
            return self._rows_on_disk(rows)
        numbers = self.numbers[:, rows] if isinstance(self.numbers, np.ndarray) else [x[rows] for x in self.numbers]
        return Frame(
            {name: column[rows] for name, column in self.columns.items()}, len(rows), self.number_names, numbers
        )
