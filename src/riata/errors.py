"""The errors and warnings that riata raises."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """An argument cannot be used. The message names the cause."""


class SeparationError(ValueError):
    """The estimate does not exist: the loss keeps falling as the coefficients of `columns` grow."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(columns)


class ConvergenceWarning(UserWarning):
    """A fit stopped short of `tol`. Its `converged` flag is false."""


class AliasingWarning(UserWarning):
    """Unpenalised columns are linearly dependent, so other coefficients would fit equally well."""


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def with_rows(message: str, spell: Callable[[int], str]) -> str:
    """Rewrites each "row N" of a message, for a reader who numbers the rows differently."""
    return re.sub(r"(?<!data )\brow (\d+)", lambda match: spell(int(match[1])), message)


@contextmanager
def counting_rows(kept: Any) -> Iterator[None]:
    """Errors about the `kept` rows of a table (or about all, if that is None) name their places in the table."""
    try:
        yield
    except InputError as error:
        if kept is None:
            raise
        raise InputError(with_rows(str(error), lambda row: f"row {kept[row] if row < len(kept) else row}")) from None
