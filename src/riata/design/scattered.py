"""The columns of a long table, each wherever it lies in memory."""

from __future__ import annotations

import threading

import numpy as np

from riata.arrays import Array, ColumnList, Floats, Indices, read_only
from riata.design.base import Design
from riata.design.dense import DenseDesign
from riata.design.disk import dense_design
from riata.kernels import dense as kernels
from riata.lazy import lazy
from riata.workers import Workers


def of_columns(columns: ColumnList, workers: Workers) -> Design:
    matrix = columns.as_one()
    return ScatteredDesign(columns, workers) if matrix is None else dense_design(matrix, workers)


class ScatteredDesign(DenseDesign):
    """Tall least squares reads the columns once, where they are. Other fits read them often, and get a copy."""

    def __init__(self, columns: ColumnList, workers: Workers) -> None:
        Design.__init__(self, columns.shape, 8 * columns.shape[0] * columns.shape[1], workers)
        self._arrays, self._lock, self._copy = columns.arrays, threading.Lock(), list[Array]()
        self._by_rows, self._suits_blas, self._sketch = False, True, None

    @property
    def _X(self) -> Array:  # type: ignore[override]
        with self._lock:
            if not self._copy:
                transposed = np.empty((self.n_columns, self.n_rows))
                self.workers.map(lambda j: np.copyto(transposed[j], self._arrays[j]), range(self.n_columns))
                self._copy.append(read_only(transposed.T))
            return self._copy[0]

    def row(self, index: int) -> Floats:
        return np.array([array[index] for array in self._arrays], float)

    @lazy
    def _doubles(self) -> list[Floats]:
        return self.workers.map(lambda array: np.require(array, float, ["C", "A"]), self._arrays)

    def _accumulate(self, rows: Indices | None, centre: Floats, part: slice, *arrays: Floats) -> None:
        with self._lock:
            doubles = self._doubles
        addresses = np.array([array.ctypes.data for array in doubles], np.uintp)
        kernels.gram_by_columns(
            addresses, np.arange(part.start, part.stop) if rows is None else rows[part], centre, *arrays
        )
