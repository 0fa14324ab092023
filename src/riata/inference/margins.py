"""Average marginal effects, each with its gradient in Z's coefficients for the delta method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.inference.rows import Evaluated
from riata.tables import Encoding, Frame, Labels
from riata.tables.frame import Column

_STEP = 1e-6  # of a central difference, as a share of the variable's size


class Effect(NamedTuple):
    name: str
    value: float
    gradient: Floats


class _Averages:
    def __init__(self, fit: Evaluated) -> None:
        self.fit, self.link, self.weights = fit, fit.family.link_function, fit.sample.loss.weights
        self.eta = fit.eta + fit.sample.y_shift
        self.coefs = fit.estimate.in_user_units(fit.estimate.point)[1:]

    def weighted(self, values: Floats) -> Floats:
        return np.where(self.weights > 0, self.weights * values, 0)

    def across_columns(self, weighted: Floats) -> Floats:
        return self.fit.likelihood.columns.transposed_times(weighted[None])[0]


def of_columns(fit: Evaluated) -> Iterator[Effect]:
    """The derivative of the mean in each column of an array."""
    rows = _Averages(fit)
    slopes = rows.weighted(rows.link.slope(rows.eta))
    level, bend = (
        float(slopes.sum()),
        rows.across_columns(rows.weighted(rows.link.slope(rows.eta) * rows.link.trend(rows.eta))),
    )
    for j, name in enumerate(fit.sample.names):
        gradient = rows.coefs[j] * bend
        gradient[1 + j] += level / fit.estimate.scale[j]
        yield Effect(name, level * rows.coefs[j], gradient)


def of_variables(fit: Evaluated, encoding: Encoding) -> Iterator[Effect]:
    """For each variable of a table, through every term that it is in."""
    rows = _Averages(fit)
    for name in encoding.variables:
        yield from _Variable(rows, encoding, name).effects()


class _Variable:
    def __init__(self, rows: _Averages, encoding: Encoding, name: str) -> None:
        self.rows, self.name, self.frame = rows, name, rows.fit.rows.frame
        pairs = zip(encoding.terms, encoding.spans, strict=True)
        involved = [(term, span) for term, span in pairs if any(name in factor.variables for factor in term.factors)]
        self.encoding = encoding.only([term for term, _ in involved])
        self.index = np.concatenate([np.arange(span.start, span.stop) for _, span in involved])
        self.uses = [factor for factor in self.encoding.factors if name in factor.expression.variables]

    def effects(self) -> Iterator[Effect]:
        column = self.frame.columns[self.name]
        if (
            isinstance(column, Labels)
            or column.dtype == bool
            or any(use.expression.marks_categories for use in self.uses)
        ):
            yield from self._contrasts(column)
            return
        if all(use.expression.is_smooth for use in self.uses):
            # A derivative that is infinite in some rows, as a square root's is at 0, depends on the step.
            effect, check = (self._derivative(column.astype(float), step) for step in (_STEP, 4 * _STEP))
            if abs(effect.value - check.value) <= 1e-3 * abs(effect.value) + 1e-9 * np.abs(effect.gradient).max():
                yield effect
                return
        yield Effect(self.name, np.nan, np.full(len(self.rows.coefs) + 1, np.nan))

    def _contrasts(self, column: Column) -> Iterator[Effect]:
        """Each level against the reference, with every row given that level in turn."""
        levels, actual, zeros = (
            Labels.of(column).levels,
            self._matrix(self.frame),
            np.zeros(self.frame.n_rows, np.int32),
        )

        def mean_at(level: Any) -> tuple[float, Floats]:
            return self._mean_with(
                Labels(zeros, (level,)) if isinstance(column, Labels) else np.full(len(zeros), level), actual
            )

        self.rows.fit.progress.expect(len(levels))
        reference = self._reference(levels)
        base, base_gradient = mean_at(reference)
        for level in levels:
            if level != reference:
                mean, gradient = mean_at(level)
                yield Effect(f"{self.name}[{level} - {reference}]", mean - base, gradient - base_gradient)

    def _reference(self, levels: tuple[Any, ...]) -> Any:
        """The level that the formula leaves out, or else the first."""
        references = self.encoding.references()
        plain = [use.expression for use in self.uses if use.expression.is_name or use.expression.marks_categories]
        return next((references[use] for use in plain if use in references), levels[0])

    def _mean_with(self, setting: Any, actual: Any) -> tuple[float, Floats]:
        rows, change = self.rows, self._matrix(self.frame.replacing({self.name: setting})) - actual
        eta = rows.eta + change @ rows.coefs[self.index]
        slopes = rows.weighted(rows.link.slope(eta))
        rows.fit.progress.advance(1)
        return float(rows.weighted(rows.link.mean(eta)).sum()), self._gradient(slopes, change.T @ slopes)

    def _derivative(self, values: Floats, step: float) -> Effect:
        # Steps shrink towards 0, for a logarithm, and stay within the range that was seen, for a spline.
        spread = values.std() or 1.0
        steps = np.maximum(
            step * np.where(values == 0, spread, np.minimum(np.abs(values), spread)), 1e-14 * np.abs(values)
        )
        low, high = values - steps, values + steps
        if values.min() < values.max():
            low, high = np.maximum(low, values.min()), np.minimum(high, values.max())
        rows, widths = self.rows, high - low
        change = self._matrix(self.frame.replacing({self.name: high})) - self._matrix(
            self.frame.replacing({self.name: low})
        )
        rates, slopes = change @ rows.coefs[self.index] / widths, rows.weighted(rows.link.slope(rows.eta))
        bends = np.where(slopes != 0, slopes * rows.link.trend(rows.eta) * rates, 0)
        return Effect(self.name, float(slopes @ rates), self._gradient(bends, change.T @ (slopes / widths)))

    def _gradient(self, across_rows: Floats, own: Floats) -> Floats:
        gradient = self.rows.across_columns(across_rows)
        gradient[1 + self.index] += own / self.rows.fit.estimate.scale[self.index]
        return gradient

    def _matrix(self, frame: Frame) -> Any:
        return self.encoding.matrix(frame)
