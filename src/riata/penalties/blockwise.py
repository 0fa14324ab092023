"""The penalties that need `kernels.blocks`. They take no bounds, but for pinning a column at 0."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riata.arrays import Array, Flags, Floats, Indices
from riata.kernels import blocks
from riata.lazy import lazy
from riata.penalties.elastic_net import ElasticNet


@dataclass(frozen=True)
class Concave(ElasticNet):
    """MCP and SCAD: from |b| = `onset`·λ·`lasso` on, the lasso part's slope falls at the rate `bend`."""

    bend: Floats
    onset: Floats

    is_blockwise = True
    is_convex = False

    def rescaled(self, units: Floats, scale: Floats, ridge_factor: float) -> Self:
        scaled = super().rescaled(units, scale, ridge_factor)
        return replace(scaled, bend=self.bend / units / units, onset=self.onset * units * units)

    def _shaped(self, columns: Indices, shapes: Floats) -> Indices:
        shapes[:, blocks.BEND], shapes[:, blocks.ONSET] = self.bend[columns], self.onset[columns]
        return columns


@dataclass(frozen=True)
class GroupLasso(ElasticNet):
    """Adds ‖`norm`·b‖ for each group of columns with the same label. A column whose `norm` is 0 is in no group."""

    norm: Floats
    labels: Indices

    is_blockwise = True

    def rescaled(self, units: Floats, scale: Floats, ridge_factor: float) -> Self:
        return replace(super().rescaled(units, scale, ridge_factor), norm=self.norm / units)

    @lazy
    def kinks(self) -> Floats:
        return self.lasso + self.norm

    @lazy
    def _sizes(self) -> Array:
        return np.bincount(self.labels, self.selectable)

    def completed(self, columns: Indices) -> Indices:
        is_chosen = np.zeros(len(self._sizes), bool)
        is_chosen[self.labels[columns[self.selectable[columns]]]] = True
        is_wanted = is_chosen[self.labels] & self.selectable
        is_wanted[columns] = True
        return is_wanted.nonzero()[0]

    def are_whole(self, columns: Indices) -> Flags:
        labels, is_member = self.labels[columns], self.selectable[columns]
        return (np.bincount(labels, is_member, len(self._sizes)) == self._sizes)[labels] | ~is_member

    def _shaped(self, columns: Indices, shapes: Floats) -> Indices:
        shapes[:, blocks.NORM] = self.norm[columns]
        return np.where(self.selectable[columns], self.labels[columns], len(self._sizes) + columns)

    @lazy
    def entry_rates(self) -> Floats:
        return np.array([self.lasso, np.divide(1, self.norm, out=np.zeros(len(self.norm)), where=self.selectable)])

    def entry_level(self, gradients: Floats, columns: Indices) -> Floats:
        """`columns` must be whole groups."""
        labels, rates = np.unique(self.labels[columns], return_inverse=True)[1], self.entry_rates.take(columns, 1)
        exact, rows = (np.ones(len(columns)), np.zeros(len(columns))), np.atleast_2d(gradients)
        return np.reshape([_levels(row[None], *exact, rates, labels, len(labels)) for row in rows], gradients.shape)

    def entry_bounds(self, values: Floats, unit: Floats, error: Floats) -> Floats:
        return _levels(values, unit, error, self.entry_rates, self.labels, len(self._sizes))

    def entry_forecast(
        self, current: Floats, last: Floats, earlier: Floats, shares: tuple[float, float], unit: Floats
    ) -> Floats:
        weights, exact = np.array(shares, last.dtype), np.zeros(len(unit))
        now, ahead = (self.entry_bounds(row[None], unit, exact) for row in (current, weights @ [last, earlier]))
        return np.array([ahead, now + 0.65 * np.maximum(ahead - now, 0)])

    def value(self, coefs: Floats, columns: Indices | slice = slice(None)) -> Floats:
        squares = np.atleast_2d(self.norm[columns] * coefs) ** 2
        norms = [np.sqrt(np.bincount(self.labels[columns], row)).sum() for row in squares]
        return super().value(coefs, columns) + np.reshape(norms, coefs.shape[:-1])


def _levels(values: Floats, unit: Floats, error: Floats, rates: Floats, labels: Indices, count: int) -> Floats:
    levels = np.zeros(count)
    blocks.entry_levels(np.ascontiguousarray(values), unit, error, rates, labels, np.empty((2, count)), levels)
    return levels[labels] * (rates[1] > 0)
