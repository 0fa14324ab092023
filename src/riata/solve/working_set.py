"""Decides how many λ the next batch holds, and which columns it is solved on.

Nothing here affects the answer, only how soon it is found: every solution is checked against all columns.
"""

from __future__ import annotations

import math

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.kernels.simd import LANES, TILE_RESIDUALS
from riata.solve.problem import Problem
from riata.solve.screening import Screen

_NEARLY_IN = 0.92
_LONGEST_BATCH = 1.2  # in log λ
_BATCH_ENTRIES = 1 << 22  # of residuals, or of gradients


class Planner:
    def __init__(self, problem: Problem) -> None:
        self._problem, design = problem, problem.sample.design
        self._is_sparse, self._is_tall = design.is_sparse, design.n_rows > design.n_columns
        longest = max(design.n_rows, design.n_columns) * problem.sample.family.n_outputs
        self._group = LANES if design.is_sparse else TILE_RESIDUALS  # scans take this many λ for the price of one
        self._most_lambdas = self._group * max(1, _BATCH_ENTRIES // longest // self._group)
        # A working set of this many columns costs about as much to keep as a batch costs to check.
        if design.is_sparse:
            self._cheap = 2 * math.sqrt(design.n_columns)
        else:
            share = 0.7 if problem.sample.family.is_least_squares else 0.35
            self._cheap = share * max(math.sqrt(5e6 / design.n_rows + 3 * design.n_columns), 72)
        self._generous = 0 if self._is_tall else design.generous_width
        self._cheap = max(self._cheap, self._generous)

    def plan(self, screen: Screen, start: float, route: Floats, kept: Indices) -> tuple[int, Indices | None]:
        """How many of `route` to solve after λ = `start`, and the columns to add to `kept`, or None for all."""
        size = 24 if 2 * len(kept) < self._cheap else 12
        if self._is_sparse:
            size = LANES * (1 + self._problem.is_reported)  # as `Descent` shares them between threads
        size = max(
            1, int(np.count_nonzero(route[: min(size, self._most_lambdas)] >= start * math.exp(-_LONGEST_BATCH)))
        )
        room = self._cheap + len(kept) * (2 if self._is_sparse else 0.5)
        while True:
            levels, ranks = screen.forecast(route[size - 1])
            levels[kept] = 0
            wanted = 1.2 * np.count_nonzero(levels > 1) + 0.35 * len(kept) * math.log(start / route[size - 1]) + 30
            wanted = np.maximum(wanted, min(2 * wanted, self._generous))
            if wanted <= 1.2 * room or size <= self._group:
                break
            # The number of candidates grows with the square of the distance.
            size = self._group * max(
                1, round(min(size * math.sqrt(room / wanted), size + 1 - self._group) / self._group)
            )
        count = int(min(float(wanted), 2 * room))
        if (2 if self._is_tall else 1.25) * (len(kept) + count) >= len(self._problem.all_columns):
            return size, None
        ranks[screen.violators] += 10
        ranks[kept] = 0
        if self._is_sparse:  # a column at rest costs little there, and many lie just below the threshold
            count = max(count, min(int(np.count_nonzero(ranks > _NEARLY_IN)), int(room)))
        candidates = (ranks > (0.4 if self._generous else 0.6)).nonzero()[0]
        if len(candidates) > count:
            candidates = candidates[np.argpartition(ranks[candidates], -count)[-count:]]
        return size, self._problem.penalty.completed(candidates)


def admitted(index: Indices, needed: Flags, candidates: Indices, n_columns: int) -> Indices:
    """`index` with `candidates` in it.

    Newcomers take the places of columns that are not `needed`, so that what a method knows of the others stays put.
    """
    wanted = np.zeros(n_columns, bool)
    wanted[candidates] = True
    vacant = (~(needed | wanted[index])).nonzero()[0]
    wanted[index] = False
    fresh = wanted.nonzero()[0]
    updated = np.concatenate([index, fresh[len(vacant) :]])
    updated[vacant[: len(fresh)]] = fresh[: len(vacant)]
    return updated
