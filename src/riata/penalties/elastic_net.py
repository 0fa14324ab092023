"""The elastic net with factors and bounds, which the other penalties extend."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.kernels import blocks, screening
from riata.kernels import penalty as kernels
from riata.lazy import lazy


@dataclass(frozen=True)
class ElasticNet:
    """Σ lasso·|b| + ridge·b²/2 at λ = 1, with lower ≤ b ≤ upper. Each field has one entry per column."""

    lasso: Floats
    ridge: Floats
    lower: Floats
    upper: Floats

    is_blockwise: ClassVar[bool] = False
    is_convex: ClassVar[bool] = True

    @classmethod
    def mix(cls, l1_ratio: float, factors: Floats, lower: Floats, upper: Floats) -> ElasticNet:
        excluded = np.isinf(factors)
        factors = np.where(excluded, 1, factors)
        return cls(l1_ratio * factors, (1 - l1_ratio) * factors, lower, upper).pinning(excluded)

    def rescaled(self, units: Floats, scale: Floats, ridge_factor: float) -> Self:
        """The same penalty on b = `scale`·β, given that it is stated on b / `units` and bounds β."""
        # Fields that scaling cannot change are shared, since there may be millions of columns.
        ridge = self.ridge * ridge_factor / units / units if self.ridge.any() else self.ridge
        lower, upper = (self.lower * scale, self.upper * scale) if self.has_finite_bounds else (self.lower, self.upper)
        return replace(self, lasso=self.lasso / units, ridge=ridge, lower=lower, upper=upper)

    @property
    def kinks(self) -> Floats:
        """The penalty's slope as each coefficient alone leaves 0."""
        return self.lasso

    def plain(self) -> ElasticNet:
        """An elastic net with the same free columns, for fits without a penalty."""
        return ElasticNet(self.kinks, self.ridge, self.lower, self.upper) if self.is_blockwise else self

    def completed(self, columns: Indices) -> Indices:
        """With the others of their groups."""
        return columns

    def are_whole(self, columns: Indices) -> Flags:
        """Whether each one's whole group is among `columns`. The others cannot move."""
        return np.ones(len(columns), bool)

    @lazy
    def has_finite_bounds(self) -> bool:
        return bool(self.lower.max(initial=-np.inf) > -np.inf or self.upper.min(initial=np.inf) < np.inf)

    def pinning(self, columns: Flags) -> Self:
        """Holds `columns` at their resting values."""
        if not columns.any():
            return self
        rest = self.rest
        return replace(self, lower=np.where(columns, rest, self.lower), upper=np.where(columns, rest, self.upper))

    @lazy
    def rest(self) -> Floats:
        """Where an infinite λ puts each coefficient: at 0, or at the bound nearest to it."""
        if self.lower.max(initial=0) <= 0 <= self.upper.min(initial=0):
            return np.broadcast_to(0.0, len(self.lower))
        return np.minimum(np.maximum(self.lower, 0), self.upper)

    @lazy
    def movable(self) -> Flags:
        return self.lower < self.upper

    @lazy
    def unpenalised(self) -> Flags:
        return self.movable & (self.kinks == 0) & (self.ridge == 0)

    @lazy
    def selectable(self) -> Flags:
        """The columns that stay at 0 until their gradient is large enough, and so can wait outside a working set."""
        return self.movable & (self.kinks > 0) & (self.rest == 0)

    @lazy
    def resident(self) -> Flags:
        """The columns that every working set holds."""
        return (self.movable & ~self.selectable) | (self.rest != 0)

    @lazy
    def bounded(self) -> Flags:
        return self.movable & (np.isfinite(self.lower) | np.isfinite(self.upper))

    @lazy
    def is_ridge(self) -> bool:
        return not self.kinks[self.movable].any()

    @lazy
    def entry_rates(self) -> Floats:
        rates = np.empty((2, len(self.lasso)))
        rates[0] = np.where(self.movable & (self.lasso > 0), 1 / self.lasso, 0)
        np.negative(rates[0], out=rates[1])
        if self.has_finite_bounds:
            rates *= [self.lower < self.rest, self.upper > self.rest]
        return rates

    def entry_level(self, gradients: Floats, columns: Indices) -> Floats:
        """The λ below which resting `columns` move, given their gradients."""
        downwards, upwards = self.entry_rates[:, columns]
        return np.maximum(gradients * downwards, gradients * upwards)

    def entry_bounds(self, values: Floats, unit: Floats, error: Floats) -> Floats:
        """The highest `entry_level` of each column, for gradients `values · unit ± error`."""
        out, work = np.empty(len(unit)), np.empty((2, 1024), values.dtype)
        screening.entry_bounds(np.ascontiguousarray(values), unit, error, self.entry_rates, work, out)
        return out

    def entry_forecast(
        self, current: Floats, last: Floats, earlier: Floats, shares: tuple[float, float], unit: Floats
    ) -> Floats:
        """See `kernels.screening.forecast`."""
        out = np.empty((2, len(unit)), np.float32)
        screening.forecast(current, last, earlier, shares, unit, self.entry_rates, out)
        return out

    def value(self, coefs: Floats, columns: Indices | slice = slice(None)) -> Floats:
        """At λ = 1, for each row of `coefs`."""
        return np.abs(coefs) @ self.lasso[columns] + coefs**2 @ self.ridge[columns] / 2

    def feasible_share(self, lam: float, pulls: Floats) -> float:
        """The largest multiple of `pulls`, up to 1, whose `conjugate` is finite."""
        is_open = (lam * self.ridge == 0) & np.isinf(np.where(pulls > 0, self.upper, self.lower)) & (pulls != 0)
        return float((lam * self.lasso[is_open] / np.abs(pulls[is_open])).min(initial=1))

    def conjugate(self, lam: float, pulls: Floats) -> float:
        """The most that pulls·b − λ·penalty(b) reaches within the bounds, for feasible `pulls`."""
        excess = np.sign(pulls) * np.maximum(np.abs(pulls) * (1 - 1e-15) - lam * self.lasso, 0)
        best = np.where(excess == 0, 0, excess / (lam * self.ridge)).clip(self.lower, self.upper)
        return float(pulls @ best - lam * self.value(best))

    def terms(self, columns: Indices, units: Floats, free_intercept: bool) -> Floats:
        """The table that kernels read, for the intercept and then `columns`. `units` covers both."""
        table = np.zeros((1 + len(columns), 5))
        table[:, kernels.UNIT] = units
        if free_intercept:
            table[0, kernels.LOWER], table[0, kernels.UPPER] = -np.inf, np.inf
        table[1:, kernels.LASSO], table[1:, kernels.RIDGE] = self.lasso[columns], self.ridge[columns]
        table[1:, kernels.LOWER], table[1:, kernels.UPPER] = self.lower[columns], self.upper[columns]
        return table

    def blocks(self, terms: Floats, columns: Indices) -> blocks.Blocks:
        """The form that `kernels.blocks` reads."""
        shapes = np.zeros((len(terms), 3))
        labels = np.append(-1, self._shaped(columns, shapes[1:]))
        can_move = (terms[:, kernels.LOWER] < terms[:, kernels.UPPER]) & np.append(True, self.are_whole(columns))
        members = can_move.nonzero()[0]
        members = members[np.argsort(labels[members], kind="stable")]
        starts = np.flatnonzero(np.diff(labels[members], prepend=-2, append=-2))
        return blocks.Blocks(
            terms, shapes, starts if len(members) else np.zeros(1, np.intp), members.astype(np.uint32), self.is_convex
        )

    def _shaped(self, columns: Indices, shapes: Floats) -> Indices:
        """Fills in the `shapes`, and returns each column's block."""
        return columns

    def violations(self, form: Any, lambdas: Floats, points: Floats, gradients: Floats) -> Floats:
        """How far each coefficient is from its optimality condition, for each λ."""
        out = np.zeros(points.shape)
        (blocks if self.is_blockwise else kernels).violations(form, lambdas, points, gradients, out)
        return out

    @staticmethod
    def harmless_violations(terms: Floats, lambdas: Floats, tol: float, null_loss: float) -> Floats:
        """Violations that keep the duality gap within about `tol`·`null_loss`."""
        lasso, ridge = (lambdas[:, None] * terms[:, kind] for kind in (kernels.LASSO, kernels.RIDGE))
        return np.maximum(tol * lasso / 2, np.sqrt(tol * null_loss / len(terms) * ridge))

    def change(self, form: Any, lam: float, start: Floats, end: Floats) -> float:
        """The penalty at `end` less that at `start`."""
        return (blocks if self.is_blockwise else kernels).change(form, lam, start, end)
