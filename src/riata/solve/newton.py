"""Proximal Newton steps, with a line search, for any smooth loss.

The rules for accepting and stopping are in `kernels.newton`. A subclass says how the quadratic model is minimised.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from riata.arrays import Floats
from riata.families import Loss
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
from riata.solve.methods import History, Solved, alternately
from riata.solve.nearby import Nearby
from riata.solve.problem import Subproblem

_CACHED_BYTES = 6 << 20
_ROWS_TO_SHARE, _ENTRIES_FOR_SINGLE = 3, 200_000
_NOTHING = np.empty((0, 0))
_JOINING, _JOINING_WHEN_EASY, _MOST_STAYING = 4, 12, 6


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

    def __init__(self, holders: Sequence[Callable[[Subproblem, Floats], Any]]) -> None:
        """For each of two runs, a holder readies a Hessian for `kernels.any_penalty.minimise`."""
        self._holders = holders
        self._sub: Subproblem | None = None
        self._last: Run | None = None
        self._nearby: Nearby | None = None
        self._easy = False

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        n_rows, formula = sub.sample.design.n_rows, sub.sample.family.formula
        if sub is not self._sub:
            self._sub, self._last, self._nearby = sub, None, None
            if n_rows > _ROWS_TO_SHARE * sub.width and n_rows * sub.width > _ENTRIES_FOR_SINGLE and len(lambdas) > 1:
                self._nearby = Nearby.of(sub)
        array = sub.columns.whole.dense_form() if sub.columns.whole and not self._nearby else None
        if array is None or array.nbytes > _CACHED_BYTES or formula is None:
            return self._together(sub, start_run(sub, lambdas, history))
        found, hessian = sub.evaluate(history.points), sub.hessian(history.points[-1])

        def in_turn(k: int, lambdas: Floats) -> Solved:
            return _in_turn(sub, _started(start_run(sub, lambdas, history), found), hessian, self._holders[k], array)

        return alternately(sub, lambdas, in_turn)

    def _refresh(self, sub: Subproblem, run: Run, row: int) -> None:
        self._hessian = _fresh_hessian(self._nearby or sub, run, row)
        self._quadratic = self._holders[0](sub, self._hessian)

    def _learn(self, sub: Subproblem, run: Run, rows: list[int]) -> None:
        """Corrects the Hessian's shape by the BFGS formula, from these rows' last steps. Each row scales it."""
        for row in rows:
            step, turn = run.vectors[[TRIAL, TRIAL_GRADIENT], row] - run.vectors[[POINT, GRADIENT], row]
            foreseen = self._hessian @ step
            bend, real_bend = step @ foreseen, step @ turn
            if bend > 1e-13 * sub.sample.null_loss and 0.1 < real_bend / bend < 10:
                self._hessian += np.outer(turn, turn * (bend / real_bend**2)) - np.outer(foreseen, foreseen / bend)
        if rows:
            self._quadratic = self._holders[0](sub, self._hessian)

    def _advance(self, run: Run, row: int, anchor: int = 0, loss: float = 0.0) -> None:
        newton.advance(run, self._quadratic, row, anchor, loss, _NOTHING, 0, _NOTHING)

    def _evaluate(self, sub: Subproblem, run: Run, rows: list[int]) -> Evaluation:
        points = run.vectors[TRIAL, rows]
        return self._nearby.evaluate(run.ledger[rows, LAMBDA], points) if self._nearby else sub.evaluate(points)

    def _together(self, sub: Subproblem, run: Run) -> Solved:
        """Many λ share each pass over the rows. New ones join, extrapolated from those ahead, as others finish."""
        if last := self._last:
            run.vectors[:, :HISTORY], run.ledger[:HISTORY] = last.vectors[:, -HISTORY:], last.ledger[-HISTORY:]
        else:
            self._refresh(sub, run, HISTORY - 1)
            is_repeated = (run.vectors[POINT, 0] == run.vectors[POINT, 1]).all()
            _started(run, self._evaluate(sub, run, list(range(int(is_repeated), HISTORY))))
        self._last, status, steps, waiting = run, run.ledger[:, STATUS], run.ledger[:, STEPS], HISTORY
        live: list[int] = []
        # Moving a large factor between the active sets of several λ would cost more than the passes that it saves.
        alone = sub.columns.n_rows <= _ROWS_TO_SHARE * sub.width
        is_learning = not alone and sub.problem.penalty.is_convex and sub.width**2 < 6 * sub.columns.n_rows
        while live or waiting < len(status):
            if not live or (not alone and len(live) <= _MOST_STAYING and run.ledger[waiting - 1, DECREMENT] >= 0):
                count = 1 if alone else _JOINING_WHEN_EASY if self._easy else _JOINING
                joining = range(waiting, min(waiting + count, len(status)))
                for row in joining:
                    self._advance(run, row, anchor=waiting - 1)
                live, waiting = [*live, *joining], joining.stop
            found = self._evaluate(sub, run, live)
            if self._nearby:
                run = run._replace(rules=run.rules._replace(blur=self._nearby.blur))
            run.vectors[TRIAL_GRADIENT, live] = found.gradients
            if is_learning:
                self._learn(sub, run, [row for row in live if run.ledger[row, DECREMENT] > 0][-2:])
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
        return _held_outcome(sub, run)


def _started(run: Run, history: Evaluation) -> Run:
    run.ledger[:, STIFFNESS], run.ledger[:HISTORY, LOSS] = 1, history.losses
    run.vectors[GRADIENT, :HISTORY] = run.vectors[TRIAL_GRADIENT, :HISTORY] = history.gradients
    return run


def _fresh_hessian(source: Subproblem | Nearby, run: Run, row: int) -> Floats:
    run.ledger[:, STIFFNESS], run.ledger[:, BEND] = 1, 0
    return source.hessian(run.vectors[POINT, row])


def row_data(loss: Loss, count: int) -> Floats:
    """The table that `kernels.newton.advance` reads, with room for `count` rows of slopes."""
    data = np.empty((DATA + count, len(loss.y)))
    data[0], data[1], data[2] = loss.y, loss.constants, loss.weights
    data[3] = 0 if loss.offset is None else loss.offset
    return data


def _in_turn(
    sub: Subproblem, run: Run, hessian: Floats, hold: Callable[[Subproblem, Floats], Any], columns: Floats
) -> Solved:
    """Columns in cache are cheap to read again, so each λ starts from the one before."""
    row, end, formula = HISTORY, len(run.ledger), sub.sample.family.formula
    data = row_data(sub.sample.loss, end if sub.is_screened else 1)
    assert formula is not None
    while (row := newton.advance(run, hold(sub, hessian), row, row - 1, 0.0, columns, formula, data)) < end:
        sub.sample.workers.checkpoint()
        hessian = _fresh_hessian(sub, run, row)
    return _held_outcome(sub, run, data[DATA + HISTORY :] if sub.is_screened else None)


def _held_outcome(sub: Subproblem, run: Run, slopes: Floats | None = None) -> Solved:
    solved = outcome(run, slopes)
    if sub.problem.is_reported:
        return solved
    # The step that showed a point to be good enough leads to a better one, whose gradient nobody will ask for.
    return solved._replace(points=np.where(solved.converged[:, None], run.vectors[TRIAL, HISTORY:], solved.points))


class FreshCurvature(ABC):
    """Minimises each model through products with the columns, so its curvature is always current."""

    gives_way = False
    """Whether a failure ends the batch, because another method will take over."""
    _found: Any
    """What `Loss.at` gave for the point last evaluated."""

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        run, slopes = start_run(sub, lambdas, history), []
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
            slopes.append(self._found.slopes[0])
        points, converged, found = outcome(run)
        return Solved(points, converged, found and found._replace(slopes=np.array(slopes)))

    def begin(self, run: Run, row: int) -> None:
        """Sets the first trial point of `row`."""
        newton.extrapolate(run, getattr(run.terms, "terms", run.terms), row, row - 1)

    @abstractmethod
    def evaluate(self, point: Floats) -> float:
        """The loss at `point`, whose derivatives are kept for `propose`."""

    @abstractmethod
    def propose(self, run: Run, row: int) -> None:
        """Sets the status of `row` and, if it is still running, its next trial point."""
