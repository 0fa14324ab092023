"""A 16-bit copy of a wide matrix, for ruling out most columns at a quarter of the cost.

Each column and each residual is scaled to a length just under 2¹⁵ and rounded. By Cauchy and Schwarz no product then
overflows 32 bits, so the sums are exact, and the rounding moves each by a known amount at most.
"""

import math

import numpy as np

from riata.arrays import Array, Floats, aligned_empty, read_only, spans
from riata.design.base import Scan
from riata.kernels import dense as kernels
from riata.kernels.compact import BATCH, Sketched
from riata.kernels.simd import TILE_COLUMNS, TILE_RESIDUALS
from riata.workers import Workers

_TASK_ENTRIES = 1 << 20


class Sketch:
    def __init__(self, X: Array, by_rows: bool, centre: Floats, lengths: Floats, workers: Workers) -> None:
        """`lengths` are the Euclidean norms of the columns of X − centre."""
        n, p = X.shape
        self._centre, self._workers = centre, workers
        self._length = 32767 - math.sqrt(n)
        self._slack = 1.01 * (self._length * math.sqrt(n) + n / 4)  # each vector is off by at most √n / 2
        self._units = lengths / self._length
        self._tiles = aligned_empty((-(-p // TILE_COLUMNS), -(-n // 2), TILE_COLUMNS), np.int32)
        self._tasks = spans(len(self._tiles), max(_TASK_ENTRIES // (n * TILE_COLUMNS), 256 if by_rows else 16))
        self._last_units: tuple[Floats, Floats, Floats] | None = None
        factor = np.divide(1, self._units, out=np.zeros(p), where=lengths > 0)

        def pack(tiles: slice) -> None:
            columns = slice(tiles.start * TILE_COLUMNS, tiles.stop * TILE_COLUMNS)
            kernel, source = (kernels.pack_by_rows, X) if by_rows else (kernels.pack_by_columns, X.T)
            work = np.zeros(2 * (columns.stop - columns.start if by_rows else self._tiles.shape[1]), np.int16)
            kernel(
                source, columns.start, centre[columns], factor[columns], work, work.view(np.int32), self._tiles[tiles]
            )

        workers.map(pack, self._tasks)
        self._tasks = spans(len(self._tiles), max(_TASK_ENTRIES // (n * TILE_COLUMNS), len(self._tiles) // 32))

    def for_kernels(self, X: Array) -> Sketched:
        """With arrays of its own for scans. X must be contiguous float64."""
        (row_step, column_step), (count, pairs, _) = (stride // 8 for stride in X.strides), self._tiles.shape
        return Sketched(
            read_only(X.ravel("K")),
            row_step,
            column_step,
            self._tiles,
            self._length,
            self._slack,
            np.zeros((BATCH // TILE_RESIDUALS, pairs, TILE_RESIDUALS, 2), np.int16),
            np.zeros(BATCH, np.float32),
            np.empty((BATCH, count * TILE_COLUMNS), np.float32),
            np.empty((2, X.shape[1]), np.float32),
            np.empty((2, 1024), np.float32),
        )

    def units(self, centre: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """A scan's unit per length of its longest residual, and its further error per sum of a residual.

        A fold's centre differs from the sketch's, which matters only as far as the residuals fail to sum to 0.
        """
        last = self._last_units
        if last is None or last[0] is not scale:
            last = self._last_units = scale, self._units / self._length / scale, np.abs(centre - self._centre) / scale
        return last[1:]

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        groups, pairs = -(-len(residuals) // TILE_RESIDUALS), self._tiles.shape[1]
        packed = np.zeros((groups, pairs, TILE_RESIDUALS, 2), np.int16)
        shares = np.zeros(groups * TILE_RESIDUALS, np.float32)
        longest, drift = kernels.pack_residuals(np.ascontiguousarray(residuals), self._length, packed, shares)
        out = np.empty((len(shares), len(self._tiles) * TILE_COLUMNS), np.float32)

        def multiply(tiles: slice) -> None:
            kernels.packed_products(self._tiles, tiles.start, tiles.stop, packed, shares, out)

        self._workers.map(multiply, self._tasks)
        units, drifts = self.units(centre, scale)
        return Scan(out[: len(residuals)], units * longest, units * (self._slack * longest) + drifts * drift)
