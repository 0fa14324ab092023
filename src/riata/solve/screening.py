"""Checks solutions against the columns outside the working set, and ranks those for the next one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.design import Scan
from riata.solve.problem import Problem


TUNE = dict(span=1.2, size=24, big=12, glm=0.5, cap=0.5, cheap=0.8, sp=8, a=1.6, b=0.15, c=16)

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

    def leaders(self) -> Indices:
        """The columns among which the first to enter must be, at a single solution."""
        (values, unit, error), penalty = self.scan, self.problem.penalty
        bounds = penalty.entry_bounds(values, unit, error)
        return ((bounds >= penalty.entry_bounds(values, unit, -error).max()) & (bounds > 0)).nonzero()[0]

    def violations(self, outside: Flags) -> tuple[Indices, Floats]:
        """The columns that the scan cannot clear, and their exact violations at each λ."""
        doubtful = (outside & (self.problem.penalty.entry_bounds(*self.scan) > 1)).nonzero()[0]
        if not len(doubtful):
            return doubtful, np.empty((len(self.lambdas), 0))
        gradients, penalty = self.problem.sample.gradients(doubtful, self.slopes), self.problem.penalty
        levels = penalty.entry_level(gradients, doubtful)
        return doubtful, np.maximum(levels - self.lambdas[:, None], 0) * penalty.lasso[doubtful]

    def forecast(self, first: int, goal: float) -> Floats:
        """Each column's entry level at λ = `goal`, as a share of it, and its rank for entering after row `first`."""
        values, unit, _ = self.scan
        last = len(values) - 1
        earlier = max(last - 1, 0)
        near, far = float(self.lambdas[last]), float(self.lambdas[earlier])
        # Gradients are linear in λ until the active set changes.
        reach = (near - goal) / (far - near) if far > near * 1.001 else 0.0
        shares = np.array([(1 + reach) * near / goal, -reach * far / goal])
        return self.problem.penalty.entry_forecast(values[first], values[last], values[earlier], shares, unit)
