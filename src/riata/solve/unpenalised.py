"""Fits without a penalty: the free columns at the start of a path, and every column at λ = 0.

Only here can the solution fail to be unique (aliasing) or to exist (separation).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from riata.arrays import Flags, Floats, Indices
from riata.errors import InputError
from riata.kernels.penalty import LOWER, UPPER
from riata.solve.batch import Batch
from riata.solve.choice import LARGEST_GRAM, Chooser
from riata.solve.joint import fit_jointly
from riata.solve.maximum_likelihood import estimate, find_rank
from riata.solve.methods import History
from riata.solve.problem import Problem, Subproblem
from riata.solve.scoring import TOL
from riata.solve.separation import Search

_WELL_CONDITIONED = 1e-4  # the least share of a column's variance that those before it leave unexplained
_RESOLVED = 1e-13  # the same, at which a Gram matrix sees only its rounding errors
_FLAT = 1e-7  # as a share of the null model's curvature; a converged fit is far flatter along a separating direction


def fit_unpenalised(problem: Problem, free: Flags) -> tuple[Batch, Indices]:
    """Minimises the loss over the `free` columns, with the others at rest.

    Also returns the aliased columns, which are held at 0 because the others already span them.
    """
    sample, penalty, zero = problem.sample, problem.penalty, np.zeros(1)
    # Only an unbounded column can take over from another, so those come first.
    unbounded, others = free & ~penalty.bounded, (free & penalty.bounded) | (~free & (penalty.rest != 0))
    index = np.concatenate([unbounded.nonzero()[0], others.nonzero()[0]])
    points, converged = np.append(sample.null_intercept, penalty.rest[index])[None], np.ones(1, bool)
    if not len(index):
        return Batch(zero, index, points, np.full(1, sample.null_loss), zero, converged), index
    problem = replace(problem, penalty=penalty.plain().pinning(~free), tol=min(problem.tol, 1e-12))
    if not sample.family.is_by_row:
        return _fit_jointly(problem, index, is_bounded=bool(others.any()))
    sub, positions = Subproblem(problem, index), np.flatnonzero(np.append(sample.fit_intercept, ~sample.inert[index]))
    _require_feasible(sub)
    # Scoring cannot keep bounds, and the path's own methods need no pass over the rows for easy least squares.
    is_easy = sub.width > LARGEST_GRAM or (
        (sample.family.is_least_squares or others.any()) and _weakest(sub, positions) > _WELL_CONDITIONED
    )
    if not is_easy and not others.any():
        solution, rank = estimate(sample, sub.columns, np.ones(len(index), bool), TOL)
        losses, converged = np.array([solution.position.loss]), np.array([solution.converged])
        return Batch(zero, index, solution.point[None], losses, zero, converged), np.delete(index, _columns(rank.kept))
    kept = positions if is_easy else find_rank(sample, sub.columns, positions).kept
    dependent = np.delete(index, _columns(kept))
    aliased, is_resolved = dependent[unbounded[dependent]], is_easy or _weakest(sub, kept) > _RESOLVED
    sub = Subproblem(problem.pinning(aliased), index, replacing=sub)
    history = History(np.zeros(2), np.repeat(points, 2, axis=0))
    points, converged, _ = Chooser(problem, prefer_exact=True).solve(sub, zero, history)
    flattest = _require_existence(sub, points[0], bool(converged[0]))
    converged &= is_resolved and (len(dependent) > len(aliased) or flattest > _RESOLVED)
    return Batch(zero, index, points, sub.evaluate(points).losses, zero, converged), aliased


def _fit_jointly(problem: Problem, index: Indices, *, is_bounded: bool) -> tuple[Batch, Indices]:
    sample, zero = problem.sample, np.zeros(1)
    if is_bounded:
        raise InputError(
            f"for the {sample.family.name} family, bounds must allow 0, and are only for penalised columns"
        )
    is_intercept = index >= sample.design.n_columns * sample.family.n_outputs
    if is_intercept.all():
        point, losses = sample.null_point(index), np.full(1, sample.null_loss)
        return Batch(zero, index, point[None], losses, zero, np.ones(1, bool)), index[:0]
    found = fit_jointly(Subproblem(problem, index := np.append(index[is_intercept], index[~is_intercept])))
    losses, converged = np.array([found.loss]), np.array([found.converged])
    return Batch(zero, index, found.point[None], losses, zero, converged), found.aliased


def _columns(positions: Indices) -> Indices:
    return positions[positions > 0] - 1


def _require_feasible(sub: Subproblem) -> None:
    sample, count = sub.sample, np.count_nonzero(sub.problem.penalty.movable)
    if count >= LARGEST_GRAM and (count > sample.n_used or not sample.family.is_least_squares):
        raise InputError(
            f"{count:,} columns have no penalty (lam or their penalty_factor is 0), on {sample.n_used:,} rows; the "
            f"limit is {LARGEST_GRAM - 1:,}, except for least squares on more rows than that. Give them a small penalty"
        )


def _weakest(sub: Subproblem, positions: Indices) -> float:
    factor, failed = linalg.lapack.dpotrf(sub.gram()[np.ix_(positions, positions)])
    return 0.0 if failed else float(factor.diagonal().min(initial=1)) ** 2


def _require_existence(sub: Subproblem, point: Floats, converged: bool) -> float:
    """Raises `SeparationError` unless the loss has a minimum within the bounds. `point` is where the fit stopped.

    Returns the least curvature there, over the coefficients inside their bounds, as a share of the null model's.
    """
    sample, flattest, lower, upper = sub.sample, 1.0, sub.terms[:, LOWER], sub.terms[:, UPPER]
    if sample.family.is_least_squares:
        return flattest
    suspects = lower < upper
    if converged:
        hessian, inside = sub.hessian(point) / sample.curvature, (lower < point) & (point < upper)
        curvatures, directions = np.linalg.eigh(hessian[np.ix_(suspects, suspects)])
        if curvatures.min(initial=1) < _FLAT:
            flattest = np.linalg.eigvalsh(hessian[np.ix_(inside, inside)]).min(initial=1)
        suspects[suspects] = np.abs(directions[:, curvatures < _FLAT]).sum(axis=1) > 1e-5
    Search(sample, sub.index, np.isinf(upper), np.isinf(lower)).require_none(suspects)
    return flattest
