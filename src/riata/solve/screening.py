"""Checks solutions against the columns outside the working set, and ranks those for the next one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.design import Scan
from riata.solve.problem import Problem


TUNE = dict(back=3, doubt=0.2, power=1, span=1.2, size=24, big=12, cheap=0.5, glm=0.5, cap=1.0, sp=8, a=1.0)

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

    def forecast(self, first: int, goal: float) -> Floats:
        """For each column, how many times over it should enter on the way from solution `first` to λ = `goal`."""
        values, unit, _ = self.scan
        last = len(values) - 1
        earlier = max(last - TUNE["back"], 0)
        near, far = self.lambdas[last], self.lambdas[earlier]
        # Gradients are linear in λ until the active set changes.
        reach = (near - goal) / (far - near) if far > near * 1.001 else 0.0
        ahead = values[last] * float((1 + reach) * near / goal) - values[earlier] * float(reach * far / goal)
        now, ahead = values[first] * unit, ahead * unit
        entry_level = self.problem.penalty.entry_level
        now, ahead = entry_level(now, now), entry_level(ahead, ahead)
        # Other columns' entries bend each line, the more the further it runs.
        doubt = TUNE["doubt"] * np.log(self.lambdas[first] / goal) ** TUNE["power"] * now
        return (np.maximum(ahead - now, 0) + doubt) / np.maximum(1 - now, 1e-3 / (1 + now))
