"""How far a model is from its optimum, worked out from the data alone.

Any feasible dual point bounds the optimum from below. The model's own residuals give one, but its bound is loose by
the first power of their error. So the residuals of a more exact solution are tried too. The bound is valid whatever
their source, and so does not rest on the solver.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import training
from riata.arrays import Floats
from riata.errors import InputError, SeparationError
from riata.estimator import correction
from riata.families import Loss
from riata.results import Model, Table
from riata.results.base import Shown
from riata.results.text import checked_rows, printable
from riata.solve import Batch, Problem, Subproblem, factorise, find_rank, solve_one
from riata.solve.information import Basis

_TIGHT_ENOUGH = 1e-10
_REACH = 10.0  # times the size of the largest coefficient


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Shown):
    """The result of `Model.certify`: how near a model is to its optimum, worked out from the data."""

    kkt: float
    """The largest of the `residuals`, and of the intercept's."""
    gap: float
    """The objective exceeds its optimum by at most this share of the null model's. It is NaN for MCP and SCAD."""
    residuals: Floats
    """Each column's violation of its optimality condition, as a share of λ (at 0, of the largest null gradient)."""
    objective: float
    """Its value at the model's coefficients."""
    feature_names: Sequence[str]
    """The columns that the `residuals` belong to."""

    def table(self, rows: int | None = None) -> Table:
        """The columns with the largest residuals first."""
        order = np.argsort(-self.residuals, kind="stable")[: checked_rows(rows)]
        return Table("column", [self.feature_names[j] for j in order.tolist()], {"residual": self.residuals[order]})

    def __repr__(self) -> str:
        worst = printable(repr(self.feature_names[int(self.residuals.argmax())])) if len(self.residuals) else "none"
        claim = f"is within {self.gap:.1g} of its optimum, as a share of the null model's"
        return (
            f"The objective, {self.objective:.8g}, {'is not convex' if np.isnan(self.gap) else claim}.\n"
            f"The optimality conditions hold to {self.kkt:.1g} (the worst column is {worst})."
        )


def certify(model: Model, X: object, given: Mapping[str, Any]) -> Certificate:
    family, recipe = model.schema.family, model.schema.recipe
    if not family.is_convex or getattr(model, "firth", False):
        raise InputError("a certificate needs a convex loss, which Firth's fit and some links lack")
    if 0 < recipe.blend < 1:
        raise InputError("a blend of two fits minimises no objective; certify those with blend 0 and 1")

    def job(problem: Problem) -> Certificate:
        lam, sample = 0.0 if recipe.is_refitted else model.lam, problem.sample
        if recipe.is_refitted:
            problem = problem.pinning((model.coef == 0) & ~problem.penalty.unpenalised)
        batch = training.batch_of(problem, model, lam)
        if recipe.is_corrected:
            batch = batch._replace(points=batch.points / correction(problem, batch))
        whole = Subproblem(problem, np.arange(len(problem.units)))
        point = _spread(batch, whole.width)
        losses, gradients, _ = whole.evaluate(point[None])
        residuals = whole.shares_violated(batch.lambdas, point[None], gradients)[0]
        objective, penalty = float(losses[0] + whole.penalty_at(lam, point)), problem.penalty
        is_feasible = ((penalty.lower <= point[1:]) & (point[1:] <= penalty.upper)) | sample.inert
        excess = _excess(whole, lam, point, objective) if is_feasible.all() else np.inf
        gap = excess / sample.null_loss if sample.null_loss else np.inf if excess > 0 else 0.0
        by_column = residuals[1 : 1 + model.coef.size].reshape(len(model.coef), family.n_outputs).max(axis=1)
        return Certificate(float(residuals.max()), max(gap, 0.0), by_column, objective, model.feature_names)

    return training.on_rows(training.rows_of(model.schema, X, given), model, job, are_own=False)


