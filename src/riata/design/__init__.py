"""The matrix X, one class per storage. Nothing here knows a family or a penalty."""

from scipy.sparse import issparse

from riata import checks
from riata.arrays import ColumnList
from riata.design import scattered
from riata.design.base import Design, Scan
from riata.design.columns import Block, Columns
from riata.design.dense import DenseDesign
from riata.design.moments import Moments
from riata.design.sparse import SparseDesign
from riata.design.stacked import StackedColumns
from riata.errors import InputError
from riata.workers import Workers

__all__ = ["MOST_COLUMNS", "Block", "Columns", "Design", "Moments", "Scan", "StackedColumns", "as_design"]

MOST_ROWS = 2**31 - 1
MOST_COLUMNS = 100_000_000


def as_design(X: object, workers: Workers | None = None, *, may_be_empty: bool = False) -> Design:
    """Wraps the user's X, without copying a dense array or changing anything."""
    if isinstance(X, ColumnList):
        return scattered.of_columns(X, workers or Workers())
    matrix = X if issparse(X) else checks.array(X, "X")
    _check_shape(matrix.shape, may_be_empty)  # type: ignore[attr-defined]
    storage = SparseDesign if issparse(X) else DenseDesign
    return storage(checks.real(matrix, "X"), workers or Workers())  # type: ignore[arg-type]


def _check_shape(shape: tuple[int, ...], may_be_empty: bool) -> None:
    if len(shape) != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {shape}; "
            "use X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )
    if shape[1] == 0 and not may_be_empty:
        raise InputError("X has no columns")
    if shape[0] > MOST_ROWS or shape[1] > MOST_COLUMNS:
        raise InputError(f"X is {shape[0]:,} × {shape[1]:,}; the limit is {MOST_ROWS:,} × {MOST_COLUMNS:,}")
