"""NumPy arrays of any order and real dtype, memory maps among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices, aligned_empty, is_everything, read_only, spans
from riata.design.base import Design, Scan
from riata.design.columns import (
    BLOCK_ENTRIES,
    LEAST_BLOCK_ROWS,
    SAFE_SHIFT,
    Block,
    Columns,
    ExplicitBlock,
    ShiftedBlock,
    SplitBlock,
)
from riata.design.single import SingleColumns
from riata.design.sketch import Sketch
from riata.kernels import dense as kernels
from riata.kernels.compact import Sketched
from riata.kernels.nearby import DEPTH
from riata.kernels.simd import THREE
from riata.lazy import lazy
from riata.workers import Workers

_ALWAYS_COPIED_BYTES = 4 << 20
_COPY_BUDGET_BYTES = 96 << 20
_TASK_ENTRIES = 1 << 20
_COMPACT_ENTRIES = 5 << 20
_CACHED_ENTRIES = 1 << 14


@dataclass
class _CopiedColumns(Columns):
    buffer: Floats | None = None  # with room for more columns


@dataclass
class _AllColumns(Columns):
    """Every column of a tall X. Its Gram matrix is formed in one compiled pass, with no copy beyond the cache."""

    accumulate: Callable[[slice, Floats, Floats, Floats, Floats], None] = field(kw_only=True)
    factor: Floats = field(kw_only=True)

    def bordered_gram(self, weights: Floats, y: Floats) -> Floats:
        p, depth = len(self.index), max(376, _CACHED_ENTRIES // self.width // 8 * 8) | 8

        def of_rows(part: slice) -> Floats:
            self.workers.checkpoint()
            out, roots = np.zeros((2 + p + THREE, p + THREE)), np.sqrt(weights[part])
            work = aligned_empty(((p + THREE) * depth,), float)
            work[p * depth :] = 0
            self.accumulate(part, roots, roots * y[part], work, out)
            return out[: 2 + p, :p]

        parts = spans(self.n_rows, max(_TASK_ENTRIES // p, min(4 * p, 1 + self.n_rows // 2, 4096)))
        sums, gram = self.workers.sum(of_rows, parts, 8 * p * p), np.empty((p + 2, p + 2))
        gram[0, 1:-1], gram[1:-1, -1], gram[1:-1, 1:-1] = sums[0], sums[1], sums[2:]
        gram[0, 0], gram[0, -1], gram[-1, -1] = weights.sum(), weights @ y, np.einsum("i,i,i", weights, y, y)
        kernels.mirror(gram, np.concatenate([[1], self.factor, [1]]))
        return gram

    def gram(self, weights: Floats, slots: Indices | None = None) -> Floats:
        return self.bordered_gram(weights, weights)[:-1, :-1] if slots is None else super().gram(weights, slots)


def is_readable(X: Array) -> bool:
    """By Numba."""
    return X.dtype != np.float16 and X.dtype.itemsize <= 8 and X.dtype.isnative and X.flags.aligned


class DenseDesign(Design):
    is_sparse = False

    def __init__(self, X: Array, workers: Workers) -> None:
        if not is_readable(X):
            with np.errstate(over="ignore"):
                X = X.astype(np.float32 if X.dtype == np.float16 else float)
        super().__init__(X.shape, X.nbytes, workers)
        self._X = read_only(X)
        self._by_rows = X.flags.c_contiguous or (not X.flags.f_contiguous and abs(X.strides[0]) > abs(X.strides[1]))
        self._suits_blas = X.dtype == np.float64 and X.itemsize in X.strides
        self._sketch: Sketch | None = None

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        # Sums about an actual row keep their digits under a large mean, and are exactly 0 for a constant.
        pivot = self.row(int(weights.argmax()))
        sums = np.zeros((2, self.n_columns))

        def of_rows(rows: slice) -> Floats:
            part = np.zeros_like(sums)
            kernels.sums_by_rows(self._X[rows], 0, weights[rows], pivot, *part)
            return part

        def of_columns(span: slice) -> None:
            kernel, X = (kernels.sums_by_rows, self._X) if self._by_rows else (kernels.sums_by_columns, self._X.T)
            kernel(X, span.start, weights, pivot[span], sums[0, span], sums[1, span])

        if self._by_rows and self.n_rows > self.n_columns:
            sums = self.workers.sum(of_rows, spans(self.n_rows, _TASK_ENTRIES // (self.n_columns or 1)))
        else:
            self.workers.map(of_columns, spans(self.n_columns, max(_TASK_ENTRIES // self.n_rows, 4096 * self._by_rows)))
        return pivot + sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)

    def row(self, index: int) -> Floats:
        return self._X[index].astype(float)

    def columns(
        self,
        index: Indices,
        centre: Floats,
        scale: Floats | None,
        *,
        rows: Indices | None = None,
        once: bool = False,
        replacing: Columns | None = None,
    ) -> Columns:
        width, n_rows = 1 + len(index), self.n_rows if rows is None else len(rows)
        factor = np.ones(len(index)) if scale is None else 1 / scale
        block_rows = max(BLOCK_ENTRIES // width, LEAST_BLOCK_ROWS)
        size = 8 * width * n_rows

        is_all = len(index) > 0 and is_everything(index, self.n_columns)
        whole_rows = size > _ALWAYS_COPIED_BYTES and rows is None and is_all
        in_place = whole_rows and scale is not None and self._suits_blas and np.abs(centre * factor).max() <= SAFE_SHIFT

        def read(part: slice, run: slice = slice(None)) -> Block:
            if whole_rows:
                block = ShiftedBlock(self._X[part, run].T, centre[run], factor[run])
                return block if in_place else ExplicitBlock(block.transposed())
            chosen = np.arange(part.start, part.stop) if rows is None else rows[part]
            out = np.empty((1 + len(index[run]), len(chosen)))
            out[0] = 1
            self._gather(chosen, index[run], centre[run], factor[run], np.arange(1, len(out)), out)
            return ExplicitBlock(out)

        if in_place or once or rows is not None or size > self._copy_budget:
            if is_all and width <= 2 * n_rows:
                accumulate = partial(self._accumulate, rows, centre)
                return _AllColumns(index, n_rows, self.workers, read, block_rows, accumulate=accumulate, factor=factor)
            if width <= 2 * n_rows or width * n_rows <= BLOCK_ENTRIES:
                return Columns(index, n_rows, self.workers, read, block_rows)
            runs = spans(len(index), max(BLOCK_ENTRIES // n_rows, 512, min(n_rows, 2048)))
            return Columns(
                index, n_rows, self.workers, lambda part: SplitBlock(runs, partial(read, part), self.workers), n_rows
            )
        buffer, stale = self._recycle(replacing, index)

        def fill(span: slice) -> None:
            fresh = stale[span]
            self._gather(np.arange(n_rows), index[fresh], centre[fresh], factor[fresh], 1 + fresh, buffer)

        self.workers.map(fill, spans(len(stale), max(BLOCK_ENTRIES // n_rows, 16)))
        array = buffer[:width]
        return _CopiedColumns(
            index,
            n_rows,
            self.workers,
            lambda part: ExplicitBlock(array[:, part]),
            block_rows,
            ExplicitBlock(array),
            buffer,
        )

    def _accumulate(self, rows: Indices | None, centre: Floats, part: slice, *arrays: Floats) -> None:
        kernel, X = (kernels.gram_by_rows, self._X) if self._by_rows else (kernels.gram_by_columns, self._X.T)
        kernel(X, np.arange(part.start, part.stop) if rows is None else rows[part], centre, *arrays)

    def _recycle(self, old: Columns | None, index: Indices) -> tuple[Floats, Indices]:
        """A buffer for the ones and `index`, and the positions in `index` that it does not hold yet."""
        held: Floats = np.ones((1, self.n_rows))
        stale = np.ones(len(index), bool)
        if isinstance(old, _CopiedColumns) and old.buffer is not None and len(old.index) <= len(index):
            held, stale[: len(old.index)] = old.buffer, old.index != index[: len(old.index)]
        if len(held) > len(index):
            return held, stale.nonzero()[0]
        spare = 0 if len(index) == self.n_columns else min(len(index), _ALWAYS_COPIED_BYTES // (2 * self.n_rows))
        buffer = np.empty((1 + len(index) + spare, self.n_rows))
        kept = 1 if old is None else min(len(held), old.width)
        buffer[:kept] = held[:kept]
        return buffer, stale.nonzero()[0]

    def _gather(
        self, rows: Indices, index: Indices, centre: Floats, factor: Floats, slots: Indices, out: Floats
    ) -> None:
        run = 32 if self._by_rows else max(len(rows), 1)
        kernels.gather(self._X, rows, index, centre, factor, slots, run, out[None])

    def single(self, index: Indices, centre: Floats, scale: Floats, weights: Floats) -> SingleColumns:
        factor, slots = 1 / scale, np.arange(1, 1 + len(index))

        def fill(rows: Indices, tiles: Array) -> None:
            kernels.gather(self._X, rows, index, centre, factor, slots, DEPTH, tiles)

        return SingleColumns(1 + len(index), weights.nonzero()[0], fill, self._copy_budget, self.workers)

    @property
    def _copy_budget(self) -> int:
        return max(_COPY_BUDGET_BYTES, self.nbytes // 8)

    def prepare_scans(self, centred: bool) -> None:
        # With many more rows than columns, λ gets too small beside the sketch's error for it to rule anything out.
        # With thousands of rows in a large X, the Gram matrix takes most of the time, and needs the memory.
        is_worthwhile = self.n_rows <= self.n_columns and (self.n_rows <= 1600 or self.nbytes < 400 << 20)
        if self._sketch is None and is_worthwhile:
            mean, variance = self.plain_moments
            centre, square = (mean, variance) if centred else (np.zeros_like(mean), variance + mean * mean)
            self._sketch = Sketch(self._X, self._by_rows, centre, np.sqrt(square * self.n_rows), self.workers)

    @property
    def is_compact(self) -> bool:
        return self._sketch is not None and self._X.size <= (_COMPACT_ENTRIES if self._is_plain else _TASK_ENTRIES)

    @property
    def _is_plain(self) -> bool:
        return self._X.dtype == np.float64 and self._X.flags.forc

    def sketched(self, centre: Floats, scale: Floats) -> tuple[Sketched, Floats, Floats]:
        assert self._sketch is not None
        return self._sketch.for_kernels(self._as_doubles), *self._sketch.units(centre, scale)

    @lazy
    def _as_doubles(self) -> Floats:
        return self._X if self._is_plain else np.array(self._X, float)

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        return (self._sketch.scan if self._sketch else super().scan)(residuals, centre, scale)

    def times(self, index: Indices, coefs: Floats) -> Floats:
        chosen = slice(None) if len(index) == self.n_columns else index
        out = np.empty((self.n_rows, coefs.shape[1]))
        for rows in self._row_spans():
            np.matmul(self._X[rows, chosen], coefs, out=out[rows])
        return out

    def with_columns(self, extra: Floats) -> Floats:
        return np.vstack([self._X.T, extra]).T

    def first_unusable(self) -> tuple[int, int, float] | None:
        if self._X.dtype.kind != "f" or self._X.size == 0:
            return None
        if max(float(self._X.max()), -float(self._X.min())) <= checks.LARGEST:
            return None
        rows = next(rows for rows in self._row_spans() if checks.unusable(self._X[rows]).any())
        row, column = np.argwhere(checks.unusable(self._X[rows]))[0].tolist()
        return rows.start + row, column, float(self._X[rows.start + row, column])

    def _row_spans(self) -> list[slice]:
        return spans(self.n_rows, max(BLOCK_ENTRIES // (self.n_columns or 1), 16))
