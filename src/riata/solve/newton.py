"""Proximal Newton steps, with a line search, for any smooth loss.

The rules for accepting and stopping are in `kernels.newton`. A subclass says how the quadratic model is minimised.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.kernels import newton
from riata.kernels.newton import (
    BEND,
    CONVERGED,
    DATA,
    DECREMENT,
    GRADIENT,
    HISTORY,
    LAMBDA,
    LOSS,
    POINT,
    RUNNING,
    SLOW,
    STATUS,
    STEPS,
    STIFFNESS,
    TRIAL,
    TRIAL_GRADIENT,
    Run,
)
from riata.solve.likelihood import Evaluation
from riata.solve.methods import History, Solved
from riata.solve.nearby import Nearby
from riata.solve.problem import Subproblem

_CACHED_BYTES = 6 << 20
_ROWS_TO_SHARE, _ENTRIES_FOR_SINGLE = 8, 200_000
_NOTHING = np.empty((0, 0))
_JOINING, _JOINING_WHEN_EASY, _MOST_STAYING = 8, 16, 12


def start_run(sub: Subproblem, lambdas: Floats, history: History) -> Run:
    rows = HISTORY + len(lambdas)
    vectors, ledger = np.zeros((newton.VECTORS, rows, sub.width)), np.zeros((rows, newton.ENTRIES))
    ledger[:HISTORY, LAMBDA], ledger[HISTORY:, LAMBDA] = history.lambdas, lambdas
    vectors[POINT, :HISTORY] = vectors[TRIAL, :HISTORY] = history.points
    return Run(vectors, ledger, sub.form, sub.problem.rules)


def outcome(run: Run, slopes: Floats | None = None) -> Solved:
    """`slopes` are those of each row's last trial point, which is its answer only if it converged."""
    ledger, vectors = run.ledger[HISTORY:], run.vectors[:, HISTORY:]
    converged = ledger[:, STATUS] == CONVERGED
    found = Evaluation(ledger[:, LOSS], vectors[GRADIENT], slopes if converged.all() else None)
    return Solved(vectors[POINT], converged, found)


