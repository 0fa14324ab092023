"""A large memory-mapped matrix. It is read in the order of its file, and never copied or widened."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from riata import mapped
from riata.arrays import Array, Floats, Indices, spans
from riata.design.base import Design
from riata.design.columns import Columns
from riata.design.dense import DenseDesign, is_readable
from riata.design.tiled import Findings, TiledDesign, Visit
from riata.workers import Workers

_BAND_BYTES = 128 << 20  # which the system's cache must hold while its tiles are visited
_TILE_ENTRIES = 1 << 20
_MOST_TILE_ROWS = 1 << 15
_GENEROUS_BYTES = 2_500_000_000


def dense_design(X: Array, workers: Workers) -> Design:
    is_large = X.nbytes > (mapped.LARGE_BYTES if workers.memory is None else workers.memory // 4)
    return DiskDesign(X, workers) if is_large and mapped.is_mapped(X) else DenseDesign(X, workers)


class DiskDesign(TiledDesign):
    def __init__(self, X: Array, workers: Workers) -> None:
        if not is_readable(X):
            copy = mapped.zeros_on_disk(X.shape, mapped.holding([X.dtype]))
            copy[:], X = X, copy
        super().__init__(X.shape, X.dtype, mapped.budget_for(X.nbytes, workers.memory), workers)
        self._X, self._whole = X, DenseDesign(X, workers)
        self.reads_whole_rows = abs(X.strides[0]) > abs(X.strides[1])

    def working_bytes(self, width: int) -> int:
        """The working sets come on top of a budget that the user has set, or that of a very large file."""
        is_apart = self.workers.memory is not None or self.nbytes > _GENEROUS_BYTES
        return 8 * min(24 * self.n_columns, 1 << 22) + (0 if is_apart else self._square_bytes(width))

    def _visit(self, visit: Visit, absorb: Callable[[Findings, slice, slice], None]) -> None:
        def of_tile(rows: slice, columns: slice) -> None:
            if not (part := visit.within(rows, columns)).is_empty:
                absorb(part(self._X[rows, columns]), rows, columns)

        # A tile's products must not be larger than the tile.
        height = max(_BAND_BYTES * self.n_rows // self.nbytes, 32) if self.reads_whole_rows else self.n_rows
        height = min(height, self.n_rows, _MOST_TILE_ROWS)
        runs = spans(self.n_columns, min(max(_TILE_ENTRIES // height, 32), 2048))
        for rows in spans(self.n_rows, height):
            self.workers.map(lambda columns, rows=rows: of_tile(rows, columns), runs)  # type: ignore[misc]

    def _keeps(self, count: int) -> bool:
        is_working_set = self.n_rows <= self.n_columns and 4 * count <= self.n_columns
        return self.reads_whole_rows and (is_working_set or count * self._column_bytes <= self._memory // 10)

    def _streamed(self, index: Indices, centre: Floats, scale: Floats | None, rows: Indices | None) -> Columns:
        is_small = 8 * len(index) * self.n_rows <= self._memory // 100
        return self._whole.columns(index, centre, scale, rows=rows, once=not is_small)

    def row_bands(self) -> Iterator[tuple[slice, Design]]:
        for rows in spans(self.n_rows, max(_BAND_BYTES * self.n_rows // self.nbytes, min(self.n_rows, 16))):
            yield rows, DenseDesign(self._X[rows], self.workers)

    def row(self, index: int) -> Floats:
        return self._whole.row(index)

    def times(self, index: Indices, coefs: Floats) -> Floats:
        return self._whole.times(index, coefs)

    def with_columns(self, extra: Floats) -> Any:
        out = mapped.zeros_on_disk((self.n_columns + len(extra), self.n_rows), np.float64)
        out[: self.n_columns], out[self.n_columns :] = self._X.T, extra
        return out.T

    def first_unusable(self) -> tuple[int, int, float] | None:
        for rows, band in self.row_bands():
            if found := band.first_unusable():
                return rows.start + found[0], *found[1:]
        return None
