"""The one solver: grids, working sets, Newton steps and checks. It knows no concrete storage or family."""

from riata.solve.batch import Batch
from riata.solve.grid import automatic_grid, continuation, is_shallow
from riata.solve.information import Basis, Information, factorise
from riata.solve.likelihood import Likelihood, Position, evaluate
from riata.solve.maximum_likelihood import Rank, estimate
from riata.solve.problem import Problem
from riata.solve.sample import Sample
from riata.solve.scoring import TOL, Iteration, Solution, minimise
from riata.solve.separation import open_sides
from riata.solve.solver import Solver, solve_one

__all__ = [
    "TOL",
    "Basis",
    "Batch",
    "Information",
    "Iteration",
    "Likelihood",
    "Position",
    "Problem",
    "Rank",
    "Sample",
    "Solution",
    "Solver",
    "automatic_grid",
    "continuation",
    "estimate",
    "evaluate",
    "factorise",
    "is_shallow",
    "minimise",
    "open_sides",
    "solve_one",
]