class HeldHessian:
    """Minimises each model on a Gram matrix. The gradient decides the answer, so the Hessian may be old."""

    def __init__(self, hold: Callable[[Subproblem, Floats], Any]) -> None:
        """`hold` readies a Hessian for `kernels.any_penalty.minimise`."""
        self._hold = hold
        self._sub: Subproblem | None = None
        self._last: Run | None = None
        self._nearby: Nearby | None = None
        self._easy = False

    def _refresh(self, sub: Subproblem, run: Run, row: int) -> None:
        self._quadratic = self._hold(sub, (self._nearby or sub).hessian(run.vectors[POINT, row]))
        run.ledger[:, STIFFNESS], run.ledger[:, BEND] = 1, 0

    def _advance(self, run: Run, row: int, anchor: int = 0, loss: float = 0.0) -> None:
        newton.advance(run, self._quadratic, row, anchor, loss, _NOTHING, 0, _NOTHING)

    def _evaluate(self, sub: Subproblem, lambdas: Floats, points: Floats) -> Evaluation:
        return self._nearby.evaluate(lambdas, points) if self._nearby else sub.evaluate(points)

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        run, n_rows = start_run(sub, lambdas, history), sub.sample.design.n_rows
        if self._last is not None and sub is self._sub:
            run.vectors[:, :HISTORY], run.ledger[:HISTORY] = (
                self._last.vectors[:, -HISTORY:],
                self._last.ledger[-HISTORY:],
            )
        else:
            is_tall = n_rows > _ROWS_TO_SHARE * sub.width and n_rows * sub.width > _ENTRIES_FOR_SINGLE
            self._nearby = None  # frees the old copy before the new one is made
            self._nearby = Nearby.of(sub) if is_tall and len(lambdas) > 1 else None
            self._refresh(sub, run, HISTORY - 1)
            run.ledger[:HISTORY, LOSS], gradients, _ = self._evaluate(sub, history.lambdas, history.points)
            run.vectors[GRADIENT, :HISTORY] = run.vectors[TRIAL_GRADIENT, :HISTORY] = gradients
        self._sub, self._last = sub, run
        block, formula = sub.columns.whole, sub.sample.family.formula
        array = block.dense_form() if block and not self._nearby else None
        if array is not None and array.nbytes <= _CACHED_BYTES and formula is not None:
            slopes = self._in_turn(sub, run, array, formula)
            solved = outcome(run, slopes)
        else:
            self._together(sub, run)
            solved = outcome(run)
        if sub.problem.is_reported:
            return solved
        # The step that showed a point to be good enough leads to a better one, whose gradient nobody will ask for.
        return solved._replace(points=np.where(solved.converged[:, None], run.vectors[TRIAL, HISTORY:], solved.points))

    def _in_turn(self, sub: Subproblem, run: Run, columns: Floats, formula: int) -> Floats:
        """Columns in cache are cheap to read again, so each λ starts from the one before. Returns the slopes."""
        loss, data = sub.sample.loss, np.empty((DATA + len(run.ledger), columns.shape[1]))
        data[0], data[1], data[2] = loss.y, loss.constants, loss.weights
        data[3] = 0 if loss.offset is None else loss.offset
        row, end = HISTORY, len(run.ledger)
        while (row := newton.advance(run, self._quadratic, row, row - 1, 0.0, columns, formula, data)) < end:
            sub.sample.workers.checkpoint()
            self._refresh(sub, run, row)
        return data[DATA + HISTORY :]

    def _together(self, sub: Subproblem, run: Run) -> None:
        """Many λ share each pass over the rows. New ones join, extrapolated from those ahead, as others finish."""
        status, steps, waiting = run.ledger[:, STATUS], run.ledger[:, STEPS], HISTORY
        live: list[int] = []
        # Moving a large factor between the active sets of several λ would cost more than the passes that it saves.
        alone = sub.columns.n_rows <= _ROWS_TO_SHARE * sub.width
        while live or waiting < len(status):
            if not live or (not alone and len(live) <= _MOST_STAYING and run.ledger[waiting - 1, DECREMENT] >= 0):
                count = 1 if alone else _JOINING_WHEN_EASY if self._easy else _JOINING
                joining = range(waiting, min(waiting + count, len(status)))
                for row in joining:
                    self._advance(run, row, anchor=waiting - 1)
                live, waiting = [*live, *joining], joining.stop
            found = self._evaluate(sub, run.ledger[live, LAMBDA], run.vectors[TRIAL, live])
            if self._nearby:
                run = run._replace(rules=run.rules._replace(blur=self._nearby.blur))
            run.vectors[TRIAL_GRADIENT, live] = found.gradients
            for row, loss in zip(live, found.losses, strict=True):
                self._advance(run, row, loss=loss)
            if slow := [row for row in live if status[row] == SLOW]:
                # One Hessian serves all, so it is taken in their middle, unless the first is falling behind.
                self._refresh(sub, run, slow[0] if steps[slow[0]] > 6 else slow[len(slow) // 2])
                for row in slow:
                    self._advance(run, row)
            if done := [row for row in live if status[row] >= CONVERGED]:
                self._easy = steps[done[-1]] <= 2
            live = [row for row in live if status[row] == RUNNING]


class FreshCurvature(ABC):
    """Minimises each model through products with the columns, so its curvature is always current."""

    gives_way = False
    """Whether a failure ends the batch, because another method will take over."""

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        run = start_run(sub, lambdas, history)
        run.ledger[:HISTORY, LOSS] = self.evaluate(history.points[-1])
        for row in range(HISTORY, len(run.ledger)):
            self.begin(run, row)
            while run.ledger[row, STATUS] < CONVERGED:
                sub.sample.workers.checkpoint()
                if newton.accept(run, row, self.evaluate(run.vectors[TRIAL, row])):
                    self.propose(run, row)
            if run.ledger[row, STATUS] != CONVERGED:
                if self.gives_way:
                    return outcome(run)._replace(evaluation=None)
                run.ledger[row, LOSS] = self.evaluate(run.vectors[POINT, row])
            self.end()
        return outcome(run)

    def begin(self, run: Run, row: int) -> None:
        """Sets the first trial point of `row`."""
        newton.extrapolate(run, getattr(run.terms, "terms", run.terms), row, row - 1)

    def end(self) -> None:  # noqa: B027 (optional)
        """Called when the point last evaluated is its row's answer."""

    @abstractmethod
    def evaluate(self, point: Floats) -> float:
        """The loss at `point`, whose derivatives are kept for `propose`."""

    @abstractmethod
    def propose(self, run: Run, row: int) -> None:
        """Sets the status of `row` and, if it is still running, its next trial point."""
