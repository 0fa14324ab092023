"""The objective on a sample, and its restriction to some columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from riata.arrays import EPSILON, Flags, Floats, Indices, is_everything, spans
from riata.design import Columns, StackedColumns
from riata.devices import beside
from riata.kernels.blocks import Blocks
from riata.kernels.newton import Rules
from riata.kernels.penalty import UNIT
from riata.lazy import lazy
from riata.penalties import ElasticNet
from riata.solve.batch import Batch
from riata.solve.likelihood import Evaluation, evaluate
from riata.solve.sample import Sample
from riata.solve.stacked import StackedSample

# Fits aim this far below `tol`, because the distance to the optimum is estimated with an outdated Hessian.
_SAFETY = 0.05
_REPORTED_KKT = 9e-4
_UNREPORTED_KKT = 3e-2
DOUBTFUL_KKT = 0.1
_OPERATIONS_IN_A_TASK = 20_000_000
_SATURATED = 1e-2  # the share of the null deviance that is left


@dataclass(frozen=True)
class Problem:
    sample: Sample
    stated: ElasticNet
    """The penalty on the user's coefficients, before standardising."""
    penalty: ElasticNet
    """The same penalty on the solver's coefficients."""
    units: Floats
    """Converts the solver's gradients to those of the coefficients that the penalty is stated on."""
    tol: float
    is_reported: bool = True
    """Whether users see the solutions and their `kkt`. A fold's solutions have only `tol` to meet."""

    @classmethod
    def pose(
        cls, sample: Sample, stated: ElasticNet, standardize: bool, standardize_response: bool, tol: float
    ) -> Problem:
        units = sample.scale / np.where(sample.deviation > 0, sample.deviation, 1) if standardize else sample.scale
        if (count := sample.family.n_outputs) > 1:  # the intercepts' errors count as much as any column's
            units = np.append(units[:-count], np.full(count, units[:-count].max(initial=0) or 1.0))
        ridge_factor = 1 / sample.y_spread if standardize_response else 1.0
        penalty = stated.pinning(sample.inert).rescaled(units, sample.scale, ridge_factor)
        return cls(sample, stated, penalty, units, tol)

    def pinning(self, columns: Flags | Indices) -> Problem:
        pinned = np.zeros(len(self.units), bool)
        pinned[columns] = True
        return replace(self, penalty=self.penalty.pinning(pinned))

    @lazy
    def all_columns(self) -> Indices:
        """The columns that can be non-zero, or simply all, which lets a storage use X as it is."""
        wanted = self.penalty.resident | self.penalty.selectable
        return np.arange(len(wanted)) if wanted.mean() > 0.9 or self.sample.moments else wanted.nonzero()[0]

    @lazy
    def can_saturate(self) -> bool:
        """Whether coefficients can grow for ever: the penalty levels off, and the loss of some rows keeps falling."""
        if self.penalty.is_convex or self.penalty.ridge.any() or self.sample.family.is_quadratic:
            return False
        return self.sample.family.joins_rows or bool(self.sample.family.open_sides(self.sample.loss.y).any())

    @property
    def may_end(self) -> bool:
        """Whether small λ may have no solution that the solver can reach, as when a mean meets the end of its range."""
        return self.can_saturate or self.sample.family.is_bounded

    @property
    def allowance(self) -> float:
        """The most that the objective may exceed its optimum."""
        return self.tol * self.sample.null_loss

    @lazy
    def rules(self) -> Rules:
        violation = (_REPORTED_KKT if self.is_reported else _UNREPORTED_KKT) * min(1, (self.tol / 1e-6) ** 0.5)
        # A Hessian on many rows costs as much as thirty steps, or a hundred with several outputs.
        slow = 0.1 if self.sample.design.n_rows <= 2000 else 0.5 if self.sample.family.is_stacked else 0.25
        least_loss = _SATURATED * self.sample.null_loss if self.can_saturate else 1e-300 * self.may_end
        return Rules(_SAFETY * self.allowance, violation, slow, self.sample.slope, self.sample.curvature, least_loss)

    @lazy
    def intercept_unit(self) -> float:
        """An error in the intercept shows in the gradient of each uncentred column, in proportion to its mean."""
        sample, movable = self.sample, self.penalty.movable
        exposure = 1 if sample.family.is_least_squares else np.clip(np.abs(sample.centre) / sample.scale, 1, 1e3)
        return float((self.units * exposure).max(where=movable, initial=0.0)) or 1.0

    def noise(self, points: Floats) -> Floats:
        """A generous bound on rounding errors in the gradient at each of `points`."""
        return 256 * EPSILON * (self.sample.slope + self.sample.curvature * np.abs(points).sum(axis=-1))

    @lazy
    def null_gradient(self) -> float:
        """The size that `kkt` is a share of at λ = 0."""
        movable = self.penalty.movable.nonzero()[0]
        gradient = self.sample.null_gradient(movable)
        gradient[np.abs(gradient) <= self.noise(np.array([self.sample.null_intercept]))] = 0
        return float((np.abs(gradient) * self.units[movable]).max(initial=0.0)) or np.inf

    def share_of(self, lambdas: Floats) -> Floats:
        return lambdas if lambdas.all() else np.where(lambdas > 0, lambdas, self.null_gradient)

    def in_user_units(self, batch: Batch) -> tuple[Floats, Indices, Floats]:
        """The intercepts, the numbers of some coefficients, and their values. All others are 0."""
        sample, index = self.sample, batch.columns
        coefs = batch.points[:, 1:] / sample.scale[index]
        if self.stated.has_finite_bounds:  # scaling there and back can miss one by a rounding
            for stated, scaled in (self.stated.lower, self.penalty.lower), (self.stated.upper, self.penalty.upper):
                bound = np.where(self.penalty.movable[index], stated[index], self.stated.rest[index])
                coefs = np.where(batch.points[:, 1:] == scaled[index], bound, coefs)
        if isinstance(sample, StackedSample):
            return sample.unstacked(index, coefs, self.stated.unpenalised[index] | (batch.lambdas[:, None] == 0))
        intercepts = batch.points[:, 0] + sample.y_shift - coefs @ sample.centre[index]
        return intercepts if sample.family.has_intercept else np.zeros(len(coefs)), index, coefs


