"""The active-set method on a Gram matrix, which solves least squares outright."""

from __future__ import annotations

import numpy as np

from riata.arrays import EPSILON, Array, Floats, Indices
from riata.kernels import active_set
from riata.solve.methods import History, Solved
from riata.solve.problem import Subproblem


class Workspace:
    """The kernel's arrays, with room for the working set to grow."""

    def __init__(self, stop: Array) -> None:
        self.quadratic = self._allocate(0, stop)

    @staticmethod
    def _allocate(room: int, stop: Array) -> active_set.Quadratic:
        hessian, factor = np.empty((room, room)), np.empty((room, room))
        order, vectors = np.zeros(room + 1, np.int64), np.zeros((active_set.VECTORS, room))
        return active_set.Quadratic(hessian, np.empty((0, 0)), factor, order, vectors, stop)

    def fit(self, sub: Subproblem, keep: int = 0) -> Floats:
        """Makes room for `sub`, keeping the first `keep` rows and columns. Returns the place for its Hessian."""
        old = self.quadratic
        if len(old.hessian) < sub.width:
            room = min(sub.width + min(max(sub.width, 64), 600), 1 + sub.sample.design.n_columns)
            self.quadratic = new = self._allocate(room | 8, old.stop)  # a power of two would thrash the cache
            if keep:
                size = new.order[-1] = old.order[-1]
                new.hessian[:keep, :keep], new.factor[:size, :size] = (
                    old.hessian[:keep, :keep],
                    old.factor[:size, :size],
                )
                new.order[:size], new.vectors[:, :keep] = old.order[:size], old.vectors[:, :keep]
        if not keep:
            self.quadratic.order[-1] = 0
        self.quadratic = self.quadratic._replace(terms=sub.terms)
        return self.quadratic.hessian[: sub.width, : sub.width]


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
            if len(slots):
                self._workspace.quadratic.vectors[active_set.SIGN, slots] = 0  # takes them out of the factor
                active_set.place(self._workspace.quadratic.hessian, slots, sub.gram(slots))

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._update_gram(sub)
        points, gradients = np.empty((2, 2 + len(lambdas), sub.width))
        points[:2], gradients[:2] = history.points, sub.evaluate(history.points).gradients
        route, noise = np.concatenate([history.lambdas, lambdas]), 4 * EPSILON * sub.sample.slope
        if active_set.follow(self._workspace.quadratic, route, noise, points, gradients):
            return Solved(points[2:], np.ones(len(lambdas), bool))
        return Solved(points[2:], sub.is_exact(lambdas, points[2:], gradients[2:], sub.problem.tol))
