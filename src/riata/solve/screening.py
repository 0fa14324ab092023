"""Checks solutions against the columns outside the working set, and ranks those for the next one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.design import Scan
from riata.solve.problem import Problem


@dataclass
class Screen:
    """The gradients of all columns at a run of solutions, each divided by its λ."""

    problem: Problem
    lambdas: Floats
    slopes: Floats
    scan: Scan

    @classmethod
    def at(cls, problem: Problem, lambdas: Floats, slopes: Floats) -> Screen:
        sample = problem.sample
        return cls(problem, lambdas, slopes, sample.design.scan(slopes / lambdas[:, None], sample.centre, sample.scale))

    def at_level(self, lam: float) -> Screen:
        """The screen of a single solution, if that also holds at `lam`."""
        values, unit, error = self.scan
        ratio = self.lambdas[0] / lam
        return Screen(self.problem, np.array([lam]), self.slopes, Scan(values, unit * ratio, error * ratio))

    def bounds(self) -> Floats:
        """For each column, a bound on the share of λ at which it would enter."""
        values, unit, error = self.scan
        return self.problem.penalty.entry_level(values.max(axis=0) * unit + error, values.min(axis=0) * unit - error)

    def leaders(self) -> Indices:
        """The columns among which the first to enter must be, at a single solution."""
        values, unit, error = self.scan
        surely = self.problem.penalty.entry_level(values[0] * unit - error, values[0] * unit + error).max()
        bounds = self.bounds()
        return ((bounds >= surely) & (bounds > 0)).nonzero()[0]

    def violations(self, outside: Flags) -> tuple[Indices, Floats]:
        """The columns that the scan cannot clear, and their exact violations at each λ."""
        doubtful = (outside & (self.bounds() > 1)).nonzero()[0]
        if not len(doubtful):
            return doubtful, np.empty((len(self.lambdas), 0))
        gradients, penalty = self.problem.sample.gradients(doubtful, self.slopes), self.problem.penalty
        levels = penalty.entry_level(gradients, gradients, doubtful)
        return doubtful, np.maximum(levels - self.lambdas[:, None], 0) * penalty.lasso[doubtful]

    def scores(self, first: int, goal: float) -> Floats:
        """How near each column comes to entering, from solution `first` down to λ = `goal`. It enters at 1."""
        values, unit, _ = self.scan
        highest, lowest = values[first:].max(axis=0), values[first:].min(axis=0)
        last, earlier = len(values) - 1, max(len(values) - 4, 0)
        near, far = self.lambdas[last], self.lambdas[earlier]
        if goal < near:
            # Gradients are linear in λ until the active set changes.
            reach = (near - goal) / (far - near) if far > near * 1.001 else 0.0
            ahead = values[last] * float((1 + reach) * near / goal) - values[earlier] * float(reach * far / goal)
            highest, lowest = np.maximum(highest, ahead), np.minimum(lowest, ahead)
        return self.problem.penalty.entry_level(highest * unit, lowest * unit)
