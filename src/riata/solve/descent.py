"""Coordinate descent, for sparse working sets with too many columns for a Gram matrix.

Small steps do not show that the optimum is near: between two almost equal columns, weight drifts slowly and far. So
sweeps go on until the gap, which allows for such a drift, is within the tolerance. Momentum shortens the drift.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from riata.arrays import Flags, Floats, aligned_empty, spans
from riata.design import FIT_BYTES, in_lanes
from riata.kernels import descent, newton
from riata.kernels.descent import GOAL, INVERSE_TOTAL, IS_MET, LARGEST_VIOLATION
from riata.kernels.newton import (
    CONVERGED,
    FAILED,
    GRADIENT,
    HISTORY,
    LAMBDA,
    LOSS,
    MOST_STEPS,
    POINT,
    PROMISE,
    RUNNING,
    STATUS,
    STEPS,
    TRIAL,
    TRIAL_GRADIENT,
    Run,
)
from riata.kernels.penalty import UNIT
from riata.kernels.simd import LANES
from riata.kernels.sparse import Compressed
from riata.solve.methods import History, Solved
from riata.solve.newton import outcome, start_run
from riata.solve.problem import Subproblem

_MOST_SWEEPS = 20_000
_BYTES_PER_ROW = 400  # that a group holds
_LEAST_CURVATURE = 1e-8  # as a share of the mean
# The gap and the error of the quadratic model share `tol`. Their square roots add.
_GAP_SHARE, _MODEL_SHARE = 0.5, 0.08
_LARGEST_KKT, _MODEL_KKT = 0.02, 0.1
_FIRST_FORCING = 0.03  # about the share of the gap that the first quadratic model gets wrong


class Descent:
    def __init__(self, gives_way: bool) -> None:
        """If it `gives_way`, it fails once its sweeps have taken about as long as the active-set method would."""
        self.gives_way = gives_way

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        run, n = start_run(sub, lambdas, history), sub.columns.n_rows
        slopes = np.empty((len(lambdas), n)) if sub.is_screened else None
        block, loss = sub.columns.all_rows(), sub.sample.loss
        # Least squares can start from any guess, so it need not know the loss to beat.
        run.ledger[:HISTORY, LOSS] = (
            np.inf if loss.family.is_least_squares else loss.at(block.times(history.points[-1:])).losses
        )

        def solve(span: slice, anchor: int) -> None:
            rows = range(HISTORY + span.start, HISTORY + span.stop)
            for row in rows:
                newton.extrapolate(run, run.terms, row, anchor)
            _Together(sub, len(rows), self.gives_way).solve(
                run, rows, np.empty((len(rows), n)) if slopes is None else slopes[span]
            )

        # Sweeps use one thread, so outside the folds two groups start from the same solution.
        has_room = _BYTES_PER_ROW * n < max(FIT_BYTES, sub.sample.design.nbytes)
        groups, count = spans(len(lambdas), LANES), 2 if sub.problem.is_reported and has_room else 1
        for first in range(0, len(groups), count):
            anchor = HISTORY + groups[first].start - 1
            sub.sample.workers.map(partial(solve, anchor=anchor), groups[first : first + count])
            if self.gives_way and (run.ledger[:, STATUS] == FAILED).any():
                break
        solved = outcome(run, slopes)
        return solved if solved.converged.all() else solved._replace(evaluation=None)


class _Together:
    """Newton steps for up to `LANES` values of λ side by side."""

    def __init__(self, sub: Subproblem, n_lambdas: int, gives_way: bool) -> None:
        self._sub, self._block = sub, sub.columns.all_rows()
        sample, form, n = sub.sample, self._block.sparse_form(), sub.columns.n_rows
        assert form is not None
        # With equally long columns together, the processor foresees where each loop ends.
        order = np.argsort(np.minimum(np.diff(form.columns.starts), 2**16 - 1).astype(np.uint16), kind="stable")[::-1]
        count, is_exact = len(form.columns.values), sample.family.is_least_squares
        self._sweeps = descent.Sweeps(
            Compressed(np.zeros(sub.width, np.int64), np.empty(count, np.uint32), np.empty(count, np.float32)),
            (1 + order).astype(np.uint32),
            (form.centre * form.factor)[order],
            sub.terms,
            sample.slope or 1.0,
            sample.curvature,
            np.empty(count * is_exact, np.float32),
            aligned_empty((len(order), descent.STATES, LANES), np.float32),
            aligned_empty((len(order), LANES), float),
            aligned_empty((n if is_exact else 2 * n, LANES), np.float32),
            aligned_empty((n, LANES), np.float32),
            np.zeros((descent.ROWS, LANES)),
            sample.workers.stop,
        )
        descent.arrange(form.columns, form.factor, sample.loss.weights, self._sweeps)
        self._etas: Floats | None = None
        sweep_cost = count + 15 * sub.width + 2 * n + 2000
        exact_cost = sub.width**2 * (3 + sub.width / 100) * (1 if is_exact else 4)
        self._sweeps_left = (4 + n_lambdas) * (int(20 + exact_cost / sweep_cost) if gives_way else _MOST_SWEEPS)

    def solve(self, run: Run, rows: range, slopes: Floats) -> None:
        """Goes on from the first trial points of `rows`. Each one's `slopes` are left at its point."""
        is_exact, lanes = self._sub.sample.family.is_least_squares, slice(rows.start, rows.stop)
        ledger, points, trials = run.ledger[lanes], run.vectors[POINT, lanes], run.vectors[TRIAL, lanes]
        is_minimum, forcing = np.zeros(len(rows), bool), 0.0 if is_exact else _FIRST_FORCING
        while True:
            losses, curvatures, gains = self._evaluate(trials, slopes, is_minimum)
            run.vectors[TRIAL_GRADIENT, lanes] = self._block.transposed_times(slopes)
            is_live = ledger[:, STATUS] == RUNNING
            is_taken = np.array([not is_live[k] or newton.accept(run, row, losses[k]) for k, row in enumerate(rows)])
            ledger[is_taken, PROMISE] = 0  # it is kept, and may be evaluated again while another lane backs off
            is_minimum &= is_taken & (gains <= self._negligible_gains(ledger[:, LAMBDA]))
            ledger[is_live & is_minimum, STATUS] = CONVERGED
            is_live = ledger[:, STATUS] == RUNNING
            ledger[is_live & ((ledger[:, STEPS] > MOST_STEPS) | (self._sweeps_left <= 0)), STATUS] = FAILED
            if not (is_live := ledger[:, STATUS] == RUNNING).any():
                return
            trials[~is_live] = points[~is_live]
            if not is_taken[is_live].all():
                continue
            self._sub.sample.workers.checkpoint()
            is_minimum, forcing = self._propose(run, lanes, curvatures, is_live, forcing), forcing**3

    def _evaluate(self, points: Floats, slopes: Floats, is_minimum: Flags) -> tuple[Floats, Floats, Floats]:
        """The losses and the curvatures; and for the minimum of the last model, the most that a new one could gain.

        It brings `slopes` up to date.
        """
        loss, etas, (losses, gains) = self._sub.sample.loss, self._block.times(points), np.zeros((2, len(points)))
        if loss.family.is_least_squares:
            for k in range(len(points)):
                (losses[k],), slopes[k], _ = loss.at(etas[k : k + 1])
            return losses, loss.weights, gains
        if self._etas is None:
            self._etas, self._curvatures = etas, np.empty_like(etas)
        for k, curvatures in enumerate(self._curvatures):
            (losses[k],), (fresh,), found = loss.at(etas[k : k + 1].copy())
            if is_minimum[k]:
                errors = fresh - slopes[k] - curvatures * (etas[k] - self._etas[k])
                gains[k] = errors @ (errors / np.maximum(curvatures, 1e-300)) / 2
            slopes[k], curvatures[:] = fresh, np.maximum(found, _LEAST_CURVATURE * found.sum() * loss.weights)
        self._etas = etas
        return losses, self._curvatures, gains

    def _negligible_gains(self, lambdas: Floats) -> Floats:
        """The model's error also shifts each gradient, by up to the root of twice this, which a small λ feels."""
        problem = self._sub.problem
        unfelt = (_MODEL_KKT * lambdas / self._sub.terms[:, UNIT].max()) ** 2 / (2 * problem.sample.curvature)
        felt = np.where(lambdas > 0, np.maximum(unfelt, 1e-20 * problem.sample.null_loss), np.inf)
        return np.minimum(_MODEL_SHARE * problem.allowance, felt)

    def _propose(self, run: Run, lanes: slice, curvatures: Floats, is_live: Flags, forcing: float) -> Flags:
        """Moves the live trial points towards the minima of their quadratic models. Says which got there."""
        problem, sweeps, ledger = self._sub.problem, self._sweeps, run.ledger[lanes]
        points, gradients, trials = run.vectors[POINT, lanes], run.vectors[GRADIENT, lanes], run.vectors[TRIAL, lanes]
        if curvatures.ndim > 1:
            sweeps.changes[1::2] = in_lanes(curvatures, np.float32, 1 / sweeps.curvature)
        lambdas, noise, settings = ledger[:, LAMBDA], problem.noise(points) / 16, np.zeros((descent.ROWS, len(points)))
        settings[descent.LAMBDA] = lambdas
        settings[INVERSE_TOTAL] = problem.sample.fit_intercept * sweeps.curvature / curvatures.sum(axis=-1)
        settings[GOAL] = np.where(
            is_live, _GAP_SHARE * problem.allowance / sweeps.slope * sweeps.curvature / sweeps.slope, np.inf
        )
        largest = np.maximum(_LARGEST_KKT * lambdas / problem.intercept_unit, noise) / sweeps.slope
        settings[LARGEST_VIOLATION] = np.where(is_live & (lambdas > 0), largest, np.inf)
        sweeps.lanes[:] = settings[:, np.minimum(np.arange(LANES), len(points) - 1)]
        descent.pose(sweeps, in_lanes(points), in_lanes(gradients))
        self._sweeps_left -= descent.sweep(sweeps, forcing, self._sweeps_left)
        descent.move(sweeps, gradients[:, 0].copy(), trials)
        trials[~is_live] = points[~is_live]
        for k in is_live.nonzero()[0]:
            fall = gradients[k] @ (points[k] - trials[k]) - problem.penalty.change(
                run.terms, lambdas[k], points[k], trials[k]
            )
            ledger[k, PROMISE] = max(fall / 2, 1e-300)
        return sweeps.lanes[IS_MET, : len(points)] > 0
