"""The one solver: grids, working sets, Newton steps and checks. It knows no concrete storage or family."""

from riata.solve.adaptive import adaptive_weights
from riata.solve.batch import Batch, joined
from riata.solve.forward import Forward
from riata.solve.grid import automatic_grid, continuation, is_shallow
from riata.solve.information import Basis, Information, factorise
from riata.solve.joint import JointFit, fit_jointly
from riata.solve.likelihood import Likelihood, Position, evaluate, losses_at
from riata.solve.maximum_likelihood import Rank, estimate, find_rank
from riata.solve.opening import opening_of
from riata.solve.pilot import with_learnt_settings
from riata.solve.problem import Problem, Subproblem
from riata.solve.refit import Refitter
from riata.solve.sample import Sample
from riata.solve.scoring import TOL, Iteration, Solution, minimise
from riata.solve.separation import open_sides
from riata.solve.solver import Solver, solve_one
from riata.solve.stacked import StackedSample, sample_of

__all__ = [
    "TOL",
    "Basis",
    "Batch",
    "Forward",
    "Information",
    "Iteration",
    "JointFit",
    "Likelihood",
    "Position",
    "Problem",
    "Rank",
    "Refitter",
    "Sample",
    "Solution",
    "Solver",
    "StackedSample",
    "Subproblem",
    "adaptive_weights",
    "automatic_grid",
    "continuation",
    "estimate",
    "evaluate",
    "factorise",
    "find_rank",
    "fit_jointly",
    "is_shallow",
    "joined",
    "losses_at",
    "minimise",
    "open_sides",
    "opening_of",
    "sample_of",
    "solve_one",
    "with_learnt_settings",
]
