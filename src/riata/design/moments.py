"""Means and covariances of the columns and a response, which is all that least squares needs of tall data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import blas

from riata.arrays import Floats, Indices

if TYPE_CHECKING:
    from riata.design.base import Design

Weighed = tuple[Any, Floats, Floats]
"""A weight, and the means and variances under it."""


def merged_moments(first: Weighed, second: Weighed) -> Weighed:
    """Chan's formula. The second must have some weight."""
    (_, mean, variance), share = first, second[0] / (weight := first[0] + second[0])
    step = second[1] - mean
    return weight, mean + share * step, (1 - share) * (variance + share * step**2) + share * second[2]


@dataclass(frozen=True)
class Moments:
    """The last variable is the response. The mean is `pivot + excess`, kept apart so that a large one loses nothing."""

    n_rows: int
    weight: float
    pivot: Floats
    excess: Floats
    covariance: Floats

    @property
    def mean(self) -> Floats:
        return self.pivot + self.excess

    @classmethod
    def of(cls, design: Design, y: Floats, weights: Floats, rows: Indices | None = None) -> Moments:
        """Reads `rows` once. Their weights need not sum to 1."""
        if rows is not None:
            y, weights = y[rows], weights[rows]
        if not weights.all():
            used = weights.nonzero()[0]
            rows, y, weights = used if rows is None else rows[used], y[used], weights[used]
        heaviest = int(weights.argmax())
        pivot = np.append(design.row(heaviest if rows is None else rows[heaviest]), y[heaviest])
        y = y - pivot[-1]
        columns = design.columns(np.arange(design.n_columns), pivot[:-1], None, rows=rows, once=True)
        sums = columns.bordered_gram(weights, y)
        weight = float(sums[0, 0])
        sums /= weight
        excess, covariance = sums[0, 1:].copy(), np.outer(sums[0, 1:], -sums[0, 1:])
        covariance += sums[1:, 1:]
        return cls(len(y), weight, pivot, excess, covariance)

    @classmethod
    def merged(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of disjoint sets of rows together. Only sums of positive terms occur, so nothing cancels."""
        weights = np.array([part.weight for part in parts])
        shares = weights / weights.sum()
        pivot = parts[int(weights.argmax())].pivot
        means = np.array([part.pivot - pivot + part.excess for part in parts])
        excess = shares @ means
        spread = (means - excess) * np.sqrt(shares)[:, None]
        covariance = spread.T @ spread
        for share, part in zip(shares, parts, strict=True):
            blas.daxpy(part.covariance.ravel(), covariance.ravel(), a=share)  # in place, unlike NumPy's product
        return cls(sum(part.n_rows for part in parts), float(weights.sum()), pivot, excess, covariance)

    def mean_squared_errors(self, centre: Floats, levels: Floats, coefs: Floats) -> Floats:
        """Of the predictions `levels[k] + (x − centre) @ coefs[k]`, with the response's centre last in `centre`."""
        directions = np.hstack([coefs, np.full((len(coefs), 1), -1.0)])
        bias = levels + directions @ (self.pivot - centre + self.excess)
        return np.maximum(np.vecdot(directions @ self.covariance, directions), 0) + bias * bias
