"""Plain-text layout, and the behaviour that all results share."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from riata import checks
from riata.arrays import Indices


class Summary(str):
    """Text that shows without quotes at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class Frozen:
    """Makes a result's arrays read-only, also after unpickling. A copy is the result itself."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            elif type(value) is sparse.csr_array:
                value.data.flags.writeable = value.indices.flags.writeable = value.indptr.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_label(value: Any) -> Any:
    """A class that was read as 1.0 is shown as 1."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def checked_rows(rows: int | None) -> int | None:
    """How many rows of a table to show, or None for all."""
    return None if rows is None else checks.whole_number(rows, "rows", 0)


def spread(count: int, rows: int | None) -> Indices:
    """About `rows` places of `count`, evenly apart; or all for None."""
    return np.unique(np.linspace(0, count - 1, len(range(count)[: checked_rows(rows)])).round().astype(int))


def printable(name: str) -> str:
    """A user's name with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in name)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligns the first column to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *others in cells:
        padded = [" " * (width - _width(cell)) + cell for cell, width in zip(others, widths[1:], strict=True)]
        lines.append("  ".join(["", first + " " * (widths[0] - _width(first)), *padded]).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
