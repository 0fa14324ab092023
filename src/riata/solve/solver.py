"""The entry to the solver: one problem, at any λ values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from riata.arrays import Floats, Indices
from riata.lazy import lazy
from riata.solve.batch import Batch
from riata.solve.exact import LeastSquares
from riata.solve.likelihood import Evaluation
from riata.solve.methods import History
from riata.solve.path import follow, needs_screening
from riata.solve.problem import Problem, Subproblem
from riata.solve.ridge import Ridge, StackedRidge
from riata.solve.screening import Screen
from riata.solve.unpenalised import fit_unpenalised


def solve_one(problem: Problem, lam: float) -> tuple[Problem, Batch, Indices]:
    """The solution at one λ, with the problem as it was solved and its aliased columns."""
    penalty, lambdas = problem.penalty, np.array([lam])
    is_simple = not (penalty.unpenalised.any() or penalty.has_finite_bounds or penalty.is_blockwise)
    if lam and problem.sample.moments and is_simple:
        # The active-set method needs no start and no working set here, which were most of a small fit's time.
        sub = Subproblem(problem, np.arange(len(problem.units)))
        points, converged, _ = LeastSquares().solve(sub, lambdas, History(np.full(2, np.inf), np.zeros((2, sub.width))))
        if (batch := sub.batch(lambdas, points, sub.evaluate(points), converged)).converged[0]:
            return problem, batch, sub.index[:0]
    solver = Solver(problem)
    (batch,) = solver.solve(lambdas)
    return solver.problem, batch, solver.aliased


class Solver:
    def __init__(self, problem: Problem, *, in_full: bool = False) -> None:
        """Fits the unpenalised columns, which gives the solution for every large λ.

        A caller that reads its paths `in_full` may get them in one batch.
        """
        self._in_full = in_full
        self._top, self.aliased = fit_unpenalised(problem, problem.penalty.unpenalised)
        if len(self.aliased):
            problem = problem.pinning(self.aliased)
        self.problem = problem
        self._sub = Subproblem(problem, self._top.columns)
        self._screen: Screen | None = None
        self.lambda_max = self._find_lambda_max()
        """The least λ that leaves every penalised column at rest: infinite for ridge, and 0 if none ever moves."""

    @lazy
    def ridge(self) -> Ridge:
        return (StackedRidge if self.problem.sample.family.is_stacked else Ridge)(self.problem)

    @lazy
    def _top_evaluation(self) -> Evaluation:
        sample = self.problem.sample
        if sample.moments is None and not len(self._top.columns):
            return Evaluation(self._top.losses, np.full((1, 1), sample.null_slopes.sum()), sample.null_slopes)
        return self._sub.evaluate(self._top.points, keep_slopes=sample.moments is None)

    def _find_lambda_max(self) -> float:
        problem, sample, penalty = self.problem, self.problem.sample, self.problem.penalty
        noise, slopes = float(problem.noise(self._top.points[0])), self._top_evaluation.slopes
        candidates: Indices = (penalty.movable & ~penalty.unpenalised).nonzero()[0]
        is_perfect = sample.null_loss == 0 and not penalty.rest.any()
        if not len(candidates) or is_perfect or (slopes is not None and np.abs(slopes).sum() <= noise):
            return 0.0
        if penalty.is_ridge:
            return np.inf
        if sample.moments is not None:
            gram = sample.normal_equations
            gradients = (self._top.points[0] @ gram[np.append(0, 1 + self._top.columns)] - gram[-1])[1 + candidates]
        else:
            assert slopes is not None
            if needs_screening(problem):
                sample.design.prepare_scans(sample.is_centred)
                self._screen = Screen(problem, np.ones(1), slopes)
                candidates = self._screen.leaders()
                (gradients,) = self._screen.gradients(candidates)
            else:
                (gradients,) = sample.gradients(candidates, slopes)
        gradients[np.abs(gradients) <= noise] = 0
        return float(penalty.entry_level(gradients, candidates).max(initial=0.0))

    def solve(self, lambdas: Floats) -> Iterator[Batch]:
        """The solutions at `lambdas`, which must not increase, in order."""
        moving = lambdas < self.lambda_max * (1 - 1e-12)
        if not moving.all():
            yield self._repeated(self._sub, self._top, self._top_evaluation, lambdas[~moving])
        if (between := moving & (lambdas > 0)).any():
            yield from self._follow(lambdas[between])
        if (zero := moving & (lambdas == 0)).any():
            solution, aliased = fit_unpenalised(self.problem, self.problem.penalty.movable)
            self.aliased = np.union1d(self.aliased, aliased)
            sub = Subproblem(self.problem, solution.columns)
            yield self._repeated(sub, solution, sub.evaluate(solution.points), lambdas[zero])

    def _follow(self, lambdas: Floats) -> Iterator[Batch]:
        start = self._top._replace(lambdas=np.array([self.lambda_max]))
        if self.problem.penalty.is_ridge:
            for batch in self.ridge.solve(lambdas, lambda problem, lambdas: Solver(problem).solve(lambdas)):
                start, lambdas = batch.select(slice(-1, None)), lambdas[len(batch.lambdas) :]
                yield batch
        if len(lambdas):
            screen = self._screen and self._screen.at_level(self.lambda_max)
            yield from follow(self.problem, start, screen, lambdas, in_full=self._in_full)

    @staticmethod
    def _repeated(sub: Subproblem, solution: Batch, found: Evaluation, lambdas: Floats) -> Batch:
        same = np.zeros(len(lambdas), np.intp)
        found = Evaluation(found.losses[same], found.gradients[same])
        return sub.batch(lambdas, solution.points[same], found, solution.converged[same])
