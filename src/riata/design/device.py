"""A dense matrix on a GPU, through the array API. Only a scan is ever in single precision."""

from __future__ import annotations

import math
import threading
from functools import partial
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices, is_everything, spans
from riata.design.base import Design, Scan
from riata.design.columns import SAFE_SHIFT, Columns, SplitBlock
from riata.design.dense import DenseDesign
from riata.design.device_columns import DeviceBlock, DeviceColumns, inner
from riata.devices import beside, fetched, library_of, namespace
from riata.errors import InputError
from riata.lazy import lazy
from riata.workers import Workers

_MOST_FITS = 12
_PARTS_PER_FIT = 4  # a block, and what its products hold at once
_LARGEST_PART = 1 << 28  # entries
_ROW_ENTRIES = 48
_UPLOAD_BYTES = 64 << 20
_MOST_ROUGH_ROWS = 1 << 16
_TF32_ERROR = 2.0**-9  # of a product whose two factors are each cut to ten bits


def uploaded(X: Array, like: Any, workers: Workers) -> Any:
    """X on the device of `like`, in its own dtype and order. It goes in pieces, so that the host needs no copy."""
    if X.flags.f_contiguous and not X.flags.c_contiguous:
        return uploaded(X.T, like, workers).mT
    dtype = X.dtype.name if X.dtype.name in ("bool", "int8", "uint8", "int16", "int32", "float32") else "float64"
    if (size := X.size * np.dtype(dtype).itemsize) > 0.9 * (free := library_of(like).free_bytes(like)):
        raise MemoryError(f"X takes {size / 1e9:.3g} GB, and the GPU has {free / 1e9:.3g} GB free; fit it on the CPU")
    xp = namespace(like)
    out = xp.empty(X.shape, dtype=getattr(xp, dtype), device=like.device)

    def send(rows: slice) -> None:
        out[rows, :] = beside(X[rows].astype(dtype, copy=False), like)

    workers.map(send, spans(len(X), _UPLOAD_BYTES * len(X) // max(size, 1)), most=8)
    return out


class DeviceDesign(Design):
    is_sparse = False
    most_fits = _MOST_FITS

    def __init__(self, X: Any, workers: Workers) -> None:
        self._xp = xp = namespace(X)
        self._X = X = library_of(X).plain(X)
        if xp.isdtype(X.dtype, "complex floating"):
            raise InputError("X must hold real numbers, not complex ones")
        # Fetching an entry also waits for whatever the caller's stream is still writing.
        self._itemsize = fetched(X[: min(X.shape[0], 1), : min(X.shape[1], 1)]).itemsize
        super().__init__(tuple(X.shape), math.prod(X.shape) * self._itemsize, workers)
        self._lock, self._in_turn = threading.Lock(), workers.alone()
        free, double_bytes = library_of(X).free_bytes(X), 8 * self.n_rows * self.n_columns
        self._may_copy = self.n_rows > self.n_columns and 2 * double_bytes < free
        room = (free - double_bytes * self._may_copy) // 8
        # A power of two, so that a little more or less free memory seldom changes the order of the sums.
        self._part_entries = min(1 << max(room // (_MOST_FITS * _PARTS_PER_FIT), 1).bit_length() - 1, _LARGEST_PART)

    @property
    def widest_unscreened(self) -> int:
        """A scan would bring every row's residual to the host, which costs more than these columns do."""
        return max(super().widest_unscreened, min(2000, self.n_rows // 100))

    def beside(self, values: Any) -> Any:
        return beside(values, self._X)

    def like(self, X: Any) -> Any:
        return X if library_of(X) or not isinstance(X, np.ndarray) else uploaded(X, self._X, self.workers)

    def _row_spans(self) -> list[slice]:
        return spans(self.n_rows, self._part_entries // (self.n_columns or 1))

    def _doubles(self, rows: slice | Indices, index: Indices | None = None, less: Any = None) -> Any:
        """X[rows, index] − less, in float64."""
        xp, X = self._xp, self._X
        if index is None or is_everything(index, self.n_columns):
            values = X[rows, :] if isinstance(rows, slice) else xp.take(X, self.beside(rows), axis=0)
        elif isinstance(rows, slice):
            values = xp.take(X[rows, :], self.beside(index), axis=1)
        else:
            values = X[self.beside(rows)[:, None], self.beside(index)[None, :]]
        if less is None or values.dtype != xp.float32:  # else the subtraction widens it in the same pass
            values = xp.astype(values, xp.float64, copy=False)
        return values if less is None else values - less

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        pivot, sums = self.row(int(weights.argmax())), np.zeros((2, self.n_columns))
        less, shares = self.beside(pivot), self.beside(weights[None])
        for rows in self._row_spans():
            self.workers.checkpoint()
            values = self._doubles(rows, less=less)
            sums[0] += fetched(inner(shares[:, rows], values))[0]
            values *= values
            sums[1] += fetched(inner(shares[:, rows], values))[0]
        return pivot + sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)

    def row(self, index: int) -> Floats:
        return fetched(self._doubles(slice(index, index + 1)))[0]

    @lazy
    def _resident(self) -> tuple[Any, Floats] | None:
        """X in float64 less some shift, which all folds multiply where it lies."""
        xp, mean = self._xp, self.plain_moments[0]
        if self._X.dtype == xp.float64 and (mean**2 <= SAFE_SHIFT**2 / 2 * self.plain_moments[1]).all():
            return self._X, np.zeros_like(mean)
        if not self._may_copy:
            return None
        copy, less = xp.empty(self._X.shape, dtype=xp.float64, device=self._X.device), self.beside(mean)
        for rows in self._row_spans():
            copy[rows, :] = self._doubles(rows, less=less)
        return copy, mean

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
        shift, factor = self.beside(centre), self.beside(np.ones(len(index)) if scale is None else 1 / scale)

        def gather(part: slice, run: slice = slice(None)) -> DeviceBlock:
            values = self._doubles(part if rows is None else rows[part], index[run], shift[run])
            return DeviceBlock(values, self._xp.zeros_like(shift[run]), factor[run])

        is_all, is_large = rows is None and is_everything(index, self.n_columns), width * n_rows > self._part_entries
        whole = self._in_place(centre, scale, factor) if is_all and scale is not None else None
        if whole is None and not (once or is_large):
            whole = gather(slice(0, n_rows))
        read = gather if whole is None else whole.part
        if is_large and width > 2 * n_rows:
            runs = spans(len(index), self._part_entries // n_rows)
            split = partial(SplitBlock, runs, workers=self._in_turn)
            return Columns(index, n_rows, self._in_turn, lambda part: split(partial(read, part)), n_rows)
        # Even one column has a linear predictor for each λ of a batch, and the loss makes several copies of that.
        block_rows = max(self._part_entries // max(_ROW_ENTRIES, width if whole is None else 0), 1)
        return DeviceColumns(index, n_rows, self._in_turn, read, block_rows, entries=self._part_entries)

    def _in_place(self, centre: Floats, scale: Floats, factor: Any) -> DeviceBlock | None:
        """All columns from the resident X, if there is one and its shift is near enough to `centre`."""
        with self._lock:
            resident = self._resident
        if resident is None or not (np.abs(rest := centre - resident[1]) <= SAFE_SHIFT * scale).all():
            return None
        return DeviceBlock(resident[0], self.beside(rest), factor)

    @lazy
    def _rough_lengths(self) -> Floats | None:
        """The columns' lengths, if single precision holds X exactly and its products stay in range."""
        mean, variance = self.plain_moments
        lengths = np.sqrt(self.n_rows * (variance + mean * mean))
        fits = self._X.dtype == self._xp.float32 or self._itemsize <= 2
        in_range = ((lengths == 0) | ((lengths > 1e-20) & (lengths < 1e30))).all()
        return lengths if fits and in_range and self.n_rows <= _MOST_ROUGH_ROWS else None

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        if (lengths := self._rough_lengths) is None:
            return super().scan(residuals, centre, scale)
        xp, longest = self._xp, np.sqrt(np.vecdot(residuals, residuals).max()) or 1.0
        shares, products = self.beside((residuals / longest).astype(np.float32)), None
        for rows in [slice(0, self.n_rows)] if self._X.dtype == xp.float32 else self._row_spans():
            # cuBLAS takes twice as long over more than 16 rows on the left, but not over as many columns on the right.
            part = (xp.astype(self._X[rows, :], xp.float32, copy=False).mT @ shares[:, rows].mT).mT
            if part.dtype != xp.float32:  # PyTorch's autocast is on
                return super().scan(residuals, centre, scale)
            products = part if products is None else products + part
        # The library may be set to TF32, so the error allows for that, and for every rounding in the sum.
        error = (_TF32_ERROR + (self.n_rows + 8) * 2.0**-23) * longest * lengths
        drift = np.abs(residuals.sum(axis=1)).max() * np.abs(centre)
        return Scan(
            fetched(xp.reshape(products, (-1,))).reshape(len(residuals), -1), longest / scale, (error + drift) / scale
        )

    def times(self, index: Indices, coefs: Floats) -> Floats:
        out, given = np.empty((self.n_rows, coefs.shape[1])), self.beside(coefs.astype(float))
        for rows in spans(self.n_rows, self._part_entries // max(len(index), coefs.shape[1], 1)):
            out[rows] = fetched(self._doubles(rows, index) @ given)
        return out

    def with_columns(self, extra: Floats) -> Any:
        return self._xp.concat([self._doubles(slice(0, self.n_rows)), self.beside(extra.T)], axis=1)

    def first_unusable(self) -> tuple[int, int, float] | None:
        xp = self._xp
        if not (self.nbytes and xp.isdtype(self._X.dtype, "real floating")):
            return None
        for rows in self._row_spans():
            if not float(xp.max(xp.abs(self._X[rows, :]))) <= checks.LARGEST:
                row, column, value = DenseDesign(fetched(self._X[rows, :]), self.workers).first_unusable()  # type: ignore[misc]
                return rows.start + row, column, value
        return None
