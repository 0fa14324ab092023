"""The path: solve a batch of λ on a working set, check all columns in one pass, and keep what holds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.solve.batch import Batch
from riata.solve.choice import Chooser
from riata.solve.compact import compact_path
from riata.solve.methods import History
from riata.solve.problem import Problem, Subproblem
from riata.solve.screening import Screen
from riata.solve.working_set import Planner, admitted

_LONGEST_STEP = 0.5  # the least ratio of successive λ; a longer way is broken at points that are not reported
_LONGEST_CONCAVE_STEP = 0.9  # there the way decides which solution is found
_DEEPEST_WAY = 1e-12
_UNSCREENED_BATCH = 100
_WORTH_COMPILING = 20  # values of λ; a single model does not wait for `compact_path`'s kernels


def needs_screening(problem: Problem) -> bool:
    """Whether a working set pays, or the path should hold every column from the start."""
    waiting = int(np.count_nonzero(problem.penalty.selectable)) // problem.sample.family.n_outputs
    return problem.sample.moments is None and waiting > problem.sample.design.widest_unscreened


def follow(problem: Problem, start: Batch, screen: Screen | None, lambdas: Floats, *, in_full: bool) -> Iterator[Batch]:
    """The solutions at decreasing, positive `lambdas`, down from a known one.

    `screen` holds the gradients at `start`. Without it, the working set is every column.
    """
    route, wanted = _with_waypoints(problem, start.lambdas[-1], lambdas, is_screened=screen is not None)
    for batch in _along(problem, start, screen, route, in_full and len(route) >= _WORTH_COMPILING):
        reported, wanted = wanted[: len(batch.lambdas)], wanted[len(batch.lambdas) :]
        if reported.any():
            yield batch if reported.all() else batch.select(reported)


def _along(problem: Problem, start: Batch, screen: Screen | None, route: Floats, may_compile: bool) -> Iterator[Batch]:
    if screen and may_compile and (compact := compact_path(problem, start, route)) is not None:
        for batch in compact:
            if len(batch.lambdas):
                start, screen, route = batch.select(slice(-1, None)), None, route[len(batch.lambdas) :]
                yield batch
        if len(route) and screen is None:
            slopes = Subproblem(problem, start.columns).evaluate(start.points, keep_slopes=True).slopes
            assert slopes is not None
            screen = Screen(problem, start.lambdas, slopes)
    if len(route):
        yield from PathFollower(problem, start, screen).follow(route)


def _with_waypoints(problem: Problem, start: float, lambdas: Floats, *, is_screened: bool) -> tuple[Floats, Flags]:
    starts, is_convex = np.append(start, lambdas[:-1]), problem.penalty.is_convex
    step = _LONGEST_STEP if is_convex else _LONGEST_CONCAVE_STEP
    far = (lambdas < starts * step**1.2).nonzero()[0] if is_screened or not is_convex else []
    route, wanted = lambdas, np.ones(len(lambdas), bool)
    for gap in far[::-1]:
        count = int(np.ceil(np.log(max(lambdas[gap] / starts[gap], _DEEPEST_WAY)) / np.log(step)))
        stops = np.geomspace(starts[gap], lambdas[gap], count + 1)[1:-1]
        route, wanted = np.insert(route, gap, stops), np.insert(wanted, gap, np.zeros(len(stops), bool))
    return route, wanted


class PathFollower:
    def __init__(self, problem: Problem, start: Batch, screen: Screen | None) -> None:
        self._problem, self._screen = problem, screen
        self._sub = Subproblem(problem, start.columns)
        self._history = History(np.repeat(start.lambdas, 2), np.repeat(start.points, 2, axis=0))
        self._chooser, self._planner = Chooser(problem), Planner(problem)
        self._stuck = False
        if screen is None:
            self._take_all()

    def follow(self, route: Floats) -> Iterator[Batch]:
        while len(route):
            self._problem.sample.workers.checkpoint()
            batch = self._step(route[: self._prepare(route)])
            route = route[len(batch.lambdas) :]
            yield batch

    def _prepare(self, route: Floats) -> int:
        """Chooses the next working set. Returns how many of `route` to solve on it."""
        if self._screen is None:
            return _UNSCREENED_BATCH
        index, history = self._sub.index, self._history
        # After a batch that gained nothing, no column leaves, so the set grows until it suffices.
        needed = history.points[:, 1:].any(axis=0) | self._problem.penalty.resident[index] | self._stuck
        if self._problem.penalty.is_blockwise:
            needed = np.isin(index, self._problem.penalty.completed(index[needed]))
        size, candidates = self._planner.plan(self._screen, history.lambdas[-1], route, index[needed])
        self._screen.forget()
        if candidates is None:
            self._take_all()
            return _UNSCREENED_BATCH
        self._use(admitted(index, needed, candidates, len(self._problem.units)), slice(self._sub.width))
        return size

    def _step(self, lambdas: Floats) -> Batch:
        """Solves at `lambdas`, and returns those that come before the first violation outside the working set."""
        sub, history, screening = self._sub, self._history, self._screen is not None
        points, converged, found = self._chooser.solve(sub, lambdas, history)
        if found is None or (screening and found.slopes is None):
            found = sub.evaluate(points, keep_slopes=screening)
        batch, accepted = sub.batch(lambdas, points, found, converged), len(lambdas)
        if screening and found.slopes is not None:
            self._screen = Screen(self._problem, lambdas, found.slopes)
            accepted = self._screen.verify(batch)
        # The first rejected solution lacks only a few columns, so it is the best start.
        self._stuck, latest = accepted == 0, slice(max(accepted - 2, 0), accepted + 1)
        self._history = History(
            np.concatenate([history.lambdas, lambdas[latest]])[-2:],
            np.concatenate([history.points, points[latest]])[-2:],
        )
        return batch.select(slice(accepted))

    def _take_all(self) -> None:
        index, self._screen = self._problem.all_columns, None
        if len(index) < len(self._problem.units):
            index = np.union1d(index, self._sub.index)  # an aliased column is pinned, yet may be in the set
        self._use(index, np.append(0, 1 + np.searchsorted(index, self._sub.index)))

    def _use(self, index: Indices, places: Indices | slice) -> None:
        """Changes the working set. `places` says where the intercept and the old columns go."""
        points = np.zeros((2, 1 + len(index)))
        points[:, places] = self._history.points
        self._history = History(self._history.lambdas, points)
        self._sub = Subproblem(self._problem, index, replacing=self._sub)
