"""Decides whether an unpenalised estimate exists.

It does not if some direction of the coefficients moves each row only towards the side on which its loss falls for
ever, and some row strictly. A linear programme finds such a direction, but runs only when the fit gives cause.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from riata.arrays import Floats, Indices
from riata.design.columns import SAFE_SHIFT
from riata.errors import SeparationError, listing
from riata.kernels.penalty import LOWER, UPPER
from riata.solve.problem import Subproblem

_FLAT = 1e-7  # as a share of the null model's curvature; a converged fit is far flatter along a separating direction
_MOST_DIRECTIONS = 10
_ROWS_PER_ROUND = 300


def require_existence(sub: Subproblem, point: Floats, converged: bool) -> float:
    """Raises `SeparationError` unless the loss on `sub` has a minimum. `point` is where the fit stopped.

    Returns the least curvature there, over the coefficients inside their bounds, as a share of the null model's.
    """
    sample, flattest = sub.sample, 1.0
    if sample.family.is_least_squares:
        return flattest
    sides = sample.family.open_sides(sample.loss.y) * (sample.loss.weights > 0)
    suspects = sub.terms[:, LOWER] < sub.terms[:, UPPER]
    if converged:
        hessian, inside = (
            sub.hessian(point) / sample.curvature,
            (sub.terms[:, LOWER] < point) & (point < sub.terms[:, UPPER]),
        )
        curvatures, directions = np.linalg.eigh(hessian[np.ix_(suspects, suspects)])
        if curvatures.min(initial=1) < _FLAT:
            flattest = np.linalg.eigvalsh(hessian[np.ix_(inside, inside)]).min(initial=1)
        suspects[suspects] = np.abs(directions[:, curvatures < _FLAT]).sum(axis=1) > 1e-5
    positions, found = suspects[1:].nonzero()[0], list[int]()
    for _ in range(_MOST_DIRECTIONS):
        if not len(positions) or not sides.any() or not len(involved := _separating(sub, positions, sides)):
            break
        found += sub.index[involved].tolist()
        positions = np.setdiff1d(positions, involved)
    if found:
        names = [sample.names[j] for j in sorted(found)]
        raise SeparationError(
            f"no finite estimate exists: the unpenalised columns {listing(names)} predict some outcomes perfectly "
            "(separation). Penalise them (lam and their penalty_factor above 0), bound them, or drop or merge them",
            names,
        )
    return flattest


def _separating(sub: Subproblem, positions: Indices, sides: Floats) -> Indices:
    """Those of `positions` in the separating direction of least L1 norm. Rows are added as they are violated."""
    from scipy.optimize import linprog  # slow to import, and rarely needed

    sample, index = sub.sample, sub.index[positions]
    centre, scale = sample.centre[index], sample.scale[index]
    centre = np.where(np.abs(centre) > SAFE_SHIFT * scale, centre, 0)  # zeros keep the programme sparse
    columns = sample.design.columns(index, centre, scale)
    terms = sub.terms[np.append(0, 1 + positions)]
    # The variables are the direction's positive and negative parts. A bound shuts its side.
    bounds = [(0, None if np.isinf(limit) else 0) for limit in np.concatenate([terms[:, UPPER], terms[:, LOWER]])]
    costs = np.tile(np.arange(columns.width) > 0, 2) + 1e-6
    constraints = sparse.csr_array(columns.transposed_times(sides[None]))
    closed, included = (sides == 0) & (sample.loss.weights > 0), np.zeros(len(sides), bool)
    while True:
        sample.workers.checkpoint()
        least = np.append(np.sqrt(len(sides)), np.zeros(constraints.shape[0] - 1))
        answer = linprog(costs, sparse.hstack([-constraints, constraints]), -least, bounds=bounds)
        if answer.x is None:
            return positions[:0]
        direction = answer.x[: columns.width] - answer.x[columns.width :]
        direction[np.abs(direction) < 1e-12 * np.abs(direction).max()] = 0
        moves = columns.times(direction[None])[0]
        wrong = np.where(closed, np.abs(moves), -sides * moves) * ~included
        worst = np.argsort(-wrong)[: max(_ROWS_PER_ROUND, columns.width)]
        if wrong[worst[0]] <= 1e-13 * (sides * moves).max():
            # The solver's tolerance would let one huge entry pass for separation, so each row is held to its size.
            if (constraints @ direction < -1e-6 * (abs(constraints) @ np.abs(direction))).any():
                return positions[:0]
            return positions[np.abs(direction[1:]) > 1e-7 * np.abs(direction[1:]).max()]
        worst = np.sort(worst[wrong[worst] > 0])
        included[worst] = True
        rows = sample.design.columns(index, centre, scale, rows=worst).all_rows().transposed().T
        facing = np.vstack([rows * np.where(closed, 1, sides)[worst, None], -rows[closed[worst]]])
        constraints = sparse.vstack([constraints, sparse.csr_array(facing)], format="csr")
