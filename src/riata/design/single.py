"""Chosen columns of tall data in single precision, as tiles of rows that stay in cache between two products."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from riata.arrays import Array, Floats, Indices, aligned_empty, spans
from riata.kernels.nearby import DEPTH
from riata.kernels.simd import THREE
from riata.workers import Workers

_TASK_ENTRIES = 1 << 20


class SingleColumns:
    def __init__(
        self, width: int, rows: Indices, fill: Callable[[Indices, Array], None], budget: int, workers: Workers
    ) -> None:
        """`fill` writes some rows into tiles, after their ones. They are kept if they fit in `budget` bytes."""
        self.width, self.rows, self._fill, self._workers = width, rows, fill, workers
        self.count = -(-len(rows) // DEPTH)
        self._parts = spans(self.count, min(_TASK_ENTRIES // (DEPTH * width), max(self.count // 2, 8)))
        self._kept: Array | None = None
        if 4 * width * len(rows) <= budget:
            kept = self._blank(self.count)
            workers.map(lambda part: self._filled(part, kept[part]), self._parts)
            self._kept = kept

    def _blank(self, count: int) -> Array:
        return aligned_empty((count, self.width + THREE, DEPTH), np.float32)

    def _filled(self, part: slice, tiles: Array) -> Array:
        tiles[:, 0], tiles[:, self.width :], tiles[-1, 1:] = 1, 0, 0
        self._fill(self.rows[part.start * DEPTH : part.stop * DEPTH], tiles)
        return tiles

    def sum(self, task: Callable[[Array, slice], Floats], result_bytes: int) -> Floats:
        """Of `task` on each run of tiles, with their numbers."""

        def on_tiles(part: slice) -> Floats:
            kept = self._kept
            return task(self._filled(part, self._blank(part.stop - part.start)) if kept is None else kept[part], part)

        return self._workers.sum(on_tiles, self._parts, result_bytes)
