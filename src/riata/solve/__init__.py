"""The one solver: grids, working sets, Newton steps and checks. It knows no concrete storage or family."""

from riata.solve.batch import Batch
from riata.solve.grid import automatic_grid, continuation, is_shallow
from riata.solve.problem import Problem
from riata.solve.sample import Sample
from riata.solve.solver import Solver

__all__ = ["Batch", "Problem", "Sample", "Solver", "automatic_grid", "continuation", "is_shallow"]
