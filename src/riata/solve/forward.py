"""Forward selection: each step adds the column with the largest score statistic, and fits all again without a penalty.

For least squares, that is the column which lowers the loss most.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from riata.arrays import Floats, Indices, spans
from riata.solve.batch import Batch
from riata.solve.information import inverse_root
from riata.solve.problem import Problem, Subproblem
from riata.solve.refit import Refitter
from riata.solve.unpenalised import fit_unpenalised

_NOVEL = 1e-9  # the least share of a column's square that the chosen ones must leave
_TIE = 1e-9
_MOST_SKIPPED = 5  # in a row; by then the chosen columns nearly separate by themselves
_STEPS_AT_ONCE = 32
_ENTRIES_AT_ONCE = 1 << 22

Step = tuple[Indices, Floats, bool]
"""The chosen columns in order, their point, and whether it converged."""


class Forward:
    """Stands in for a `Solver`. The model after k steps has the "λ" −k, so that a larger one is still simpler."""

    def __init__(self, problem: Problem) -> None:
        self._start, self.aliased = fit_unpenalised(problem, problem.penalty.unpenalised)
        self.problem, self._sample = problem.pinning(self.aliased), problem.sample
        self._is_candidate = self.problem.penalty.movable & ~self.problem.penalty.unpenalised
        self._all = Subproblem(self.problem, np.arange(len(problem.units)))

    def solve(self, lambdas: Floats) -> Iterator[Batch]:
        """The models at 0, −1, −2 and so on. A column that would separate is skipped, and they end if none helps."""
        steps = self._exact_steps() if self._sample.family.is_least_squares else self._score_steps()
        for span in spans(len(lambdas), _STEPS_AT_ONCE):
            if not (taken := list(islice(steps, span.stop - span.start))):
                return
            sub = Subproblem(self.problem, taken[-1][0])
            points = np.array([np.pad(point, (0, sub.width - len(point))) for _, point, _ in taken])
            losses, gradients, _ = sub.evaluate(points)
            violations = np.abs(gradients[:, 1:]) * (points[:, 1:] != 0) * self.problem.units[sub.index]
            kkt, converged = violations.max(axis=1, initial=0) / self.problem.null_gradient, [s[2] for s in taken]
            yield Batch(lambdas[span][: len(taken)], sub.index, points, losses, kkt, np.array(converged))

    def _first_step(self) -> Step:
        kept = ~np.isin(self._start.columns, self.aliased)
        return self._start.columns[kept], self._start.points[0, np.append(True, kept)], bool(self._start.converged[0])

    def _best(self, index: Indices, gradients: Floats, remainders: Floats, squares: Floats) -> int | None:
        """Among equals, such as the two dummies of one factor, the first."""
        is_open = self._is_candidate & (remainders > _NOVEL * squares)
        is_open[index] = False
        gains = np.where(is_open, gradients**2 / remainders, 0)
        if not gains.max() > 1e-20 * self._sample.null_loss:
            return None
        return int((gains >= (1 - _TIE) * gains.max()).argmax())

    def _directions(self, sub: Subproblem, hessian: Floats) -> Floats:
        """Combinations of the intercept and the chosen columns that are orthonormal under `hessian`."""
        first = int(not self._sample.fit_intercept)
        root = inverse_root(hessian[first:, first:] * (1 + 1e-15 * np.eye(sub.width - first)))[0]
        return np.hstack([np.zeros((len(root), first)), root])

    def _overlaps(self, sub: Subproblem, directions: Floats, weights: Floats | None = None) -> Floats:
        """The products of each direction with all columns, by default under the weights of least squares."""
        if self._sample.moments:
            return directions @ self._all.gram(np.append(0, 1 + sub.index))[:, 1:]
        weighted = sub.columns.times(directions) * (self._sample.loss.weights if weights is None else weights)
        return self._sample.gradients(self._all.index, weighted)

    def _explained(self, sub: Subproblem, directions: Floats, weights: Floats | None = None) -> Floats:
        """How much of each column's square the `directions` span."""
        design, total = self._sample.design, np.zeros(len(self._all.index))
        size = _ENTRIES_AT_ONCE // max(design.n_rows, design.n_columns)
        for span in spans(len(directions), size) if len(directions) else ():
            total += (self._overlaps(sub, directions[span], weights) ** 2).sum(axis=0)
        return total

    def _exact_steps(self) -> Iterator[Step]:
        """Each step adds one orthonormal direction, and needs only its products with the columns."""
        (index, point, converged), sample = self._first_step(), self._sample
        sub = Subproblem(self.problem, index)
        directions, squares = self._directions(sub, sub.gram()), np.ones(len(self._all.index))
        remainders = squares - self._explained(sub, directions)
        gradients = sample.null_gradient(self._all.index)
        if len(index):
            gradients += self._overlaps(sub, (point - np.append(sample.null_intercept, 0.0 * index))[None])[0]
        while True:
            yield index, point, converged
            sample.workers.checkpoint()
            if (entrant := self._best(index, gradients, remainders, squares)) is None:
                return
            index = np.append(index, entrant)
            sub = Subproblem(self.problem, index, replacing=sub)
            products = sub.gram(np.array([len(index)]))[0]
            shares = directions @ products[:-1]
            direction = np.append(-shares @ directions, 1) / np.sqrt(products[-1] - shares @ shares)
            overlaps, length = self._overlaps(sub, direction[None])[0], -gradients[entrant] * direction[-1]
            directions = np.vstack([np.pad(directions, ((0, 0), (0, 1))), direction])
            point = np.append(point, 0) + length * direction
            gradients += length * overlaps
            remainders -= overlaps**2

    def _score_steps(self) -> Iterator[Step]:
        (index, point, converged), sample = self._first_step(), self._sample
        refitter, sub = Refitter(self.problem), Subproblem(self.problem, index)
        while True:
            yield index, point, converged
            _, slopes, curvatures = sample.loss.at(sub.columns.times(point[None]))
            mean, variance = sample.design.moments(curvatures / curvatures.sum())
            squares = curvatures.sum() * (variance + (mean - sample.centre) ** 2) / sample.scale**2
            explained = self._explained(sub, self._directions(sub, sub.columns.gram(curvatures)), curvatures)
            gradients, zero = sample.gradients(self._all.index, slopes)[0], np.zeros(1)
            for _ in range(_MOST_SKIPPED):
                if (entrant := self._best(index, gradients, squares - explained, squares)) is None:
                    return
                start = Batch(zero, np.append(index, entrant), np.append(point, 0)[None], zero, zero, np.ones(1, bool))
                if len((found := refitter.refit(start, np.ones((1, len(index) + 1), bool))).points):
                    break
                self._is_candidate[entrant], refitter.failure = False, None  # it separates in every larger model too
            else:
                return
            index = start.columns
            point, converged = found.points[0], bool(found.converged[0])
            sub = Subproblem(self.problem, index, replacing=sub)
