"""Turns the solver's solutions into the estimates that were asked for: plain, corrected, relaxed or stepwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riata.arrays import Floats
from riata.errors import InputError, SeparationError
from riata.inputs import Inputs
from riata.solve import Batch, Forward, Problem, Refitter, Sample, Solver, Subproblem, joined

_QUICK_BYTES = 100 << 20  # of X, for a fit whose progress nobody watches
_JOINED_ENTRIES = 1 << 16


class Estimator:
    def __init__(
        self, inputs: Inputs, sample: Sample, l1_ratio: float, *, is_reported: bool = True, has_own_grid: bool = False
    ) -> None:
        """`inputs` must be `adapted` to the `sample`. A grid of riata's own may end where its solutions do."""
        problem = inputs.problem(sample, l1_ratio)
        problem = problem if is_reported else replace(problem, is_reported=False)
        self.inputs, self.l1_ratio = inputs, l1_ratio
        self.solver = Forward(problem) if inputs.is_stepwise else Solver(problem, in_full=True)
        self.ends_early = has_own_grid and problem.may_end

    def solve(self, lambdas: Floats, blends: Sequence[float], *, may_stop: bool) -> Iterator[list[Batch]]:
        """A batch for each blend. Relaxed ones `may_stop` at the first λ that has no refit, or else that raises."""
        finisher = Finisher(self.inputs, self.solver.problem, blends)
        batches = self.solver.solve(lambdas)
        if self.inputs.design.nbytes < _QUICK_BYTES and min(blends) == 1 and not self.solver.problem.may_end:
            batches = joined(batches, _JOINED_ENTRIES)
        for batch in batches:
            count = len(batch.lambdas)
            if self.ends_early and not batch.converged.all():
                batch = batch.select(slice(batch.converged.argmin()))
            yield (finished := finisher.finish(batch, may_stop=may_stop))
            if all(len(each.lambdas) < count for each in finished):
                return


class Finisher:
    def __init__(self, inputs: Inputs, problem: Problem, blends: Sequence[float]) -> None:
        self._problem, self._blends, self._is_corrected = problem, blends, inputs.options.corrected
        self._refitter = Refitter(problem) if min(blends) < 1 else None

    def finish(self, batch: Batch, *, may_stop: bool) -> list[Batch]:
        if self._is_corrected:
            return [self._moved(batch, batch.points * correction(self._problem, batch))]
        if self._refitter is None:
            return [batch]
        refits = self._refitter.refit(batch)
        if (failure := self._refitter.failure) and not may_stop:
            raise _explained(failure, batch.lambdas[len(refits.lambdas)])
        pull = batch.points[: len(refits.lambdas)] - refits.points
        return [batch if share == 1 else self._moved(refits, refits.points + share * pull) for share in self._blends]

    def _moved(self, batch: Batch, points: Floats) -> Batch:
        """Its `kkt` stays that of the penalised solution. Nothing reads a fold's training losses."""
        if not (self._problem.is_reported and len(points)):
            return batch._replace(points=points)
        return batch._replace(points=points, losses=Subproblem(self._problem, batch.columns).evaluate(points).losses)


def correction(problem: Problem, batch: Batch) -> Floats:
    """Zou and Hastie's factors: one plus each standardised column's ridge weight."""
    return 1 + np.outer(batch.lambdas, np.append(0, problem.penalty.ridge[batch.columns]))


def _explained(failure: InputError | SeparationError, lam: float) -> Exception:
    message = f"relax=True has no refit at lam={lam:.4g}: {failure}. A larger lam selects fewer columns"
    return SeparationError(message, failure.columns) if isinstance(failure, SeparationError) else InputError(message)
