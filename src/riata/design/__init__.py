"""The matrix X, one class per storage. Nothing here knows a family or a penalty."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from riata import checks, devices
from riata.arrays import ColumnList
from riata.design import scattered
from riata.design.base import FIT_BYTES, Design, Scan, Storage
from riata.design.columns import Block, Columns
from riata.design.device import DeviceDesign, uploaded
from riata.design.disk import dense_design
from riata.design.moments import Moments
from riata.design.single import SingleColumns
from riata.design.sparse import SparseDesign, in_lanes
from riata.design.stacked import StackedColumns
from riata.errors import InputError
from riata.workers import Workers

__all__ = [
    "FIT_BYTES",
    "MOST_COLUMNS",
    "Block",
    "Columns",
    "Design",
    "Moments",
    "Scan",
    "SingleColumns",
    "StackedColumns",
    "Storage",
    "as_design",
    "in_lanes",
    "on_gpu",
]

MOST_ROWS = 2**31 - 1
MOST_COLUMNS = 100_000_000


def on_gpu(X: Any, workers: Workers) -> Any:
    """X itself if it is there already."""
    if devices.library_of(X):
        return X
    gpu = devices.find_gpu()
    if issparse(X):
        raise InputError(
            'X is sparse, or a table of mostly dummies, and only dense data goes to the GPU; use device="cpu"'
        )
    matrix = np.array(X.arrays, float).T if isinstance(X, ColumnList) else checks.array(X, "X")
    _check_shape(matrix.shape, may_be_empty=True)
    return uploaded(checks.real(matrix, "X"), gpu, workers)


def as_design(X: Any, workers: Workers | None = None, *, may_be_empty: bool = False) -> Design:
    """Wraps the user's X, without copying a dense array or changing anything."""
    if isinstance(X, Storage):
        return X.design(workers or Workers())
    if isinstance(X, ColumnList):
        return scattered.of_columns(X, workers or Workers())
    if devices.library_of(X):
        _check_shape(tuple(X.shape), may_be_empty)
        return DeviceDesign(X, workers or Workers())
    matrix = X if issparse(X) else checks.array(X, "X")
    _check_shape(matrix.shape, may_be_empty)
    storage = SparseDesign if issparse(X) else dense_design
    return storage(checks.real(matrix, "X"), workers or Workers())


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
