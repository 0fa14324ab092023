"""Columns that each add to one of several linear predictors, without a copy for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata.arrays import Floats, Indices
from riata.design.columns import BLOCK_ENTRIES, LEAST_BLOCK_ROWS, Block, Columns


@dataclass
class _StackedBlock(Block):
    """Its linear predictors and residuals are model × lane × row."""

    plain: Block
    owner: StackedColumns

    def times(self, points: Floats) -> Floats:
        owner = self.owner
        spread = np.zeros((len(points), owner.n_lanes * owner.plain.width))
        spread[:, owner.places[1:]] = points[:, 1:]
        products = self.plain.times(spread.reshape(-1, owner.plain.width))
        return products.reshape(len(points), owner.n_lanes, products.shape[-1])

    def transposed_times(self, residuals: Floats) -> Floats:
        products = self.plain.transposed_times(residuals.reshape(-1, residuals.shape[-1]))
        return products.reshape(len(residuals), -1).take(self.owner.places, axis=1)

    def transposed(self) -> Floats:
        return self.plain.transposed()[self.owner.sources]


class StackedColumns(Columns):
    """Position j is the column `sources[j]` of `plain`, in the linear predictor `lanes[j]`. Position 0 stays at 0."""

    def __init__(self, index: Indices, plain: Columns, sources: Indices, lanes: Indices, n_lanes: int) -> None:
        self.index, self.plain, self.sources, self.lanes, self.n_lanes = index, plain, sources, lanes, n_lanes
        self.n_rows, self.workers, self.places = plain.n_rows, plain.workers, lanes * plain.width + sources
        self.block_rows = plain.block_rows
        if plain.whole is None or plain.whole.sparse_form() is None:
            self.block_rows = min(plain.block_rows, max(BLOCK_ENTRIES // (8 * n_lanes), LEAST_BLOCK_ROWS))

    def read(self, part: slice) -> Block:
        return _StackedBlock(self.plain.read(part), self)

    def coupled_gram(self, curvatures: Floats, weights: Floats) -> Floats:
        """The Hessian if each row's is diag(c) − c·cᵀ / weight, for its `curvatures` c (lane × row)."""
        lanes = [np.flatnonzero(self.lanes == lane) for lane in range(self.n_lanes)]

        def part(rows: slice) -> Floats:
            values, own_weights, own_curvatures = self.read(rows).transposed(), weights[rows], curvatures[:, rows]
            scaled = (own_curvatures * (1 / np.sqrt(np.where(own_weights > 0, own_weights, 1))))[self.lanes]
            scaled *= values
            product = scaled @ scaled.T
            product *= -1
            for lane, own in enumerate(lanes):
                rooted = values[own] * np.sqrt(own_curvatures[lane])
                product[np.ix_(own, own)] += rooted @ rooted.T
            return product

        parts = self.workers.row_parts(self.n_rows, max(BLOCK_ENTRIES // self.width, min(self.width, 1024)))
        return self.workers.sum(part, parts, 8 * self.width**2)
