"""The active-set method on a Gram matrix, which solves least squares outright."""

from __future__ import annotations

import numpy as np

from riata.arrays import EPSILON, Array, Floats, Indices, spans
from riata.kernels import active_set
from riata.kernels.penalty import LASSO
from riata.solve.methods import History, Solved, alternately
from riata.solve.problem import Subproblem

_ROWS_AT_ONCE = 512  # of the Gram matrix


class Workspace:
    """The kernel's arrays, with room for the working set to grow. Several runs may share the Hessian."""

    def __init__(self, stop: Array) -> None:
        self._stop, self._hessian, self._runs = stop, np.empty((0, 0)), dict[int, active_set.Quadratic]()

    def fit(self, sub: Subproblem, keep: int = 0) -> Floats:
        """Makes room for `sub`, keeping the first `keep` rows and columns. Returns the place for its Hessian."""
        if len(self._hessian) < sub.width:
            room = min(sub.width + min(max(sub.width, 64), 500), 1 + len(sub.problem.units))
            self._hessian = _grown(self._hessian, room | 8, keep)  # a power of two would thrash the cache
        for quadratic in self._runs.values() if not keep else ():
            quadratic.order[-1] = 0
        self._terms = sub.terms
        return self._hessian[: sub.width, : sub.width]

    def holding(self, sub: Subproblem, hessian: Floats) -> active_set.Quadratic:
        self.fit(sub)[:] = hessian
        return self.quadratic(0)

    def replace(self, slots: Indices, rows: Floats) -> None:
        """Gives these `slots` to other columns, whose `rows` of the Hessian these are."""
        active_set.place(self._hessian, slots, rows)
        for quadratic in self._runs.values():
            quadratic.vectors[active_set.SIGN, slots[slots < len(quadratic.factor)]] = 0  # out of the factor

    def quadratic(self, run: int) -> active_set.Quadratic:
        old, room = self._runs.pop(run, None), len(self._hessian)
        if old is not None and len(old.factor) == room:
            state = old[2:5]
        else:
            state = np.empty((room, room)), np.zeros(room + 1, np.int64), np.zeros((active_set.VECTORS, room))
            if old is not None:
                size = state[1][-1] = old.order[-1]
                state[0][:size, :size], state[1][:size] = old.factor[:size, :size], old.order[:size]
                state[2][:, : len(old.factor)] = old.vectors
        self._runs[run] = active_set.Quadratic(self._hessian, self._terms, *state, self._stop)
        return self._runs[run]


def _grown(square: Floats, room: int, keep: int) -> Floats:
    grown = np.empty((room, room))
    grown[:keep, :keep] = square[:keep, :keep]
    return grown


class LeastSquares:
    def __init__(self, stop: Array) -> None:
        self._workspace = Workspace(stop)
        self._index: Indices | None = None

    def _update_gram(self, sub: Subproblem) -> None:
        old, self._index = self._index, sub.index
        if old is None or len(old) > len(sub.index):
            self._workspace.fit(sub)[:] = sub.gram()
        elif old is not sub.index:
            self._workspace.fit(sub, keep=1 + len(old))
            is_new = np.ones(len(sub.index), bool)
            is_new[: len(old)] = old != sub.index[: len(old)]
            slots = 1 + is_new.nonzero()[0]
            for span in spans(len(slots), _ROWS_AT_ONCE) if len(slots) else ():
                self._workspace.replace(slots[span], sub.gram(slots[span]))

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._update_gram(sub)
        problem, starts, noise = sub.problem, sub.evaluate(history.points).gradients, 4 * EPSILON * sub.sample.slope
        # A ridge part is solved for by iterations, which a fold may end where `tol` is certain.
        slack = 0.0 if problem.is_reported else problem.tol / 4 * sub.terms[1:, LASSO].min(initial=1)

        def follow(run: int, lambdas: Floats) -> Solved:
            points, gradients = np.empty((2, 2 + len(lambdas), sub.width))
            points[:2], gradients[:2], route = history.points, starts, np.concatenate([history.lambdas, lambdas])
            if active_set.follow(self._workspace.quadratic(run), route, noise, slack, points, gradients):
                return Solved(points[2:], np.ones(len(lambdas), bool))
            return Solved(points[2:], sub.is_exact(lambdas, points[2:], gradients[2:], problem.tol))

        return alternately(sub, lambdas, follow)
