"""One training set, standardised. Every penalty that is tried on it shares this work.

The solver always works on centred columns of unit variance, whatever `standardize` says, so that no tolerance depends
on the user's units. The option only changes the penalty's weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from riata.arrays import Floats, Indices
from riata.design import Columns, Design, Moments
from riata.families import Loss


class Sample:
    def __init__(
        self, design: Design, loss: Loss, names: Sequence[str], fit_intercept: bool, moments: Moments | None = None
    ) -> None:
        """With `moments`, which are those of least squares under `loss`, the rows are not read again."""
        self.design, self.names, self.fit_intercept, self.moments = design, names, fit_intercept, moments
        self.workers = design.workers
        if moments is None:
            mean, variance = design.moments(loss.weights)
        else:
            mean, variance = moments.mean[:-1], np.maximum(moments.covariance.diagonal()[:-1], 0)
        self.mean, self.deviation = mean, np.sqrt(variance)
        self.centre = mean if fit_intercept else np.zeros_like(mean)
        spread = self.deviation if fit_intercept else np.hypot(self.deviation, mean)
        self.inert = spread == 0
        self.scale = np.where(self.inert, 1, spread)
        self.y_shift = 0.0
        if loss.family.is_least_squares and fit_intercept:
            # Two steps, so that a constant y becomes exactly 0 and a large mean costs no digits.
            pivot = loss.y[loss.weights.argmax()]
            self.y_shift = float(pivot + loss.weights @ (loss.y - pivot))
            loss = replace(loss, y=loss.y - self.y_shift)
        self.loss = loss

        self.null_intercept = loss.family.null_intercept(loss) if fit_intercept else 0.0
        null = loss.at(np.full((1, design.n_rows), self.null_intercept))
        self.null_loss, self.null_slopes = max(float(null.losses[0]), 0.0), null.slopes
        self.curvature = float(null.curvatures.sum())
        self.slope = float(np.sqrt(null.slopes[0] @ (null.slopes[0] / np.where(loss.weights > 0, loss.weights, 1))))
        if loss.offset is not None:
            self.slope += float(null.curvatures @ np.abs(loss.offset))

    @cached_property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.loss.weights))

    def columns(
        self, index: Indices, *, rows: Indices | None = None, once: bool = False, replacing: Columns | None = None
    ) -> Columns:
        centre, scale = self.centre[index], self.scale[index]
        return self.design.columns(index, centre, scale, rows=rows, once=once, replacing=replacing)

    def gradients(self, index: Indices, slopes: Floats) -> Floats:
        """The exact gradient for the columns `index`, at each row of `slopes`."""
        return self.columns(index, once=True).transposed_times(slopes)[:, 1:]

    def row_gram(self, index: Indices, weights: Floats) -> Floats:
        """Z·diag(weights)·Zᵀ for the columns `index`: n × n."""
        return self.columns(index, once=True).all_rows().row_gram(np.append(0, weights))

    @cached_property
    def normal_equations(self) -> Floats:
        """The Gram matrix of the ones, every standardised column and y, from the moments."""
        assert self.moments is not None
        factor = np.append(1 / self.scale, 1)
        mean = (self.moments.pivot - np.append(self.centre, self.y_shift) + self.moments.excess) * factor
        gram = np.empty((len(mean) + 1, len(mean) + 1))
        gram[0, 0], gram[0, 1:], gram[1:, 0] = 1, mean, mean
        np.multiply(self.moments.covariance, factor, out=gram[1:, 1:])
        gram[1:, 1:] *= factor[:, None]
        gram[1:, 1:] += np.outer(mean, mean)
        return gram

    @cached_property
    def y_spread(self) -> float:
        """The standard deviation of a least-squares response, or its root mean square without an intercept."""
        return float(np.sqrt(2 * self.null_loss)) or 1.0
