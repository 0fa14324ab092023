"""Chosen, standardised columns of X, read in blocks of rows. Position 0 is always a column of ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riata.arrays import Floats, Indices, equal_spans, spans
from riata.kernels.sparse import Compressed
from riata.workers import Workers

BLOCK_ENTRIES = 1 << 18  # 2 MB, so that a block is still in cache for its second product
LEAST_BLOCK_ROWS = 256
_SHALLOW = 100  # rows, up to which NumPy takes longer to mirror half a Gram matrix than to compute the other half
_OPERATIONS_WORTH_A_THREAD = 1.2e7
# Centring after multiplying loses the digits of mean / deviation, so it is done only up to this ratio.
SAFE_SHIFT = 30.0


class SparseForm(NamedTuple):
    """Z without its ones, as (columns − centre) · factor."""

    columns: Compressed
    centre: Floats
    factor: Floats


class Block(ABC):
    """A matrix Z in memory, n × m."""

    def dense_form(self) -> Floats | None:
        """Zᵀ, if kernels can have it without a copy."""
        return None

    def sparse_form(self) -> SparseForm | None:
        return None

    @abstractmethod
    def times(self, points: Floats) -> Floats:
        """Z times each row of `points`: k × n."""

    @abstractmethod
    def transposed_times(self, residuals: Floats) -> Floats:
        """Zᵀ times each row of `residuals`: k × m."""

    @abstractmethod
    def transposed(self) -> Floats:
        """Zᵀ as a dense array."""

    def gram(self, weights: Floats, slots: Indices | None = None) -> Floats:
        """Zᵀ·diag(weights)·Z, or just its rows `slots`."""
        array = self.transposed()
        if slots is not None:
            return (array[slots] * weights) @ array.T
        if array.shape[1] < _SHALLOW:
            return (array * weights) @ array.T
        if weights[0] == weights[-1] and weights.min() == weights.max():
            product = array @ array.T
            product *= weights[0]
            return product
        array = array * np.sqrt(weights)
        return array @ array.T

    def row_gram(self, weights: Floats) -> Floats:
        """Z·diag(weights)·Zᵀ."""
        array = self.transposed()
        if weights.min() < 0:
            return (array.T * weights) @ array
        array = array.T * np.sqrt(weights)
        return array @ array.T


@dataclass
class ExplicitBlock(Block):
    array: Floats  # Zᵀ

    def dense_form(self) -> Floats:
        return self.array

    def times(self, points: Floats) -> Floats:
        return points @ self.array

    def transposed_times(self, residuals: Floats) -> Floats:
        return (self.array @ residuals.T).T

    def transposed(self) -> Floats:
        return self.array


@dataclass
class ShiftedBlock(Block):
    """Columns as they are stored, standardised around each product."""

    values: Any  # the transpose, without the ones
    centre: Floats
    factor: Floats

    def times(self, points: Floats) -> Floats:
        coefs = points[:, 1:] * self.factor
        products: Floats = self.raw_times(coefs) if coefs.any() else np.zeros((len(coefs), self.values.shape[1]))
        products += (points[:, 0] - coefs @ self.centre)[:, None]
        return products

    def transposed_times(self, residuals: Floats) -> Floats:
        out = np.empty((len(residuals), 1 + len(self.centre)))
        out[:, 0] = residuals.sum(axis=1)
        out[:, 1:] = (self.raw_products(residuals) - out[:, :1] * self.centre) * self.factor
        return out

    def raw_times(self, coefs: Floats) -> Floats:
        return coefs @ self.values

    def raw_products(self, residuals: Floats) -> Floats:
        return residuals @ self.values.T

    def dense_values(self) -> Floats:
        return self.values

    def transposed(self) -> Floats:
        values = self.dense_values()
        out = np.empty_like(values, float, shape=(1 + len(values), values.shape[1]))
        out[0] = 1
        np.subtract(values, self.centre[:, None], out=out[1:])
        if (self.factor != 1).any():
            out[1:] *= self.factor[:, None]
        return out


@dataclass
class SplitBlock(Block):
    """A block too wide to copy, read in runs of columns. Each run comes with a column of ones of its own."""

    runs: list[slice]
    read: Callable[[slice], Block]
    workers: Workers

    def _sum(self, product: Callable[[Block, Floats], Floats], values: Floats, result_bytes: int) -> Floats:
        """Adds up `product` over the runs, each with its share of `values`. Only the first counts its ones."""

        def part(run: slice) -> Floats:
            share = values[..., run.start : run.stop + 1].copy()
            share[..., 0] *= run.start == 0
            return product(self.read(run), share)

        return self.workers.sum(part, self.runs, result_bytes)

    def times(self, points: Floats) -> Floats:
        return self._sum(lambda block, share: block.times(share), points, 1)

    def row_gram(self, weights: Floats) -> Floats:
        return self._sum(lambda block, share: block.row_gram(share), weights, 8 << 20)

    def transposed_times(self, residuals: Floats) -> Floats:
        out = np.empty((len(residuals), 1 + self.runs[-1].stop))
        out[:, 0] = residuals.sum(axis=1)

        def fill(run: slice) -> None:
            out[:, 1:][:, run] = self.read(run).transposed_times(residuals)[:, 1:]

        self.workers.map(fill, self.runs)
        return out

    def transposed(self) -> Floats:
        return np.vstack([self.read(run).transposed()[run.start > 0 :] for run in self.runs])


@dataclass
class Columns:
    """Products with Z, summed over blocks of rows on all threads."""

    index: Indices
    n_rows: int
    workers: Workers
    read: Callable[[slice], Block]
    block_rows: int
    whole: Block | None = None
    """All rows at once, if they are in memory."""
    is_on_device: ClassVar[bool] = False
    """Whether the products also take, and then give, arrays on the design's device."""

    @property
    def width(self) -> int:
        return 1 + len(self.index)

    @property
    def is_one_block(self) -> bool:
        """Whether `whole` is too small to share among threads."""
        return isinstance(self.whole, ExplicitBlock) and self.n_rows <= self.block_rows

    def parts(self, least_rows: int = 0) -> list[slice]:
        return self.workers.row_parts(self.n_rows, max(self.block_rows, least_rows))

    def parts_for(self, count: int) -> list[slice]:
        """Parts small enough for `count` numbers per row to stay in cache."""
        return self.workers.row_parts(
            self.n_rows, min(self.block_rows, max(BLOCK_ENTRIES // max(count, 1), LEAST_BLOCK_ROWS))
        )

    def all_rows(self) -> Block:
        return self.whole or self.read(slice(0, self.n_rows))

    def kept(self) -> Columns:
        """The same columns, with each block read only once."""
        if self.whole is not None:
            return self
        parts = self.parts()
        blocks = {part.start: block for part, block in zip(parts, self.workers.map(self.read, parts), strict=True)}

        def read(part: slice) -> Block:
            return blocks[part.start] if part in parts else self.read(part)

        return Columns(self.index, self.n_rows, self.workers, read, self.block_rows)

    def times(self, points: Floats) -> Floats:
        return self.workers.along_rows(lambda rows: self.read(rows).times(points), self.parts())

    def transposed_times(self, residuals: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            return self.read(rows).transposed_times(residuals[..., rows])

        return self.workers.sum(part, self.parts(), 8 * len(residuals) * self.width)

    def gram(self, weights: Floats, slots: Indices | None = None) -> Floats:
        height = self.width if slots is None else len(slots)
        if self.is_one_block and height * self.width * self.n_rows > 2 * _OPERATIONS_WORTH_A_THREAD:
            return self._gram_in_halves(weights, slots)
        if self.whole is not None and self.n_rows <= self.block_rows:
            return self.whole.gram(weights, slots)

        def part(rows: slice) -> Floats:
            return self.read(rows).gram(weights[rows], slots)

        parts = self.parts(min(height, 1 + self.n_rows // 2, 2048))  # deep enough to be worth adding up
        return self.workers.sum(part, parts, 8 * height * self.width)

    def _gram_in_halves(self, weights: Floats, slots: Indices | None) -> Floats:
        whole = self.all_rows()
        if slots is None and self.n_rows >= 2 * _SHALLOW:
            return self.workers.sum(lambda rows: self.read(rows).gram(weights[rows]), equal_spans(self.n_rows, 2))
        array, chosen = whole.transposed(), np.arange(self.width) if slots is None else slots
        out = np.empty((len(chosen), self.width))
        self.workers.map(
            lambda span: np.matmul(array[chosen[span]] * weights, array.T, out=out[span]), equal_spans(len(chosen), 2)
        )
        return out

    def sandwich(self, multiply: Callable[[Floats], Floats]) -> Floats:
        """Zᵀ·M·Z, given what `multiply` does to each row of its argument. A few columns are made dense at a time."""
        array = self.whole.dense_form() if self.whole else None

        def part(span: slice) -> Floats:
            chosen = np.eye(span.stop - span.start, self.width, span.start)
            return self.transposed_times(multiply(self.times(chosen) if array is None else array[span]))

        product = np.vstack(self.workers.map(part, spans(self.width, max(BLOCK_ENTRIES // self.n_rows, 8))))
        return (product + product.T) / 2

    def squared_lengths(self, matrix: Floats) -> Floats:
        """‖matrix·z‖² for each row z."""

        def part(rows: slice) -> Floats:
            products = self.read(rows).times(matrix)
            return np.einsum("ki,ki->i", products, products)

        return self.workers.along_rows(part, self.parts_for(len(matrix)))

    def bordered_gram(self, weights: Floats, y: Floats) -> Floats:
        """The Gram matrix with `y` as one more column."""
        out = np.empty((self.width + 1, self.width + 1))
        out[:-1, :-1] = self.gram(weights)
        out[-1, :-1] = out[:-1, -1] = self.transposed_times((weights * y)[None])[0]
        out[-1, -1] = (weights * y) @ y
        return out
