"""Checks solutions against the columns outside the working set, and foresees which will enter next."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats, Indices
from riata.design import Scan
from riata.kernels.screening import forecast_shares
from riata.solve.batch import Batch
from riata.solve.problem import Problem


class Screen:
    """The gradients of all columns at a run of solutions, each divided by its λ, from one pass over X."""

    def __init__(self, problem: Problem, lambdas: Floats, slopes: Floats, scan: Scan | None = None) -> None:
        self._problem, self._lambdas, self._slopes = problem, lambdas, slopes
        self._scan = scan or problem.sample.scan(
            slopes / lambdas.reshape(-1, *[1] * (1 + len(problem.sample.family.lanes)))
        )
        self._current = len(lambdas) - 1  # the solution that the path goes on from
        self.violators: Indices = np.empty(0, np.intp)

    def at_level(self, lam: float) -> Screen:
        """The screen of a single solution that also holds at `lam`."""
        (values, unit, error), ratio = self._scan, self._lambdas[0] / lam
        return Screen(self._problem, np.array([lam]), self._slopes, Scan(values, unit * ratio, error * ratio))

    def leaders(self) -> Indices:
        """The columns among which the first to enter must be, at a single solution."""
        (values, unit, error), penalty = self._scan, self._problem.penalty
        bounds = penalty.entry_bounds(values, unit, error)
        return ((bounds >= penalty.entry_bounds(values, unit, -error).max()) & (bounds > 0)).nonzero()[0]

    def gradients(self, index: Indices) -> Floats:
        """The exact ones of these columns, at each solution."""
        values, unit, error = self._scan
        if values.dtype == np.float64 and not error[index].any():
            return values[:, index] * unit[index] * self._lambdas[:, None]
        return self._problem.sample.gradients(index, self._slopes)

    def verify(self, batch: Batch) -> int:
        """How many solutions come before the first violation. Extends the batch's `kkt` to all columns.

        Columns that the scan cannot clear are computed exactly.
        """
        problem, penalty, lambdas = self._problem, self._problem.penalty, self._lambdas[:, None]
        bounds = penalty.entry_bounds(*self._scan)
        bounds[batch.columns[penalty.are_whole(batch.columns)]] = 0
        if not len(doubtful := (bounds > 1).nonzero()[0]):
            return len(lambdas)
        levels = penalty.entry_level(self.gradients(doubtful), doubtful)
        violations = np.maximum(levels - lambdas, 0) * penalty.kinks[doubtful]
        shares = violations * problem.units[doubtful] / lambdas
        violated = violations > problem.noise(batch.points)[:, None] / 16
        np.maximum(batch.kkt, shares.max(axis=1), out=batch.kkt)
        if not violated.any():
            return len(lambdas)
        self._current = int(violated.any(axis=1).argmax())
        self.violators = doubtful[violated[self._current]]
        return self._current

    def forget(self) -> None:
        """Frees the gradients, which are not needed while the next batch is solved."""
        del self._scan, self._slopes

    def forecast(self, goal: float) -> Floats:
        """Each column's entry level at λ = `goal`, as a share of it; and its rank for entering on the way there."""
        values, unit, _ = self._scan
        last = len(values) - 1
        earlier = max(last - 1, 0)
        shares = forecast_shares(float(self._lambdas[last]), float(self._lambdas[earlier]), float(goal))
        return self._problem.penalty.entry_forecast(values[self._current], values[last], values[earlier], shares, unit)
