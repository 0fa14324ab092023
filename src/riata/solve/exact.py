"""The active-set method on a Gram matrix, which solves least squares outright."""

from __future__ import annotations

import numpy as np

from riata.arrays import EPSILON, Floats, Indices, spans
from riata.kernels import active_set
from riata.kernels.penalty import LASSO
from riata.solve.methods import History, Solved, alternately
from riata.solve.problem import Problem, Subproblem

_ROWS_AT_ONCE = 512  # of the Gram matrix


class Factor:
    """The active-set method's state, with room for the working set to grow."""

    _square: Floats

    def __init__(self) -> None:
        self._square, self._order, self._vectors = (
            np.empty((0, 0)),
            np.zeros(1, np.int64),
            np.empty((active_set.VECTORS, 0)),
        )

    def of(self, sub: Subproblem, hessian: Floats) -> active_set.Quadratic:
        """Carries on with a Hessian whose entries for the members are unchanged."""
        if (old := len(self._square)) < sub.width:
            room, size = _room(sub), self._order[-1]
            order, vectors = np.zeros(room + 1, np.int64), np.zeros((active_set.VECTORS, room))
            order[:size], order[-1], vectors[:, :old] = self._order[:size], size, self._vectors
            self._square, self._order, self._vectors = _grown(self._square, room, size), order, vectors
        return active_set.Quadratic(
            hessian, sub.terms, self._square, self._order, self._vectors, sub.sample.workers.stop
        )

    def anew(self, sub: Subproblem, hessian: Floats) -> active_set.Quadratic:
        self._order[-1] = 0
        return self.of(sub, np.require(hessian, float, ["C", "W"]))

    def release(self, slots: Indices) -> None:
        self._vectors[active_set.SIGN, slots[slots < len(self._square)]] = 0


def _room(sub: Subproblem) -> int:
    room = min(sub.width + min(max(sub.width, 64), 500), 1 + len(sub.problem.units))
    return room | 8  # a power of two would thrash the cache


def _grown(square: Floats, room: int, keep: int) -> Floats:
    grown = np.empty((room, room))
    grown[:keep, :keep] = square[:keep, :keep]
    return grown


def slack_of(problem: Problem, lasso: Floats) -> float:
    """A ridge part is solved for by iterations, which a fold may end at this share of λ, where `tol` is certain."""
    return 0.0 if problem.is_reported else float(problem.tol / 4 * lasso.min(initial=1))


class LeastSquares:
    def __init__(self) -> None:
        self._index: Indices | None = None

    def _update_gram(self, sub: Subproblem) -> None:
        old, self._index = self._index, sub.index
        if old is None or len(old) > len(sub.index):
            self._gram, self._factors = np.require(sub.gram(), float, ["C", "W"]), (Factor(), Factor())
        elif old is not sub.index:
            if len(self._gram) < sub.width:
                self._gram = _grown(self._gram, _room(sub), 1 + len(old))
            is_new = np.ones(len(sub.index), bool)
            is_new[: len(old)] = old != sub.index[: len(old)]
            slots = 1 + is_new.nonzero()[0]
            for factor in self._factors:
                factor.release(slots)
            for span in spans(len(slots), _ROWS_AT_ONCE) if len(slots) else ():
                active_set.place(self._gram, slots[span], sub.gram(slots[span]))

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved:
        self._update_gram(sub)
        problem, starts, noise = sub.problem, sub.evaluate(history.points).gradients, 4 * EPSILON * sub.sample.slope
        slack = slack_of(problem, sub.terms[1:, LASSO])

        def follow(run: int, lambdas: Floats) -> Solved:
            points, gradients = np.empty((2, 2 + len(lambdas), sub.width))
            points[:2], gradients[:2], route = history.points, starts, np.concatenate([history.lambdas, lambdas])
            if active_set.follow(self._factors[run].of(sub, self._gram), route, noise, slack, points, gradients):
                return Solved(points[2:], np.ones(len(lambdas), bool))
            return Solved(points[2:], sub.is_exact(lambdas, points[2:], gradients[2:], problem.tol))

        return alternately(sub, lambdas, follow)
