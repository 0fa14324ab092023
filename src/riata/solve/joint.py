"""Newton's method without a penalty, for the losses whose Hessian joins rows or outputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Floats, Indices, tied_ranks
from riata.errors import InputError
from riata.sharded import Sharded
from riata.solve.information import inverse_root
from riata.solve.problem import Subproblem
from riata.solve.scoring import Iteration
from riata.solve.separation import separation_error

MOST_COEFFICIENTS = 6000
_MOST_STEPS = 100
_ALIASED = 1e-10  # the share of a typical column's curvature that those before it leave
_SUSPECT = 1e-5  # the decrement, as a share of the null loss, from which a step is tried as a separating direction
_TIE = 1e-7


class JointFit(NamedTuple):
    point: Floats
    loss: float
    gradient: Floats
    kept: Indices
    """The positions that were estimated."""
    root: Floats
    """rootᵀ·root is the inverse of their Hessian."""
    aliased: Indices
    """The coefficients that others span, by their numbers in the sample."""
    converged: bool
    history: list[Iteration]


def fit_jointly(sub: Subproblem, tol: float = 1e-20) -> JointFit:
    """Any intercepts must come first. If only differences between outputs matter, the first output stays as it is."""
    sample, point = sub.sample, sub.sample.null_point(sub.index)
    if sub.width > MOST_COEFFICIENTS:
        raise InputError(f"{sub.width - 1:,} coefficients have no penalty, and the limit is {MOST_COEFFICIENTS:,}")
    count = sample.family.n_outputs
    is_reference = (sub.index % count == 0) & sample.family.sees_only_differences
    hessian = sub.hessian(point)
    kept = _independent(hessian, 1 + np.flatnonzero(~is_reference & ~sample.inert[sub.index]), sample.curvature)
    is_aliased = ~np.isin(np.arange(1, sub.width), kept) & ~is_reference
    if sample.family.sees_only_differences:
        is_aliased |= is_reference & np.isin(sub.index + 1, sub.index[is_aliased])
    (loss,), (gradient,), _ = sub.evaluate(point[None])
    last, converged, history, share = np.inf, False, [], np.nan
    for n_steps in range(_MOST_STEPS):
        sample.workers.checkpoint()
        root, inflation = inverse_root((sub.hessian(point) if n_steps else hessian)[np.ix_(kept, kept)])
        if inflation == np.inf:
            break
        step = np.zeros(sub.width)
        step[kept] = -(root @ gradient[kept]) @ root
        decrement = -float(step @ gradient)
        history.append(Iteration(float(loss), decrement, share))
        is_slow = decrement > 0.1 * last
        if is_slow and (decrement < _SUSPECT * sample.null_loss or loss < 0.5 * sample.null_loss):
            _require_minimum(sub, step)
        if converged := decrement <= (1e-15 if is_slow else tol) * sample.null_loss:
            break
        for share in 0.5 ** np.arange(60):  # noqa: B007 (the history keeps it)
            (trial,), (slopes,), _ = sub.evaluate((point + step)[None])
            if trial <= loss + 1e-4 * (step @ gradient) + 1e-13 * sample.null_loss:
                break
            step /= 2
        else:
            break
        point, loss, gradient, last = point + step, trial, slopes, decrement
    if not converged:
        _require_minimum(sub, point - sample.null_point(sub.index))
    return JointFit(point, float(loss), gradient, kept, root, sub.index[is_aliased], converged, history)


def _independent(hessian: Floats, positions: Indices, typical: float) -> Indices:
    """A floor under the pivots lets one factorisation go past the dependent columns."""
    square = hessian[np.ix_(positions, positions)]
    size = max(square.diagonal().max(initial=0), typical)
    for floor in 1e-13, 1e-12, 1e-11:
        factor, failed = lapack.dpotrf(square + floor * size * np.eye(len(square))) if len(square) else (square, 0)
        if not failed:
            break
    kept = np.flatnonzero(factor.diagonal() ** 2 > _ALIASED * size)
    if len(kept):  # after many others, a dependent column's pivot can be magnified past the limit
        _, order, rank, _ = lapack.dpstrf(square[np.ix_(kept, kept)], tol=1e-2 * _ALIASED * size)
        kept = np.sort(kept[order[:rank] - 1])
    return positions[kept]


def _require_minimum(sub: Subproblem, direction: Floats) -> None:
    """The other coefficients settle while separating ones run on, so Newton's step tends to a separating direction."""
    sample, sizes = sub.sample, np.abs(direction)
    for least in 1e-2, 1e-5, 0:
        rounded = np.where(sizes > least * sizes.max(), direction, 0)
        moves = sub.columns.times(rounded[None])[0] * (sample.loss.weights > 0)
        if not np.isfinite(moves).all():
            continue
        # A cluster cannot sort its rows, but a class is compared only with the others of its own row.
        ranks = np.rint(moves / (_TIE * abs(moves).max())) if isinstance(moves, Sharded) else tied_ranks(moves, _TIE)
        if sample.loss.falls_for_ever(ranks):
            columns = np.unique(sub.index[sizes[1:] > 1e-2 * sizes.max()] // sample.family.n_outputs)
            raise separation_error([sample.names[j] for j in columns[columns < len(sample.names)].tolist()])
