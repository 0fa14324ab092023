"""One training set, standardised. Every penalty that is tried on it shares this work.

The solver always works on centred columns of unit variance, whatever `standardize` says, so that no tolerance depends
on the user's units. The option only changes the penalty's weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from riata.arrays import Floats, Indices
from riata.design import Columns, Design, Moments, Scan
from riata.families import Loss
from riata.lazy import lazy


def mean_response(loss: Loss) -> Floats:
    """In two steps, so that a constant y less it is exactly 0, and a large mean costs no digits."""
    pivot = loss.y[loss.weights.argmax()]
    return pivot + loss.weights @ (loss.y - pivot)


class Sample:
    def __init__(
        self,
        design: Design,
        loss: Loss,
        names: Sequence[str],
        fit_intercept: bool,
        moments: Moments | None = None,
        restrict: Callable[[Loss], Loss] = lambda loss: loss,
    ) -> None:
        """The training set is `restrict(loss)`. Given its least-squares `moments`, no row is touched unless need be."""
        self.design, self.names, self.moments = design, names, moments
        self.fit_intercept = fit_intercept and loss.family.has_intercept
        self.is_centred = fit_intercept or not loss.family.has_intercept
        self.workers, self.family = design.workers, loss.family
        self._all_rows, self._restrict = loss, restrict
        self.y_shift = self.null_intercept = 0.0
        mean, variance = self._from_rows() if moments is None else self._from_moments(moments)
        self.mean, self.deviation = mean, np.sqrt(variance)
        self.centre = mean if self.is_centred else np.zeros_like(mean)
        spread = self.deviation if self.is_centred else np.hypot(self.deviation, mean)
        self.inert = spread == 0
        self.scale = np.where(self.inert, 1, spread) if self.inert.any() else spread

    def _from_moments(self, moments: Moments) -> tuple[Floats, Floats]:
        mean, variance = moments.mean, np.maximum(moments.covariance.diagonal(), 0)
        self.y_shift = float(mean[-1]) * self.fit_intercept
        self.null_loss = float(variance[-1] + (mean[-1] - self.y_shift) ** 2) / 2
        self.slope, self.curvature = math.sqrt(2 * self.null_loss), 1.0
        return mean[:-1], variance[:-1]

    def _from_rows(self) -> tuple[Floats, Floats]:
        loss = self.loss
        if self.fit_intercept and self.family.is_least_squares:
            self.y_shift = float(mean_response(loss))
            loss = self.loss = replace(loss, y=loss.y - self.y_shift)
        if self.fit_intercept:
            self.null_intercept = self.family.null_intercept(loss)
        null = loss.at_level(self.null_intercept)
        self.null_loss, self.null_slopes = max(float(null.losses[0]), 0.0), null.slopes
        # The typical sizes of the loss's two derivatives, which set the level of rounding errors. Where the curvature
        # depends on the level of the predictions, they are taken at the level that a fit will have.
        if not self.is_centred and not self.family.is_least_squares:
            null = loss.at_level(self.family.null_intercept(loss))
        self.curvature = float(null.curvatures.sum())
        self.slope = math.sqrt(null.slopes[0] @ (null.slopes[0] / np.where(loss.weights > 0, loss.weights, 1)))
        if loss.offset is not None:
            self.slope += float(null.curvatures @ np.abs(loss.offset))
        return self.design.moments(loss.weights)

    @lazy
    def loss(self) -> Loss:
        """Over all rows, with weight 0 outside the training set, and with `y_shift` taken off y."""
        loss = self._restrict(self._all_rows)
        return replace(loss, y=loss.y - self.y_shift) if self.y_shift else loss

    def loss_on(self, columns: Columns, loss: Loss | None = None) -> Loss:
        """`loss`, or the sample's own, on the device if both it and `columns` can be there."""
        if not (columns.is_on_device and self.family.is_portable):
            return loss or self.loss
        return loss.moved(self.design.beside) if loss else self._moved_loss

    @lazy
    def _moved_loss(self) -> Loss:
        return self.loss.moved(self.design.beside)

    @property
    def plain(self) -> Sample:
        """The sample with one coefficient for each column of X."""
        return self

    @property
    def levels(self) -> float | Floats:
        """What was taken off y, in a shape that adds to linear predictors."""
        return self.y_shift

    def whole_columns(self, index: Indices) -> Indices:
        """The columns of X that have all their coefficients in `index`."""
        return index

    def null_point(self, index: Indices) -> Floats:
        return np.append(self.null_intercept, np.zeros(len(index)))

    def scan(self, slopes: Floats) -> Scan:
        return self.design.scan(slopes, self.centre, self.scale)

    @lazy
    def n_used(self) -> int:
        return self.moments.n_rows if self.moments else int(np.count_nonzero(self.loss.weights))

    @property
    def y_spread(self) -> float:
        """The standard deviation of a least-squares response, or its root mean square without an intercept."""
        return math.sqrt(2 * self.null_loss) or 1.0

    def moments_resolve(self, points: Floats) -> bool:
        """Whether the moments give the loss at `points`. They lose the digits of huge coefficients that cancel."""
        return self.moments is not None and np.vecdot(points, points).max() <= (300 * self.slope) ** 2

    def columns(
        self, index: Indices, *, rows: Indices | None = None, once: bool = False, replacing: Columns | None = None
    ) -> Columns:
        centre, scale = self.centre[index], self.scale[index]
        return self.design.columns(index, centre, scale, rows=rows, once=once, replacing=replacing)

    def gradients(self, index: Indices, slopes: Floats) -> Floats:
        """The exact gradient for the columns `index`, at each row of `slopes`."""
        return self.columns(index, once=True).transposed_times(slopes)[:, 1:]

    def null_gradient(self, index: Indices) -> Floats:
        """The gradient of the columns `index` at the null model."""
        return -self.normal_equations[-1, 1 + index] if self.moments else self.gradients(index, self.null_slopes)[0]

    def row_gram(self, index: Indices, weights: Floats) -> Floats:
        """Z·diag(weights)·Zᵀ for the columns `index`: n × n."""
        return self.columns(index, once=True).all_rows().row_gram(np.append(0, weights))

    @lazy
    def normal_equations(self) -> Floats:
        """The Gram matrix of the ones, every standardised column and y, from the moments."""
        assert self.moments is not None
        factor = np.concatenate([1 / self.scale, [1]])
        mean = (self.moments.pivot - np.concatenate([self.centre, [self.y_shift]]) + self.moments.excess) * factor
        gram = np.empty((len(mean) + 1, len(mean) + 1))
        gram[0, 0], gram[0, 1:], gram[1:, 0] = 1, mean, mean
        np.multiply(self.moments.covariance, factor, out=gram[1:, 1:])
        gram[1:, 1:] *= factor[:, None]
        if np.abs(mean).max() > 1e-9 * min(1, self.y_spread):  # else the products are below rounding
            gram[1:, 1:] += np.outer(mean, mean)
        return gram
