"""What the path asks of a method for its working set."""

from typing import NamedTuple, Protocol

from riata.arrays import Flags, Floats
from riata.solve.likelihood import Evaluation
from riata.solve.problem import Subproblem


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
