"""SciPy sparse matrices. Centring is applied around each product, so the zeros stay zeros."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from riata import checks
from riata.arrays import Floats, Indices, aligned_empty, is_everything, read_only, spans
from riata.design.base import Design, Scan
from riata.design.columns import BLOCK_ENTRIES, Columns, ShiftedBlock, SparseForm
from riata.kernels import sparse as kernels
from riata.kernels.dense import mirror
from riata.kernels.simd import LANES
from riata.lazy import lazy
from riata.workers import Workers

_BLOCK_ROWS = 1 << 16
_TASK_ENTRIES = 1 << 17
_DENSITY_FOR_BLAS = 0.05  # from here, a Gram matrix is quicker from small dense blocks
_DENSITY_FOR_ROWS = 0.25
_MOST_CANCELLATION = 1e6
_SAFE_SHIFT = 5.0  # deviations, up to which even single precision can centre after multiplying
_LARGEST_SHORT = 32766


def _compressed(matrix: Any) -> kernels.Compressed:
    places = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return kernels.Compressed(matrix.indptr.astype(np.int64), read_only(places), read_only(matrix.data))


def in_lanes(vectors: Floats, precision: type = np.float64, scale: float = 1.0) -> Floats:
    """The transpose of up to `LANES` vectors, as `kernels.lanes` reads it."""
    table = aligned_empty((vectors.shape[1], LANES), precision)
    kernels.interleave(np.require(vectors, float, ["C", "W"]), scale, table)
    return table


@dataclass
class SparseBlock(ShiftedBlock):
    """`values` is in CSR form, so each column of Z is contiguous."""

    workers: Workers

    @lazy
    def compressed(self) -> kernels.Compressed:
        return _compressed(self.values)

    @lazy
    def tasks(self) -> list[slice]:
        """Runs of columns with about equally many entries."""
        starts = self.compressed.starts
        cuts = np.searchsorted(starts, np.arange(_TASK_ENTRIES, starts[-1], _TASK_ENTRIES)).tolist()
        return [slice(first, last) for first, last in pairwise([0, *cuts, len(starts) - 1])]

    def sparse_form(self) -> SparseForm:
        return SparseForm(self.compressed, self.centre, self.factor)

    def raw_times(self, coefs: Floats) -> Floats:
        out = np.empty((len(coefs), self.values.shape[1]))
        if len(coefs) == 1:
            out[0] = self.values.T @ coefs[0]
            return out
        table = aligned_empty((out.shape[1], LANES), float)
        for start in range(0, len(coefs), LANES):
            table[:] = 0
            kernels.combine_columns(self.compressed, in_lanes(coefs[start : start + LANES]), table)
            kernels.separate(table, out[start : start + LANES])
        return out

    def raw_products(self, residuals: Floats) -> Floats:
        if len(residuals) == 1:
            single: Floats = self.values @ residuals[0]
            return single[None]
        return self.scaled_products(residuals, np.ones(len(self.centre)), np.float64)

    def scaled_products(self, residuals: Floats, factors: Floats, stored: type, scale: float = 1.0) -> Floats:
        """The columns' products with `scale`·`residuals`, times `factors`. Any `stored` as integers give float32."""
        out: Floats = np.empty((len(residuals), len(factors)), np.float32 if stored is np.int16 else float)
        groups = spans(len(residuals), LANES)
        tables = [in_lanes(residuals[group], stored, scale) for group in groups]

        def multiply(span: slice) -> None:
            for group, table in zip(groups, tables, strict=True):
                work = np.zeros((2, LANES), out.dtype)
                kernels.products(self.compressed, span.start, span.stop, table, factors, work, out[group])

        self.workers.map(multiply, self.tasks)
        return out

    def dense_values(self) -> Floats:
        return self.values.toarray()

    def gram(self, weights: Floats, slots: Indices | None = None) -> Floats:
        count, n = self.values.shape
        if self.values.nnz > _DENSITY_FOR_BLAS * count * n:
            by_rows = self.values.tocsc()
            parts = spans(n, max(BLOCK_ENTRIES // count, min(count, 512)))
            total: Floats = sum(  # type: ignore[assignment]
                ShiftedBlock(by_rows[:, rows].toarray(), self.centre, self.factor).gram(weights[rows], slots)
                for rows in parts
            )
            return total
        slots = np.arange(1 + count) if slots is None else slots
        chosen = slots[slots > 0] - 1
        weighted = self.values[chosen]
        weighted.data = weighted.data * weights[weighted.indices]
        return self.standardised((weighted @ self.values.T).toarray(), self.values @ weights, weights.sum(), slots)

    def standardised(self, products: Floats, sums: Floats, total: float, slots: Indices) -> Floats:
        """The Gram matrix's rows `slots`, from the weighted products and sums of the stored columns."""
        chosen, centred_sums = slots[slots > 0] - 1, sums - total * self.centre
        products -= np.outer(sums[chosen], self.centre)
        products -= np.outer(self.centre[chosen], centred_sums)
        products *= self.factor
        products *= self.factor[chosen, None]
        top = np.append(total, centred_sums * self.factor)
        out = np.empty((len(slots), len(top)))
        out[:, 0], out[slots == 0], out[slots > 0, 1:] = top[slots], top, products
        return out

    def row_gram(self, weights: Floats) -> Floats:
        scaled = weights[1:] * self.factor**2
        out: Floats = (self.values.T @ (sparse.diags_array(scaled) @ self.values)).toarray()
        mixed = (scaled * self.centre) @ self.values
        out -= mixed + mixed[:, None] - (weights[0] + scaled @ self.centre**2)
        return out


class _SparseColumns(Columns):
    """With few entries in each row, as dummies have, products between columns are best taken row by row."""

    whole: SparseBlock

    def __init__(self, index: Indices, whole: SparseBlock, by_rows: Any = None) -> None:
        self.index, self.whole, self.workers = index, whole, whole.workers
        self.n_rows, self.block_rows = whole.values.shape[1], _BLOCK_ROWS
        self._blocks, self._given_rows = {(0, self.n_rows): whole}, by_rows

    @lazy
    def _by_rows(self) -> Any:
        return self.whole.values.tocsc() if self._given_rows is None else self._given_rows

    def read(self, part: slice) -> SparseBlock:
        if (key := (part.start, part.stop)) not in self._blocks:
            self._blocks[key] = replace(self.whole, values=self._by_rows[:, part].tocsr())
        return self._blocks[key]

    def _rows_for_kernels(self) -> Callable[[slice], kernels.Compressed]:
        starts, places, values = _compressed(self._by_rows)
        return lambda part: kernels.Compressed(starts[part.start :], places, values)

    @property
    def _has_short_rows(self) -> bool:
        return bool(self.whole.values.nnz <= _DENSITY_FOR_ROWS * self.n_rows * len(self.index))

    def gram(self, weights: Floats, slots: Indices | None = None) -> Floats:
        if slots is not None or not self._has_short_rows:
            return super().gram(weights, slots)
        count, rows_of = len(self.index), self._rows_for_kernels()

        def of_rows(part: slice) -> Floats:
            out = np.zeros((1 + count, count))
            kernels.add_outer_products(rows_of(part), weights[part], out[0], out[1:])
            return out

        sums = self.workers.sum(of_rows, self.parts(count * count // 16), 8 * count * count)
        mirror(sums[1:], np.ones(count))
        return self.whole.standardised(sums[1:], sums[0], weights.sum(), np.arange(self.width))

    def squared_lengths(self, matrix: Floats) -> Floats:
        if not self._has_short_rows or 30 * self.whole.values.nnz < self.width**2:
            return super().squared_lengths(matrix)
        raw = matrix * np.append(1, self.whole.factor)
        raw[:, 0] -= raw[:, 1:] @ self.whole.centre
        square, rows_of, (forms, sizes) = raw.T @ raw, self._rows_for_kernels(), np.empty((2, self.n_rows))
        self.workers.map(
            lambda part: kernels.quadratic_forms(rows_of(part), square, forms[part], sizes[part]), self.parts()
        )
        return forms if (sizes <= _MOST_CANCELLATION * forms).all() else super().squared_lengths(matrix)


class SparseDesign(Design):
    is_sparse = True

    def __init__(self, X: Any, workers: Workers) -> None:
        super().__init__(X.shape, 12 * X.nnz, workers)
        self._given = X if X.format in ("csr", "csc") else sparse.csc_array(X.astype(float))

    @lazy
    def _wrapped(self) -> Any:
        """A new wrapper, since even asking for the canonical format writes to the object."""
        given, kind = self._given, sparse.csr_array if self._given.format == "csr" else sparse.csc_array
        return kind((given.data.astype(float, copy=False), given.indices, given.indptr), shape=given.shape)

    @property
    def _rows(self) -> Any:
        """The transpose in CSC form, if that is how X came."""
        return self._wrapped.T if self._wrapped.format == "csr" and self._wrapped.has_canonical_format else None

    @lazy
    def _all(self) -> SparseBlock:
        """Every column in float64, without repeated entries. It shares the user's arrays where they already fit."""
        matrix = self._wrapped.tocsc()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return SparseBlock(matrix.T, np.zeros(self.n_columns), np.ones(self.n_columns), self.workers)

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, self.n_columns))
        starts, rows, values = self._all.compressed
        count = int(np.count_nonzero(weights))

        def of_columns(span: slice) -> None:
            columns = kernels.Compressed(starts[span.start :], rows, values)
            kernels.moments(columns, weights, count, means[span], variances[span])

        self.workers.map(of_columns, self._all.tasks)
        return means, np.maximum(variances, 0)

    def row(self, index: int) -> Floats:
        return self._all.values[:, [index]].toarray()[:, 0]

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
        values = self._all.values
        if not is_everything(index, self.n_columns):
            values = values[index]
        if rows is not None:
            values = values[:, rows]
        n_rows = values.shape[1]
        # A mean far above the deviation would cancel digits. Such a column has hardly any zeros to lose.
        far = np.diff(values.indptr) > 0.75 * n_rows if scale is None else np.abs(centre) > _SAFE_SHIFT * scale
        if far.any():
            shifts = sparse.csr_array((centre * far)[:, None]) @ sparse.csr_array(np.ones((1, n_rows)))
            values, centre = values - shifts, centre * ~far
        factor = np.ones(len(index)) if scale is None else 1 / scale
        by_rows = self._rows if values is self._all.values else None
        return _SparseColumns(index, SparseBlock(values, centre, factor, self.workers), by_rows)

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        # Residuals cut to 16 bits take a quarter of the cache. Each is then off by under 1.
        peak = float(max(residuals.max(), -residuals.min())) or 1.0
        lengths, inverses, errors = self._lengths
        products = self._all.scaled_products(residuals, inverses, np.int16, _LARGEST_SHORT / peak)
        unit = peak / _LARGEST_SHORT * lengths / scale
        return Scan(products, unit, errors * unit + np.abs(residuals.sum(axis=1)).max() * np.abs(centre) / scale)

    @lazy
    def _lengths(self) -> tuple[Floats, Floats, Floats]:
        """Those of the columns, their inverses, and the most that a scan of a column of length 1 can be off."""
        (mean, variance), counts = self.plain_moments, np.diff(self._all.compressed.starts)
        lengths = np.sqrt(self.n_rows * (variance + mean * mean))
        errors = np.sqrt(counts) * (1 + _LARGEST_SHORT * 2.0**-24 * (counts / 2 + 4))  # the cut, and the sums' rounding
        return lengths, 1 / np.where(lengths > 0, lengths, 1), errors

    def times(self, index: Indices, coefs: Floats) -> Floats:
        if coefs.shape[1] > 1:
            return self._given[:, index] @ coefs
        full = np.zeros((self.n_columns, 1))
        full[index] = coefs
        products = self._given @ full
        return products

    def with_columns(self, extra: Floats) -> Any:
        return sparse.hstack([self._all.values.T, sparse.csc_array(extra.T)], format="csc")

    def first_unusable(self) -> tuple[int, int, float] | None:
        if not checks.unusable(self._given.data).any():
            return None
        entries = self._given.tocoo()
        bad = checks.unusable(entries.data).nonzero()[0]
        first = bad[np.lexsort((entries.col[bad], entries.row[bad]))[0]]
        return int(entries.row[first]), int(entries.col[first]), float(entries.data[first])
