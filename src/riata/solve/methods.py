"""What the path asks of a method for its working set."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from riata.arrays import Flags, Floats
from riata.solve.likelihood import Evaluation
from riata.solve.problem import Subproblem

_WIDTH_FOR_TWO, _SPARE_BYTES = 200, 32 << 20


class History(NamedTuple):
    """The last two solutions, older first."""

    lambdas: Floats
    points: Floats


class Solved(NamedTuple):
    points: Floats
    converged: Flags
    evaluation: Evaluation | None = None  # at the points, if the method has it anyway


class Method(Protocol):
    """May keep state between calls, since successive working sets hold most columns in the same places."""

    def solve(self, sub: Subproblem, lambdas: Floats, history: History) -> Solved: ...


def alternately(sub: Subproblem, lambdas: Floats, solve: Callable[[int, Floats], Solved], side: int = 0) -> Solved:
    """One thread updates a factor, so outside the folds a large set has two runs that take every other λ.

    The factor's `side` is the set's width, unless it is given.
    """
    is_worthwhile = sub.width >= _WIDTH_FOR_TWO and 8 * (side or sub.width) ** 2 <= max(
        _SPARE_BYTES, sub.sample.design.nbytes / 20
    )
    if not (is_worthwhile and len(lambdas) >= 4 and sub.problem.is_reported and sub.problem.penalty.is_convex):
        return solve(0, lambdas)
    return _interleaved(*sub.sample.workers.map(lambda k: solve(k, lambdas[k::2]), (0, 1)))


def _interleaved(even: Any, odd: Any) -> Any:
    """Merges two results, whose arrays have a row per λ."""
    if even is None or odd is None:
        return None
    if isinstance(even, tuple):
        return type(even)(*map(_interleaved, even, odd))
    both = np.empty((len(even) + len(odd), *even.shape[1:]), even.dtype)
    both[0::2], both[1::2] = even, odd
    return both
