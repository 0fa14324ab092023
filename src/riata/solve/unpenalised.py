"""Fits without a penalty: the free columns at the start of a path, and every column at λ = 0.

Only here can the solution fail to be unique (aliasing) or to exist (separation).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from riata.arrays import Flags, Floats, Indices, spans
from riata.errors import InputError
from riata.solve.batch import Batch
from riata.solve.choice import LARGEST_GRAM, Chooser
from riata.solve.methods import History
from riata.solve.problem import Problem, Subproblem
from riata.solve.separation import require_existence

_WELL_CONDITIONED = 1e-4  # the least share of a column's variance that those before it leave unexplained
_ALIASED = 1e-10  # the same, for its deviation
_MOST_QR_FLOPS = 2e11
_RESOLVED = 1e-13


class _Rank(NamedTuple):
    dependent: Flags
    """Which of the intercept and the columns add nothing to those before."""
    triangle: Floats | None = None
    """R from a QR decomposition of them and y, if it took one to tell."""
    weakest: float = 1.0
    """The least that any other adds, as a share of its deviation."""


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
    problem = replace(problem.pinning(~free), tol=min(problem.tol, 1e-12))
    sub, rank = Subproblem(problem, index), _Rank(np.zeros(1 + len(index), bool))
    _require_feasible(sub)
    if sub.width <= LARGEST_GRAM:
        rank = _find_rank(sub)
    aliased = index[rank.dependent[1:] & unbounded[index]]
    sub = Subproblem(problem.pinning(aliased), index, replacing=sub)
    if rank.triangle is not None and sample.family.is_least_squares and not others.any():
        rotation, reduced = np.linalg.qr(rank.triangle[:, :-1][:, ~rank.dependent])
        points[0] = 0
        points[0, ~rank.dependent] = linalg.solve_triangular(reduced, rank.triangle[:, -1] @ rotation)
    else:
        history = History(np.zeros(2), np.repeat(points, 2, axis=0))
        points, converged, _ = Chooser(problem, prefer_exact=True).solve(sub, zero, history)
        flattest = require_existence(sub, points[0], bool(converged[0]))
        # A Gram matrix squares these, and cannot see a direction that is flatter than its rounding errors.
        is_redundant = rank.dependent[1:].sum() > len(aliased)
        converged &= rank.weakest**2 > _RESOLVED and (is_redundant or flattest > _RESOLVED)
    return Batch(zero, index, points, sub.evaluate(points).losses, zero, converged), np.sort(aliased)


def _require_feasible(sub: Subproblem) -> None:
    sample, count = sub.sample, np.count_nonzero(sub.problem.penalty.movable)
    if count >= LARGEST_GRAM and (count > sample.n_used or not sample.family.is_least_squares):
        raise InputError(
            f"{count:,} columns have no penalty (lam or their penalty_factor is 0), on {sample.n_used:,} rows; the "
            f"limit is {LARGEST_GRAM - 1:,}, except for least squares on more rows than that. Give them a small penalty"
        )


def _find_rank(sub: Subproblem) -> _Rank:
    sample = sub.sample
    first = int(not sample.fit_intercept)
    dependent, gram = np.arange(sub.width) < first, sub.gram()
    factor, failed = linalg.lapack.dpotrf(gram[first:, first:])
    if not failed and factor.diagonal().min() ** 2 > _WELL_CONDITIONED:
        return _Rank(dependent)
    if 2.0 * sample.design.n_rows * sub.width**2 > _MOST_QR_FLOPS:
        if sub.problem.penalty.bounded.any():  # pivoting would not keep the unbounded columns first
            return _Rank(dependent)
        _, order, rank, _ = linalg.lapack.dpstrf(gram[1:, 1:], tol=1e-11)
        dependent[order[rank:]] = True  # LAPACK counts from 1, which skips the intercept
        return _Rank(dependent)
    triangle = _triangle(sub)
    # Rounding in the user's own numbers is relative to their size, not to their spread.
    floor = max(_ALIASED, 1e-15 * np.abs(sample.centre / sample.scale)[sub.index].max())
    basis, rank, weakest = np.empty((len(triangle), len(triangle))), 0, 1.0
    for j in range(first, sub.width):
        rest = triangle[:, j]
        for _ in range(2):  # one pass of Gram-Schmidt leaves too much behind
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        length = np.linalg.norm(rest)
        dependent[j] = length <= floor or rank == len(basis)
        if not dependent[j]:
            basis[rank], rank, weakest = rest / length, rank + 1, min(weakest, float(length))
    return _Rank(dependent, triangle, weakest)


def _triangle(sub: Subproblem) -> Floats:
    """R from the QR decomposition of the weighted columns and y, a block of rows at a time."""
    sample, loss = sub.sample, sub.sample.loss
    triangle: Any = np.empty((0, sub.width + 1))
    used = loss.weights.nonzero()[0]
    for part in spans(len(used), max((1 << 20) // sub.width, 2 * sub.width)):
        sample.workers.checkpoint()
        rows = used[part]
        block = np.vstack([sample.columns(sub.index, rows=rows).all_rows().transposed(), loss.y[rows]])
        triangle = np.linalg.qr(np.vstack([triangle, (block * np.sqrt(loss.weights[rows])).T]), mode="r")
    return triangle
