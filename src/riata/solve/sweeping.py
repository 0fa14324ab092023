"""The methods that sweep over blocks: on a Gram matrix, or on the columns if those are fewer numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from riata.arrays import EPSILON, Floats, Indices, aligned_empty
from riata.design import Columns, StackedColumns
from riata.kernels import block_descent, blocks, newton, surface
from riata.kernels.active_set import reach_of
from riata.kernels.block_descent import DIAGONAL, IS_MET, MEMORY, SPREAD, SWEEPS, SWEEPS_TAKEN, Sweeper
from riata.kernels.newton import CAUTION, FAILED, GRADIENT, LAMBDA, POINT, SLOW, STATUS, STEPS, TRIAL, Run
from riata.kernels.penalty import LOWER, UPPER
from riata.kernels.sparse import Compressed
from riata.kernels.surface import Gram, Weighted
from riata.solve.methods import History, Solved
from riata.solve.newton import FreshCurvature
from riata.solve.problem import Subproblem

_MOST_SWEEPS = 20_000
_SWEEPS_PER_STEP = 200  # of Newton's method, which goes on from where they stop
_PADDING = 32  # rows, so that vector loops leave no remainder
_HARD = 30
_LARGEST_FACTOR = 1500
_GAP_SHARE, _VIOLATION_SHARE = 0.5, 0.3
_NOTHING = np.empty((0, 0), np.float32)
_NO_COLUMNS = Compressed(np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))


def _unstacked(sub: Subproblem) -> tuple[Columns | None, Indices, Indices]:
    """The plain columns if they are not the subproblem's own, and each coefficient's source and lane."""
    if sub.sample.family.is_stacked and isinstance(columns := sub.columns, StackedColumns):
        return columns.plain, columns.sources.astype(np.uint32), columns.lanes.astype(np.uint32)
    return None, np.arange(sub.width, dtype=np.uint32), np.zeros(sub.width, np.uint32)


def _sweeper(sub: Subproblem, quadratic: Gram | Weighted, form: blocks.Blocks, state: tuple[int, int]) -> Sweeper:
    problem, vectors = sub.problem, np.zeros((block_descent.VECTORS, sub.width))
    vectors[SPREAD], side = 1, max(min(sub.width, _LARGEST_FACTOR) * isinstance(quadratic, Gram), MEMORY)
    goals = np.array([_GAP_SHARE * problem.allowance, _VIOLATION_SHARE * problem.rules.violation, _MOST_SWEEPS, 0, 0])
    scratch = (
        _zeros((block_descent.STATES, *state), quadratic.matrix.dtype),
        np.empty((MEMORY + 1, MEMORY)),
        np.empty(side * side),
    )
    order = np.zeros(1 + sub.width, np.int32)
    hessian = quadratic.matrix if isinstance(quadratic, Gram) else np.empty((0, 0))
    return Sweeper(hessian, quadratic, form, vectors, *scratch, order, goals, sub.sample.workers.stop)


def _zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Floats:
    array = aligned_empty(shape, dtype)
    array[...] = 0
    return array


def _floored(diagonal: Floats, sub: Subproblem) -> Floats:
    return np.maximum(diagonal, 1e-12 * sub.sample.curvature)


def on_gram(sub: Subproblem, gram: Floats) -> Sweeper:
    """`gram` is the whole Hessian, or else that of each lane."""
    _, sources, lanes = _unstacked(sub)
    if len(gram) == sub.width:
        sources, lanes = np.arange(sub.width, dtype=np.uint32), 0 * lanes
    quadratic = Gram(np.require(gram, None, ["C", "W"]), sources, lanes)
    sweeper = _sweeper(sub, quadratic, sub.blocks, (1 + int(lanes.max()), len(gram)))
    sweeper.vectors[DIAGONAL] = _floored(gram.diagonal()[sources], sub)
    sweeper.goals[SWEEPS] = _MOST_SWEEPS if sub.sample.family.is_quadratic else _SWEEPS_PER_STEP
    return sweeper


class BlockSquares:
    """Least squares on a Gram matrix, for any number of responses."""

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        plain, sample = _unstacked(sub)[0], sub.sample
        sweeper = on_gram(sub, sub.gram() if plain is None else plain.gram(sample.loss.weights))
        route, converged = np.append(history.lambdas, lambdas), np.empty(len(lambdas), bool)
        points, gradients = np.empty((2, len(route), sub.width))
        points[:2], (_, gradients[:2], _) = history.points, sub.evaluate(history.points)
        for k in range(2, len(route)):
            sample.workers.checkpoint()
            lam, reach = route[k], reach_of(*route[k - 2 : k + 1])
            step, turn = reach * (points[k - 1] - points[k - 2]), reach * (gradients[k - 1] - gradients[k - 2])
            points[k], gradients[k] = points[k - 1] + step, gradients[k - 1] + turn
            if not step @ (gradients[k] - turn / 2) + blocks.change(sub.blocks, lam, points[k - 1], points[k]) < 0:
                points[k], gradients[k] = points[k - 1], gradients[k - 1]
            noise = 4 * EPSILON * (sample.slope + np.abs(points[k]).sum())
            block_descent.minimise(sweeper, lam, 1.0, points[k], gradients[k], noise, True)
            converged[k - 2] = sweeper.goals[IS_MET]
            if sweeper.goals[SWEEPS_TAKEN] > _HARD:  # extrapolation would magnify the rounding errors of such a solve
                gradients[k - 1 : k + 1] = sub.evaluate(points[k - 1 : k + 1]).gradients
        return Solved(points[2:], converged)


class Sweeping(FreshCurvature):
    """Any loss, from the columns. If the loss joins its rows, the curvatures of each row stand for its Hessian.

    Sparse columns are swept without centring, which the intercepts make up for.
    """

    _frees_level = True

    def __init__(self, sub: Subproblem, sweeps_per_lambda: int | None) -> None:
        """Given a budget of sweeps, it gives way to another method once that is spent."""
        self.sub, self.gives_way, self._budget = sub, sweeps_per_lambda is not None, sweeps_per_lambda or _MOST_SWEEPS
        (plain, sources, lanes), family = _unstacked(sub), sub.sample.family
        columns = plain or sub.columns
        form, n = columns.all_rows().sparse_form() if sub.sample.design.is_sparse else None, columns.n_rows
        shape = family.n_outputs, -(-n // _PADDING) * _PADDING
        self._lanes, self._means, self._intercepts = lanes, None, np.zeros(family.n_outputs, np.intp)
        self._intercepts[lanes[sources == 0]] = np.flatnonzero(sources == 0)
        matrix, compressed = _NOTHING, _NO_COLUMNS
        if form is None:
            matrix = _zeros((columns.width, shape[1]))
            for part in columns.parts():
                matrix[:, part] = columns.read(part).transposed()
        else:
            starts, places, values = form.columns
            values = np.append(np.ones(n), values * form.factor.repeat(np.diff(starts))).astype(np.float32)
            compressed = Compressed(np.append(0, n + starts), np.append(np.arange(n, dtype=np.uint32), places), values)
            self._means = np.append(0, form.centre * form.factor)[sources]
        rows = _zeros(shape), _zeros(shape) if family.sees_only_differences else _NOTHING
        units = (sub.sample.slope or 1.0) / sub.sample.curvature, sub.sample.curvature
        quadratic = Weighted(matrix, compressed, sources, lanes, *rows, *units)
        terms = sub.terms.copy()
        # A free level takes the largest direction off the curvatures.
        if self._frees_level and not family.has_intercept:
            terms[0, [LOWER, UPPER]] = -np.inf, np.inf
        state = shape[0] + family.sees_only_differences, shape[1]
        self._sweeper = _sweeper(sub, quadratic, sub.problem.penalty.blocks(terms, sub.index), state)
        self._is_weighed = False

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._sweeps_left = 4 * self._budget
        return super().solve(sub, lambdas, history)

    def begin(self, run: Run, row: int) -> None:
        super().begin(run, row)
        self._sweeps_left, self._is_solved = max(self._sweeps_left, 0) + self._budget, False

    def evaluate(self, point: Floats) -> float:
        self._found = self.sub.sample.loss.at(self.sub.columns.times(point[None]))
        return float(self._found.losses[0])

    def propose(self, run: Run, row: int) -> None:
        sweeper, ledger, family = self._sweeper, run.ledger[row], self.sub.sample.family
        point, trial = run.vectors[POINT, row], run.vectors[TRIAL, row]
        gradient = run.vectors[GRADIENT, row] = self.sub.columns.transposed_times(self._found.slopes)[0]
        if self._is_solved:
            newton.conclude(run, row, 0.0)
            if ledger[STATUS] >= newton.CONVERGED:
                return
        if self._sweeps_left <= 0:
            ledger[STATUS] = FAILED
            return
        self._weigh(run, row)
        if self._means is not None:
            gradient = gradient + self._means * gradient[self._intercepts][self._lanes]
        stiffness, noise = max(ledger[CAUTION], 1.0), float(self.sub.problem.noise(point)) / 64
        trial[:], sweeper.goals[SWEEPS] = point, self._sweeps_left
        decrease = block_descent.minimise(
            sweeper, ledger[LAMBDA], stiffness, trial, gradient / stiffness, noise, family.is_quadratic
        )
        self._sweeps_left -= sweeper.goals[SWEEPS_TAKEN]
        self._is_solved = family.is_quadratic and bool(sweeper.goals[IS_MET])
        if self._means is not None:
            trial[self._intercepts] += np.bincount(self._lanes, self._means * (trial - point), family.n_outputs)
        trial[0] *= family.has_intercept
        newton.conclude(run, row, decrease if sweeper.goals[IS_MET] else max(decrease, 2 * run.rules.excess))
        ledger[newton.PROMISE] = max(decrease, 1e-300)

    def _weigh(self, run: Run, row: int) -> None:
        sample, quadratic, diagonal = self.sub.sample, self._sweeper.surface, self._sweeper.vectors[DIAGONAL]
        if not (self._is_weighed and sample.family.is_quadratic):
            curvatures, weights, self._is_weighed = self._found.curvatures, sample.loss.weights, True
            # The floors keep out denormal numbers, which are slow.
            quadratic.curvatures[:, : len(weights)] = np.maximum(curvatures / sample.curvature, 1e-18)
            if len(quadratic.shares):
                quadratic.shares[:, : len(weights)] = np.maximum(curvatures / np.where(weights > 0, weights, 1), 1e-12)
            surface.diagonal(quadratic, diagonal)
            diagonal[:] = _floored(diagonal, self.sub)


class WhitenedSweeping(Sweeping):
    """For a loss that joins a few rows. The columns are multiplied by a root of its whole Hessian."""

    _frees_level = False

    def _weigh(self, run: Run, row: int) -> None:
        if self._is_weighed and run.ledger[row, STEPS] > 1 and run.ledger[row, STATUS] != SLOW:
            return
        sample, quadratic, columns = self.sub.sample, self._sweeper.surface, self.sub.columns
        n, diagonal = columns.n_rows, self._sweeper.vectors[DIAGONAL]
        if not self._is_weighed:
            self._plain, quadratic.curvatures[:], self._is_weighed = quadratic.matrix[:, :n].copy(), 1, True
        hessian = sample.loss.hessian_map(columns.times(run.vectors[POINT, row, None])[0])(np.eye(n))
        hessian[np.diag_indices(n)] += 1e-8 * (self._found.curvatures + sample.curvature / n)
        root = lapack.dpotrf(hessian / sample.curvature, lower=True)[0]
        quadratic.matrix[:, :n] = self._plain @ np.where(np.abs(root) > 1e-12, root, 0).astype(np.float32)
        surface.diagonal(quadratic, diagonal)
        diagonal[:] = _floored(diagonal, self.sub)