class Subproblem:
    """A problem with every column outside `index` held at 0."""

    def __init__(self, problem: Problem, index: Indices, replacing: Subproblem | None = None) -> None:
        self.problem, self.sample, self.index = problem, problem.sample, index
        self.width = 1 + len(index)
        units = np.concatenate([[problem.intercept_unit], problem.units[index]])
        self.terms = problem.penalty.terms(index, units, self.sample.fit_intercept)
        self._columns: Columns | None = None
        self._recyclable: Columns | None = replacing._columns if replacing else None

    @property
    def is_screened(self) -> bool:
        """Whether columns are left out, so that a scan will need the slopes."""
        return len(self.index) < len(self.problem.all_columns)

    @property
    def columns(self) -> Columns:
        if self._columns is None:
            self._columns, self._recyclable = self.sample.columns(self.index, replacing=self._recyclable), None
        return self._columns

    @lazy
    def blocks(self) -> Blocks:
        return self.problem.penalty.blocks(self.terms, self.index)

    @property
    def form(self) -> Floats | Blocks:
        """The penalty as `kernels.any_penalty` takes it."""
        return self.blocks if self.problem.penalty.is_blockwise else self.terms

    @lazy
    def _normal_equations(self) -> Floats:
        gram = self.sample.normal_equations
        if is_everything(self.index, len(gram) - 2):
            return gram
        chosen = np.concatenate([[0], 1 + self.index, [-1]])
        return gram[np.ix_(chosen, chosen)]

    def evaluate(self, points: Floats, keep_slopes: bool = False) -> Evaluation:
        if not keep_slopes and self.sample.moments_resolve(points):
            gram = self._normal_equations
            parts = spans(len(points), max(_OPERATIONS_IN_A_TASK // gram.size, 25))
            products = np.vstack(self.sample.workers.map(lambda part: points[part] @ gram[:-1], parts)) - gram[-1]
            return Evaluation(
                np.maximum(np.vecdot(products[:, :-1], points) - products[:, -1], 0) / 2, products[:, :-1]
            )
        columns, loss = self.columns, self.sample.loss_on(self.columns)
        if columns.is_one_block:
            block = columns.all_rows()
            losses, slopes, _ = loss.at(block.times(points))
            return Evaluation(losses, np.ascontiguousarray(block.transposed_times(slopes)), slopes)
        return Evaluation(*evaluate(columns, loss, points, columns.parts(), int(keep_slopes)))

    def hessian(self, point: Floats) -> Floats:
        columns, loss = self.columns, self.sample.loss_on(self.columns)
        eta = columns.times(beside(point[None], loss.y))
        if loss.family.joins_rows:
            return columns.sandwich(loss.hessian_map(eta[0]))
        if not isinstance(columns, StackedColumns):
            return columns.gram(loss.row_derivatives(eta)[1])
        if loss.family.sees_only_differences:
            return columns.coupled_gram(loss.row_derivatives(eta)[1], loss.weights)
        gram = columns.plain.gram(loss.weights)[np.ix_(columns.sources, columns.sources)]
        return gram * (columns.lanes == columns.lanes[:, None])

    def gram(self, slots: Indices | None = None) -> Floats:
        """The Hessian of least squares, or its rows `slots`."""
        if self.sample.moments is None:
            return self.columns.gram(self.sample.loss.weights, slots)
        return self._normal_equations[slice(-1) if slots is None else slots, :-1]

    def penalty_at(self, lam: float, point: Floats) -> float:
        return self.problem.penalty.change(self.form, lam, np.zeros(len(point)), point)

    def violations(self, lambdas: Floats, points: Floats, gradients: Floats) -> Floats:
        return self.problem.penalty.violations(self.form, lambdas, points, gradients)

    def shares_violated(self, lambdas: Floats, points: Floats, gradients: Floats) -> Floats:
        """The violations as `kkt` states them."""
        return (
            self.violations(lambdas, points, gradients) * self.terms[:, UNIT] / self.problem.share_of(lambdas)[:, None]
        )

    def batch(self, lambdas: Floats, points: Floats, found: Evaluation, converged: Flags) -> Batch:
        """The solutions with their `kkt` over these columns."""
        kkt, sample = self.shares_violated(lambdas, points, found.gradients).max(axis=1), self.sample
        if not (kkt <= DOUBTFUL_KKT).all():
            violations = self.violations(lambdas, points, found.gradients)
            # Methods stop at their rounding errors, which hide real violations if huge coefficients cancel.
            violations *= violations > 1e3 * EPSILON * (sample.slope + sample.curvature * abs(sample.null_intercept))
            harmless = self.problem.penalty.harmless_violations(self.terms, lambdas, self.problem.tol, sample.null_loss)
            converged = converged & ((kkt <= DOUBTFUL_KKT) | (violations <= harmless).all(axis=1))
        return Batch(lambdas, self.index, points, found.losses, kkt, converged)

    def is_exact(self, lambdas: Floats, points: Floats, gradients: Floats, tol: float) -> Flags:
        """Whether each violation is a rounding error, or so small a share of its penalty that `tol` is certain."""
        violations = self.violations(lambdas, points, gradients)
        violations *= violations > self.problem.noise(points)[:, None]
        if not violations.any():
            return np.ones(len(lambdas), bool)
        allowed = self.problem.penalty.harmless_violations(self.terms, lambdas, tol, self.sample.null_loss)
        return np.asarray((violations <= allowed).all(axis=1))
