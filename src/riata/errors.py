"""The errors and warnings that riata raises."""

from collections.abc import Sequence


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
