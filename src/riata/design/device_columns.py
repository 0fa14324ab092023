"""Standardised columns on a device. A product's result lies where its argument did: on the host or the device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riata.arrays import Floats, Indices, spans
from riata.design.columns import Block, Columns
from riata.devices import beside, fetched, library_of, namespace

_SLAB_ROWS = 4096


def inner(left: Any, right: Any) -> Any:
    """left·right, where the shared side may be millions long.

    A small result would occupy few of a GPU's processors, so each slab of that side gets a product of its own.
    """
    xp, (height, depth), width = namespace(right), left.shape, right.shape[1]
    count = min(depth // _SLAB_ROWS, (1 << 23) // max(height * width, 1))
    if count < 4:
        return left @ right
    end = depth // count * count
    slabs = xp.permute_dims(xp.reshape(left[:, :end], (height, count, end // count)), (1, 0, 2))
    product = xp.sum(slabs @ xp.reshape(right[:end, :], (count, end // count, width)), axis=0)
    return product if end == depth else product + left[:, end:] @ right[end:, :]


@dataclass
class DeviceBlock(Block):
    """Z without its ones is (values − shift) · factor."""

    values: Any  # float64
    shift: Any
    factor: Any

    def part(self, rows: slice, run: slice = slice(None)) -> DeviceBlock:
        return DeviceBlock(self.values[rows, run], self.shift[run], self.factor[run])

    def times(self, points: Any) -> Any:
        given = beside(points, self.values)
        coefs = given[:, 1:] * self.factor
        products = coefs @ self.values.mT
        products += (given[:, 0] - coefs @ self.shift)[:, None]
        return products if library_of(points) else fetched(products)

    def transposed_times(self, residuals: Any) -> Floats:
        xp, residuals = namespace(self.values), beside(residuals, self.values)
        sums = inner(residuals, xp.ones_like(residuals[0, :])[:, None])
        return fetched(xp.concat([sums, (inner(residuals, self.values) - sums * self.shift) * self.factor], axis=1))

    def transposed(self) -> Floats:
        out = np.ones((1 + self.values.shape[1], self.values.shape[0]))
        out[1:] = fetched((self.values - self.shift) * self.factor).T
        return out

    def gram(self, weights: Any, slots: Indices | None = None) -> Floats:
        xp, weights = namespace(self.values), beside(weights, self.values)
        centred = self.values - self.shift
        top = np.append(fetched(xp.sum(weights)), fetched(inner(weights[None, :], centred)[0, :] * self.factor))
        if slots is None:
            slots, left, factor = np.arange(len(top)), centred, self.factor
        else:
            chosen = beside(slots[slots > 0] - 1, centred)
            left, factor = xp.take(centred, chosen, axis=1), xp.take(self.factor, chosen)
        products = inner((left * weights[:, None]).mT, centred) * self.factor * factor[:, None]
        out = np.empty((len(slots), len(top)))
        out[:, 0], out[slots == 0], out[slots > 0, 1:] = top[slots], top, fetched(products)
        return out

    def row_gram(self, weights: Floats) -> Floats:
        centred = self.values - self.shift
        return fetched((centred * (beside(weights[1:], centred) * self.factor**2)) @ centred.mT) + weights[0]


@dataclass
class DeviceColumns(Columns):
    """Each call to the device costs as much as megabytes do, so the parts are as large as its memory allows."""

    entries: int = field(kw_only=True)
    """The most in any one array."""

    is_on_device = True

    def parts_for(self, count: int) -> list[slice]:
        return spans(self.n_rows, min(self.block_rows, self.entries // (2 * max(count, 1))))

    def gram(self, weights: Any, slots: Indices | None = None) -> Floats:
        parts = self.parts_for(self.width // 2)
        return self.workers.sum(lambda rows: self.read(rows).gram(weights[rows], slots), parts)

    def times(self, points: Any) -> Any:
        return namespace(points).concat([self.read(rows).times(points) for rows in self.parts()], axis=-1)