def _spread(batch: Batch, width: int) -> Floats:
    point = np.zeros(width)
    point[np.append(0, 1 + batch.columns)] = batch.points[0]
    return point


def _excess(whole: Subproblem, lam: float, point: Floats, objective: float) -> float:
    sample, penalty = whole.sample, whole.problem.penalty
    if lam and not penalty.is_convex:
        return np.nan
    least = _dual_bound if sample.family.is_by_row and not penalty.is_blockwise else _tangent_bound
    bound = least(whole, lam, point)
    if not objective - bound <= _TIGHT_ENOUGH * sample.null_loss:
        try:
            better = solve_one(replace(whole.problem, tol=1e-10 if sample.design.is_sparse else 1e-16), lam)[1]
            bound = max(bound, least(whole, lam, _spread(better, whole.width)))
        except SeparationError:
            pass
    return objective - bound


def _tangent_bound(whole: Subproblem, lam: float, point: Floats) -> float:
    """A convex objective lies above its tangent, which can fall only so far within the optimum's reach.

    No penalised coefficient can cost more than the objective here. The others are taken to be within `_REACH`.
    """
    (loss,), gradients, _ = whole.evaluate(point[None])
    objective, penalty = loss + whole.penalty_at(lam, point), whole.problem.penalty
    slopes, sizes = whole.violations(np.array([lam]), point[None], gradients)[0, 1:], np.abs(point[1:])
    limits = np.fmin(objective / (lam * penalty.kinks), np.sqrt(2 * objective / (lam * penalty.ridge)))
    unit = whole.sample.slope / whole.sample.curvature + sizes.max()
    falls = slopes @ (sizes + np.where(np.isfinite(limits), limits, _REACH * unit))
    falls += abs(gradients[0, 0]) * whole.sample.fit_intercept * _REACH * (unit + abs(point[0]))
    return max(float(objective - falls), 0.0)


def _dual_bound(whole: Subproblem, lam: float, point: Floats) -> float:
    """A lower bound on the optimum, from the slopes at `point`. No objective is under 0."""
    sample, penalty, coefs = whole.sample, whole.problem.penalty, point[1:]
    eta = whole.columns.times(point[None])
    _, slopes, curvatures = sample.loss.at(eta.copy())
    # A dual point must be orthogonal to every column that can move at no cost.
    is_free = (penalty.unpenalised | (lam == 0)) & (penalty.lower < coefs) & (coefs < penalty.upper)
    columns = sample.columns(is_free.nonzero()[0])
    if len(positions := np.arange(not sample.fit_intercept, columns.width)):
        basis = Basis.of(find_rank(sample, columns, positions).kept, columns.width)
        if (information := factorise(columns, curvatures, basis)) is None:
            return 0.0
        slopes -= curvatures * columns.times(information.regress(columns, slopes[0])[None])
    pulls = -whole.columns.transposed_times(slopes)[0, 1:] * ~is_free
    pulls[(np.abs(pulls) <= whole.problem.noise(point)) & (lam * penalty.lasso == 0)] = 0
    share = penalty.feasible_share(lam, pulls)
    bound = _least_tilted_loss(sample.loss, share * slopes[0], eta) - penalty.conjugate(lam, share * pulls)
    return bound if bound > 0 else 0.0


def _least_tilted_loss(loss: Loss, slopes: Floats, eta: Floats) -> float:
    """The least of loss(η) − slopes·η, which is minus the loss's conjugate, by Newton's method in each row."""
    for _ in range(60):
        losses, found, _ = loss.at(eta.copy())
        errors, curvatures = found[0] - slopes, loss.observed_curvatures(eta)[0]
        steps = np.divide(errors, curvatures, out=np.zeros_like(errors), where=curvatures > 0)
        value, promise = float(losses[0] - slopes @ eta[0]), float(errors @ steps)
        if promise <= 1e-16 * abs(value):
            return value - promise
        eta = eta - (steps if loss.family.is_least_squares else steps.clip(-1, 1))
    return -np.inf
