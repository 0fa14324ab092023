"""A training set with several linear predictors for each row, posed as one with a single, longer one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.design import Columns, Design, Moments, Scan, StackedColumns
from riata.families import Loss, plain_loss
from riata.sharded import by_row
from riata.solve.sample import Sample, mean_response


def sample_of(
    design: Design,
    loss: Loss,
    names: Sequence[str],
    fit_intercept: bool,
    moments: Moments | None = None,
    restrict: Callable[[Loss], Loss] = lambda loss: loss,
) -> Sample:
    if loss.family.is_stacked:
        return StackedSample(design, restrict(loss), names, fit_intercept)
    return Sample(design, loss, names, fit_intercept, moments, restrict)


class StackedSample(Sample):
    """Coefficient j·K + k is that of column j for output k. The intercepts are those of one more column, of ones."""

    def __init__(self, design: Design, loss: Loss, names: Sequence[str], fit_intercept: bool) -> None:
        self._plain = plain = Sample(design, plain_loss(loss.weights), names, fit_intercept)
        self.design, self.names, self.workers, self.family = design, names, design.workers, loss.family
        self.fit_intercept, self.is_centred, self.moments, self.null_intercept = False, fit_intercept, None, 0.0
        count = self.family.n_outputs
        self.mean, self.deviation, self.centre, self.scale, self.inert = (
            np.repeat(np.append(values, of_ones), count)
            for values, of_ones in (
                (plain.mean, 0.0),
                (plain.deviation, 1.0),
                (plain.centre, 0.0),
                (plain.scale, 1.0),
                (plain.inert, not fit_intercept),
            )
        )
        self.y_shift = 0.0
        self._shifts: Floats = np.zeros(count)
        if fit_intercept and self.family.is_quadratic:
            self._shifts = mean_response(loss)
            loss = replace(loss, y=loss.y - self._shifts)
        self.loss, self._null_levels = loss, self.family.null_intercepts(loss) * fit_intercept
        null = loss.at_level(self._null_levels)
        self.null_loss, self.null_slopes = max(float(null.losses[0]), 0.0), null.slopes
        self.curvature = float(null.curvatures.sum()) / count
        self.slope = math.sqrt(np.sum(null.slopes**2 / np.where(loss.weights > 0, loss.weights, 1)) / count)

    @property
    def plain(self) -> Sample:
        return self._plain

    @property
    def levels(self) -> Floats:
        return self._shifts[:, None]

    def null_point(self, index: Indices) -> Floats:
        columns, lanes = np.divmod(index, len(self._null_levels))
        return np.append(0, self._null_levels[lanes] * (columns == self.design.n_columns))

    def columns(
        self, index: Indices, *, rows: Indices | None = None, once: bool = False, replacing: Columns | None = None
    ) -> Columns:
        columns, lanes = np.divmod(index, self.family.n_outputs)
        used, places = np.unique(np.append(columns, self.design.n_columns), return_inverse=True)
        plain, sources = self._plain.columns(used[:-1], rows=rows, once=once), (1 + places[:-1]) % len(used)
        return StackedColumns(index, plain, np.append(0, sources), np.append(0, lanes), self.family.n_outputs)

    def scan(self, slopes: Floats) -> Scan:
        count, width = self.family.n_outputs, self.design.n_columns
        values, unit, error = self._plain.scan(
            by_row(lambda each: each.reshape(len(each) * count, each.shape[-1]), slopes)
        )
        out = np.zeros((len(slopes), (width + 1) * count), values.dtype)
        for lane in range(count):
            out[:, lane:-count:count] = values[lane::count, :width]
        return Scan(out, np.repeat(np.append(unit, 0), count), np.repeat(np.append(error, 0), count))

    def whole_columns(self, index: Indices) -> Indices:
        columns, counts = np.unique(index // self.family.n_outputs, return_counts=True)
        return columns[(counts == self.family.n_outputs) & (columns < self.design.n_columns)]

    def stacked(self, coefs: Floats, intercepts: Floats) -> Floats:
        """The reverse of `unstacked`, for one model and all columns."""
        return np.append(coefs, intercepts - self._shifts + self._plain.centre @ coefs)

    def unstacked(self, index: Indices, coefs: Floats, is_free: Flags) -> tuple[Floats, Indices, Floats]:
        """The intercepts (model × output), and coefficients with their numbers, from those in X's units on `index`.

        If only their differences matter, the intercepts sum to 0, and so do the coefficients that are `is_free`.
        """
        count = self.family.n_outputs
        used, places = np.unique(np.append(index // count, self.design.n_columns), return_inverse=True)
        table, are_free = np.zeros((len(coefs), len(used), count)), np.zeros((len(coefs), len(used), 1), bool)
        table[:, places[:-1], index % count], are_free[:, places[:-1], 0] = coefs, is_free
        table[:, -1] += self._shifts - self._plain.centre[used[:-1]] @ table[:, :-1]
        if self.family.sees_only_differences:
            are_free[:, -1] = True
            table -= are_free * table.mean(axis=2, keepdims=True)
        numbers = (count * used[:-1, None] + np.arange(count)).ravel()
        return table[:, -1], numbers, table[:, :-1].reshape(len(coefs), -1)
