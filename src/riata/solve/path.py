"""The path: solve a batch of λ on a working set, check all columns in one pass, and keep what holds."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.solve.batch import Batch
from riata.solve.choice import Chooser
from riata.solve.methods import History
from riata.solve.problem import Evaluation, Problem, Subproblem
from riata.solve.screening import Screen, TUNE


_LONGEST_STEP = 0.5  # the least ratio of successive λ; a longer way is broken at points that are not reported
_FEW_COLUMNS = 64
_SLOPE_ENTRIES = 1 << 22


class PathFollower:
    """Follows the solution down from a known one."""

    def __init__(self, problem: Problem, start: Batch, screen: Screen | None) -> None:
        """`screen` holds the gradients at `start`. Without it, the working set is every column."""
        self._problem, self._screen, self._unverified = problem, screen, 0
        self._sub = Subproblem(problem, start.columns)
        self._history = History(np.repeat(start.lambdas, 2), np.repeat(start.points, 2, axis=0))
        self._chooser = Chooser(problem)
        self._violators: Indices = np.empty(0, np.intp)
        self._stuck = False
        self._outside = problem.penalty.selectable.copy()
        self._outside[start.columns] = False
        self._cheap = _cheap_columns(problem)
        if screen is None:
            self._take_all()

    @staticmethod
    def needs_screening(problem: Problem) -> bool:
        sample, waiting = problem.sample, np.count_nonzero(problem.penalty.selectable)
        tall = sample.design.n_rows >= 20 * waiting and waiting <= 4 * _FEW_COLUMNS
        return sample.moments is None and waiting > _FEW_COLUMNS and not tall

    def follow(self, lambdas: Floats) -> Iterator[Batch]:
        """The solutions at decreasing, positive `lambdas`."""
        route, wanted = self._with_waypoints(lambdas)
        done = 0
        while done < len(route):
            self._problem.sample.workers.checkpoint()
            batch = self._step(route[done : done + self._batch_size(route[done:])])
            reported = wanted[done : done + len(batch.lambdas)]
            done += len(reported)
            if reported.any():
                yield batch if reported.all() else batch.select(reported)

    def _with_waypoints(self, lambdas: Floats) -> tuple[Floats, Flags]:
        starts = np.append(self._history.lambdas[-1], lambdas[:-1])
        far = (lambdas < starts * _LONGEST_STEP**1.2).nonzero()[0] if self._screen is not None else []
        route, wanted = lambdas, np.ones(len(lambdas), bool)
        for gap in far[::-1]:
            count = min(int(np.ceil(np.log(lambdas[gap] / starts[gap]) / np.log(_LONGEST_STEP))), 40)
            stops = np.geomspace(starts[gap], lambdas[gap], count + 1)[1:-1]
            route, wanted = np.insert(route, gap, stops), np.insert(wanted, gap, np.zeros(len(stops), bool))
        return route, wanted

    def _batch_size(self, route: Floats) -> int:
        if self._screen is None:
            return 50
        design = self._problem.sample.design
        roomy = 3 * np.count_nonzero(self._history.points[-1]) < self._cheap
        most = min(TUNE["sp"] if design.is_sparse else TUNE["size"] if roomy else TUNE["big"], max(2, _SLOPE_ENTRIES // design.n_rows))
        return max(1, int(np.count_nonzero(route[:most] >= self._history.lambdas[-1] * np.exp(-TUNE["span"]))))

    def _step(self, lambdas: Floats) -> Batch:
        """Solves at `lambdas`, and returns those that come before the first violation outside the working set."""
        if self._screen is not None:
            lambdas = lambdas[: self._choose_working_set(self._screen, lambdas)]
        sub, screening = self._sub, self._screen is not None
        points, converged, found = self._chooser.solve(sub, lambdas, self._history)
        if found is None or (screening and found.slopes is None):
            found = sub.evaluate(points, keep_slopes=screening)
        batch = sub.batch(lambdas, points, found, converged)
        accepted = self._verify(batch, found) if screening else len(lambdas)
        # A rejected solution lacks only a few columns, so it is still the best start.
        latest = slice(accepted + 1)
        self._history = History(
            np.concatenate([self._history.lambdas, lambdas[latest]])[-2:],
            np.concatenate([self._history.points, points[latest]])[-2:],
        )
        return batch.select(slice(accepted))

    def _verify(self, batch: Batch, found: Evaluation) -> int:
        assert found.slopes is not None
        problem = self._problem
        self._screen = Screen.at(problem, batch.lambdas, found.slopes)
        doubtful, violations = self._screen.violations(self._outside)
        accepted, self._violators = len(batch.lambdas), doubtful[:0]
        if len(doubtful):
            shares = violations * problem.units[doubtful] / self._screen.lambdas[:, None]
            violated = violations > problem.noise(batch.points)[:, None] / 16
            if self._chooser.is_iterative:
                violated &= shares > batch.kkt[:, None] / 2
            if violated.any():
                accepted = int(violated.any(axis=1).argmax())
                self._violators = doubtful[violated[accepted]]
            np.maximum(batch.kkt, shares.max(axis=1), out=batch.kkt)
        self._unverified, self._stuck = min(accepted, len(batch.lambdas) - 1), accepted == 0
        return accepted

    def _choose_working_set(self, screen: Screen, lambdas: Floats) -> int:
        """Returns how many of `lambdas` the new working set should last for."""
        penalty, index = self._problem.penalty, self._sub.index
        needed = self._history.points[:, 1:].any(axis=0) | penalty.resident[index] | self._stuck
        kept = index[needed]
        room = TUNE["cap"] * len(kept) + TUNE["cheap"] * self._cheap
        if self._problem.sample.design.is_sparse:
            room = 2 * len(kept) + self._cheap
        lasting = len(lambdas)
        while True:
            levels, ranks = screen.forecast(self._unverified, lambdas[lasting - 1])
            levels[kept] = 0
            span = math.log(self._history.lambdas[-1] / lambdas[lasting - 1])
            count = TUNE["a"] * np.count_nonzero(levels > 1) + TUNE["b"] * len(kept) * span + TUNE["c"]
            if count <= 1.2 * room or lasting <= 4:
                break
            lasting = max(4, 4 * round(min(lasting * math.sqrt(room / count), lasting - 3) / 4))
        count = int(min(count, 2 * room))
        if 1.25 * (len(kept) + count) >= len(self._problem.all_columns):
            self._take_all()
            return len(lambdas)
        ranks[self._violators] += 10
        ranks[kept] = 0
        candidates = (ranks > 0.6).nonzero()[0]
        if len(candidates) > count:
            candidates = candidates[np.argpartition(ranks[candidates], -count)[-count:]]
        chosen = np.zeros(len(ranks), bool)
        chosen[candidates] = True
        vacant = (~(needed | chosen[index])).nonzero()[0]
        fresh = np.sort(candidates[self._outside[candidates]])
        # Newcomers take the places of leavers, so that what a method knows of the other columns stays where it is.
        updated = np.concatenate([index, fresh[len(vacant) :]])
        updated[vacant[: len(fresh)]] = fresh[: len(vacant)]
        self._outside[index], self._outside[updated] = penalty.selectable[index], False
        self._use(updated, np.arange(self._sub.width))
        return lasting

    def _take_all(self) -> None:
        index, self._screen = self._problem.all_columns, None
        self._use(index, np.append(0, 1 + np.searchsorted(index, self._sub.index)))

    def _use(self, index: Indices, places: Indices) -> None:
        """Changes the working set. `places` says where the intercept and the old columns go."""
        points = np.zeros((2, 1 + len(index)))
        points[:, places] = self._history.points
        self._history = self._history._replace(points=points)
        self._sub = Subproblem(self._problem, index, replacing=self._sub)


def _cheap_columns(problem: Problem) -> int:
    """The size of a working set that costs about as much to keep as a batch costs to check."""
    design = problem.sample.design
    if design.is_sparse:
        return int(2 * np.sqrt(design.n_columns))
    columns = np.sqrt(1e7 / design.n_rows + 3 * design.n_columns)
    return int(columns if problem.sample.loss.family.is_least_squares else columns * TUNE["glm"])
