"""Proximal Newton steps, with a line search, for any smooth loss.

The rules for accepting and stopping are in `kernels.newton`. A subclass says how the quadratic model is minimised.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from riata.arrays import Array, Floats
from riata.design.columns import ExplicitBlock
from riata.kernels import newton
from riata.kernels.newton import (
    CONVERGED,
    GRADIENT,
    HISTORY,
    LAMBDA,
    LOSS,
    POINT,
    RUNNING,
    SLOW,
    STATUS,
    TRIAL,
    TRIAL_GRADIENT,
    Run,
)
from riata.solve.exact import Workspace
from riata.solve.methods import History, Solved
from riata.solve.problem import Evaluation, Subproblem

_CACHED_BYTES = 6 << 20
_WINDOW = 12


def start_run(sub: Subproblem, lambdas: Floats, history: History, found: Evaluation) -> Run:
    rows = HISTORY + len(lambdas)
    run = Run(
        np.zeros((newton.VECTORS, rows, sub.width)), np.zeros((rows, newton.ENTRIES)), sub.terms, sub.problem.rules
    )
    run.ledger[:HISTORY, LAMBDA], run.ledger[HISTORY:, LAMBDA] = history.lambdas, lambdas
    run.ledger[:HISTORY, LOSS] = found.losses
    run.vectors[POINT, :HISTORY] = run.vectors[TRIAL, :HISTORY] = history.points
    run.vectors[GRADIENT, :HISTORY] = run.vectors[TRIAL_GRADIENT, :HISTORY] = found.gradients
    return run


def outcome(run: Run, evaluation: Evaluation | None = None) -> Solved:
    return Solved(run.vectors[POINT, HISTORY:], run.ledger[HISTORY:, STATUS] == CONVERGED, evaluation)


class HeldHessian:
    """Minimises each model by the active-set method. Only the gradient decides the answer, so the Hessian may be old."""

    def __init__(self, stop: Array) -> None:
        self._workspace = Workspace(stop)
        self._sub: Subproblem | None = None

    def _refresh(self, sub: Subproblem, point: Floats) -> None:
        self._workspace.fit(sub)[:] = sub.hessian(point)

    def _advance(self, run: Run, row: int, anchor: int = 0, loss: float = 0.0) -> None:
        newton.advance(run, self._workspace.quadratic, row, anchor, loss)

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        run = start_run(sub, lambdas, history, sub.evaluate(history.points))
        if sub is not self._sub:
            self._sub = sub
            self._refresh(sub, history.points[-1])
        block, formula = sub.columns.whole, sub.sample.loss.family.formula
        if isinstance(block, ExplicitBlock) and block.array.nbytes <= _CACHED_BYTES and formula is not None:
            self._in_turn(sub, run, block.array, formula)
        else:
            self._together(sub, run)
        return outcome(run, Evaluation(run.ledger[HISTORY:, LOSS], run.vectors[GRADIENT, HISTORY:]))

    def _in_turn(self, sub: Subproblem, run: Run, columns: Floats, formula: int) -> None:
        """Columns in cache are cheap to read again, so each λ starts from the one before."""
        loss, data = sub.sample.loss, np.zeros((7, columns.shape[1]))
        data[0], data[1], data[2], data[3] = (
            loss.y,
            loss.constants,
            loss.weights,
            0 if loss.offset is None else loss.offset,
        )
        row = HISTORY
        while (row := newton.solve_in_turn(run, self._workspace.quadratic, row, columns, formula, data)) < len(
            run.ledger
        ):
            sub.sample.workers.checkpoint()
            self._refresh(sub, run.vectors[POINT, row])

    def _together(self, sub: Subproblem, run: Run) -> None:
        """A window of λ values shares each pass over the rows."""
        status, first = run.ledger[:, STATUS], HISTORY
        while first < len(status):
            live = list(range(first, min(first + _WINDOW, len(status))))
            for row in live:
                self._advance(run, row, anchor=first - 1)
            first = live[-1] + 1
            while live:
                found = sub.evaluate(run.vectors[TRIAL, live])
                run.vectors[TRIAL_GRADIENT, live] = found.gradients
                for row, loss in zip(live, found.losses, strict=True):
                    self._advance(run, row, loss=loss)
                    if status[row] == SLOW and row == live[0]:
                        self._refresh(sub, run.vectors[POINT, row])
                        self._advance(run, row)
                    elif status[row] == SLOW:  # too far from the others to share their Hessian
                        status[row:], first = newton.WAITING, row
                        break
                live = [row for row in live if status[row] == RUNNING]


class FreshCurvature(ABC):
    """Minimises each model through products with the columns, so its curvature is always current."""

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self.prepare(sub)
        run = start_run(
            sub, lambdas, history, Evaluation(np.full(HISTORY, self.evaluate(history.points[-1])), np.zeros(1))
        )
        points, trials = run.vectors[POINT], run.vectors[TRIAL]
        for row in range(HISTORY, len(run.ledger)):
            newton.extrapolate(run, row)
            while run.ledger[row, STATUS] < CONVERGED:
                sub.sample.workers.checkpoint()
                if newton.accept(run, row, self.evaluate(trials[row])):
                    self.propose(run, row)
            if run.ledger[row, STATUS] != CONVERGED and self.gives_way:
                points[row:] = points[row]
                break
        return outcome(run)

    gives_way = False
    """Whether a failure ends the batch, because another method will take over."""

    @abstractmethod
    def prepare(self, sub: Subproblem) -> None: ...

    @abstractmethod
    def evaluate(self, point: Floats) -> float:
        """The loss at `point`, whose derivatives are kept for `propose`."""

    @abstractmethod
    def propose(self, run: Run, row: int) -> None:
        """Sets the status of `row` and, if it is still running, its next trial point."""
