"""Fits selected columns again without their penalty, for one set after another."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Flags, Floats, Indices
from riata.errors import InputError, SeparationError, listing
from riata.kernels.penalty import LOWER, UPPER
from riata.solve.batch import Batch
from riata.solve.problem import Problem, Subproblem
from riata.solve.separation import open_sides
from riata.solve.unpenalised import fit_unpenalised

MOST_IN_A_FOLD = 2000  # columns; a fold refits up to a hundred sets
_WEAKEST_PIVOT = 1e-6  # squared, as a share of the null model's curvature
_MOST_HESSIANS = 14
_SHARING = 8  # sets that one Hessian and one pass may serve
_FALL = 0.05  # of the decrement in each step; along a separating direction it cannot pass e⁻²


class Refitter:
    """Newton's method settles nearly every set. Any doubt goes to the general fit, which decides rank and existence."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._sample = problem, problem.sample
        self._goal = 0.1 * problem.sample.null_loss * (min(problem.tol, 1e-12) if problem.is_reported else problem.tol)
        self._last: tuple[Indices, Floats] | None = None
        self.failure: InputError | SeparationError | None = None
        """Why some set has no refit. Later sets, which are nearly always larger, are not tried."""

    def refit(self, batch: Batch, free: Flags | None = None) -> Batch:
        """The refits of the first solutions, for as long as they exist. By default the non-zero columns are `free`."""
        penalty = self._problem.penalty
        if free is None:
            free = ((batch.points[:, 1:] != 0) | penalty.unpenalised[batch.columns]) & penalty.movable[batch.columns]
        count = self._count_possible(free.sum(axis=1))
        if not count:
            return batch.select(slice(0))
        held = np.append(True, free[:count].any(axis=0) | batch.points[:count, 1:].any(axis=0))
        masks = np.column_stack([np.full(count, self._sample.fit_intercept), free[:count]])[:, held]
        is_new = np.append(True, (masks[1:] != masks[:-1]).any(axis=1))
        sub, starts = Subproblem(self._problem, batch.columns[held[1:]]), batch.points[:count][is_new][:, held]
        found, converged = self._solve(sub, masks[is_new], starts)
        places = is_new.cumsum() - 1
        places = places[places < len(found)]
        kept = batch.select(slice(len(places)))
        points = np.zeros_like(kept.points)
        points[:, held] = found[places]
        return kept._replace(points=points, converged=kept.converged & converged[places])

    def _count_possible(self, sizes: Indices) -> int:
        if self.failure:
            return 0
        most = self._sample.n_used - self._sample.fit_intercept
        most = most if self._problem.is_reported else min(most, MOST_IN_A_FOLD)
        if sizes.max() <= most:
            return len(sizes)
        count = int((sizes > most).argmax())
        self.failure = InputError(f"{sizes[count]:,} columns are selected, too many for {self._sample.n_used:,} rows")
        return count

    def _solve(self, sub: Subproblem, masks: Flags, points: Floats) -> tuple[Floats, Flags]:
        search, converged = _Search(sub, masks, points, self._goal), np.ones(len(points), bool)
        for i in range(len(points)):
            self._sample.workers.checkpoint()
            try:
                if not search.settle(i, self._warm_start(sub)) or not _is_inside(sub, points[i]):
                    points[i], converged[i] = self._general_fit(sub, masks[i])
            except (InputError, SeparationError) as failure:
                self.failure = failure
                return points[:i], converged[:i]
            self._last = sub.index, points[i]
        return points, converged

    def _warm_start(self, sub: Subproblem) -> Floats | None:
        return None if self._last is None or self._sample.family.is_least_squares else _moved(*self._last, sub.index)

    def _general_fit(self, sub: Subproblem, mask: Flags) -> tuple[Floats, bool]:
        free = np.zeros(len(self._problem.units), bool)
        free[sub.index[mask[1:]]] = True
        solution = fit_unpenalised(self._problem, free)[0]
        return _moved(solution.columns, solution.points[0], sub.index), bool(solution.converged[0])


def _moved(index: Indices, point: Floats, target: Indices) -> Floats:
    """A point on the columns `index`, on the columns `target` instead."""
    if index is target:
        return point
    out, (_, old, new) = np.zeros(1 + len(target)), np.intersect1d(index, target, True, True)
    out[0], out[1 + new] = point[0], point[1 + old]
    return out


