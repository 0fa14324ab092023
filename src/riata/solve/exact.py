"""The active-set method on a Gram matrix, which solves least squares outright."""

from __future__ import annotations

from typing import Any

import numpy as np

from riata.arrays import EPSILON, Array, Floats, Indices, spans
from riata.kernels import active_set
from riata.solve.methods import History, Solved
from riata.solve.problem import Subproblem

_ROWS_AT_ONCE = 512  # of the Gram matrix


class Workspace:
    """The kernel's arrays, with room for the working set to grow."""

    def __init__(self, stop: Array) -> None:
        empty = np.empty((0, 0))
        self.quadratic = active_set.Quadratic(empty, empty, empty, np.zeros(1, np.int64), empty, stop)

    def fit(self, sub: Subproblem, keep: int = 0) -> Floats:
        """Makes room for `sub`, keeping the first `keep` rows and columns. Returns the place for its Hessian."""
        if len(self.quadratic.hessian) < sub.width:
            room = min(sub.width + min(max(sub.width, 64), 500), 1 + len(sub.problem.units))
            self._grow(room | 8, keep)  # a power of two would thrash the cache
        if not keep:
            self.quadratic.order[-1] = 0
        self.quadratic = self.quadratic._replace(terms=sub.terms)
        return self.quadratic.hessian[: sub.width, : sub.width]

    def holding(self, sub: Subproblem, hessian: Floats) -> active_set.Quadratic:
        self.fit(sub)[:] = hessian
        return self.quadratic

    def _grow(self, room: int, keep: int) -> None:
        """One square at a time, so that old and new are never all in memory."""
        size = self.quadratic.order[-1] if keep else 0
        for name, side in ("hessian", keep), ("factor", size):
            square: Any = np.empty((room, room))
            square[:side, :side] = getattr(self.quadratic, name)[:side, :side]
            self.quadratic = self.quadratic._replace(**{name: square})
        order, vectors = np.zeros(room + 1, np.int64), np.zeros((active_set.VECTORS, room))
        if keep:
            order[:size], order[-1] = self.quadratic.order[:size], size
            vectors[:, :keep] = self.quadratic.vectors[:, :keep]
        self.quadratic = self.quadratic._replace(order=order, vectors=vectors)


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
            replaced = (old != sub.index[: len(old)]).nonzero()[0]
            slots = 1 + np.concatenate([replaced, np.arange(len(old), len(sub.index))])
            quadratic = self._workspace.quadratic
            quadratic.vectors[active_set.SIGN, slots] = 0  # takes them out of the factor
            for span in spans(len(slots), _ROWS_AT_ONCE) if len(slots) else ():
                active_set.place(quadratic.hessian, slots[span], sub.gram(slots[span]))

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._update_gram(sub)
        points, gradients = np.empty((2, 2 + len(lambdas), sub.width))
        points[:2], gradients[:2] = history.points, sub.evaluate(history.points).gradients
        route, noise = np.concatenate([history.lambdas, lambdas]), 4 * EPSILON * sub.sample.slope
        if active_set.follow(self._workspace.quadratic, route, noise, points, gradients):
            return Solved(points[2:], np.ones(len(lambdas), bool))
        return Solved(points[2:], sub.is_exact(lambdas, points[2:], gradients[2:], sub.problem.tol))