def _is_inside(sub: Subproblem, point: Floats) -> bool:
    return bool(((sub.terms[:, LOWER] <= point) & (point <= sub.terms[:, UPPER])).all())


class _Search:
    """Moves each of `points`, in place, to the least loss over the coefficients in its mask."""

    def __init__(self, sub: Subproblem, masks: Flags, points: Floats, goal: float) -> None:
        self._sub, self._sample, self._masks, self._points, self._goal = sub, sub.sample, masks, points, goal
        self._slots = [mask.nonzero()[0] for mask in masks]
        self._losses, self._gradients, _ = sub.evaluate(points)
        self._is_settled = masks.sum(axis=1) == 0
        self._gram = sub.gram() if sub.sample.family.is_least_squares else None

    def settle(self, i: int, nearby: Floats | None) -> bool:
        """Whether point `i` is now the minimum. The points after it share its Hessians and its passes."""
        if self._gram is not None and not self._is_settled[i]:
            if (factor := self._factor(self._gram, i)) is not None:
                self._points[i] += self._step(factor, i)
            return factor is not None
        for attempt in range(_MOST_HESSIANS):
            if self._is_settled[i]:
                break
            group = i + np.flatnonzero(~self._is_settled[i : i + _SHARING])
            if nearby is not None and not attempt:
                self._take_better(group, np.where(self._masks[group], nearby, self._points[group]))
            self._require_overlap(i)
            hessian = self._sub.hessian(self._points[i])
            factors = {j: factor for j in group.tolist() if (factor := self._factor(hessian, j)) is not None}
            if i not in factors:
                return False
            self._descend(factors)
        return bool(self._is_settled[i])

    def _factor(self, hessian: Floats, i: int) -> Floats | None:
        slots = self._slots[i]
        factor, failed = lapack.dpotrf(hessian.take(slots, 0).take(slots, 1).T, clean=False, overwrite_a=True)
        return None if failed or not factor.diagonal().min() ** 2 > _WEAKEST_PIVOT * self._sample.curvature else factor

    def _step(self, factor: Floats, i: int) -> Floats:
        step, slots = np.zeros(self._sub.width), self._slots[i]
        step[slots] = -lapack.dpotrs(factor, self._gradients[i, slots])[0]
        return step

    def _descend(self, factors: dict[int, Floats]) -> None:
        """Steps each point for as long as that converges quickly. The Hessian is exact for the first."""
        group, last = np.array(list(factors)), np.full(len(factors), np.inf)
        while len(group):
            steps = np.array([self._step(factors[i], i) for i in group.tolist()])
            decrements, is_first = -np.vecdot(steps, self._gradients[group]), last[0] == np.inf
            is_quick = decrements <= _FALL * last
            is_done = is_quick & (decrements <= self._goal * (1e-9 if is_first else 1))
            self._is_settled[group[is_done]] = True
            self._points[group[is_done]] += steps[is_done]
            if not (going := is_quick & ~is_done).any():
                return
            group, steps, last = group[going], steps[going], decrements[going]
            moved = self._take_better(group, self._points[group] + steps)
            for halving in range(1, 30) if is_first and not moved[0] else ():
                if self._take_better(group[:1], self._points[group[:1]] + steps[0] / 2**halving)[0]:
                    break
            group, last = group[moved], last[moved]

    def _take_better(self, group: Indices, trials: Floats) -> Flags:
        losses, gradients, _ = self._sub.evaluate(trials)
        is_better = losses <= self._losses[group] + 1e-14 * self._sample.null_loss
        places = group[is_better]
        self._points[places], self._losses[places] = trials[is_better], losses[is_better]
        self._gradients[places] = gradients[is_better]
        return is_better

    def _require_overlap(self, i: int) -> None:
        """A point that puts every row on its own side proves separation, and spares the linear programme."""
        sample, sub, penalty = self._sample, self._sub, self._sub.problem.penalty
        if self._losses[i] < sample.null_loss / 2 and not (penalty.bounded.any() or penalty.rest.any()):
            margins = open_sides(sample) * sub.columns.times(self._points[i, None])[0]
            if ((margins > 0) | (sample.loss.weights == 0)).all():
                names = [sample.names[j] for j in np.sort(sub.index[self._masks[i, 1:]]).tolist()]
                raise SeparationError(f"the columns {listing(names)} predict every outcome (separation)", names)
