"""Factorises ZᵀWZ as accurately as a QR decomposition would, at the cost of a Gram matrix.

A Gram matrix squares the condition number, so it cannot resolve a column that the others nearly span. Each such weak
column is replaced by what the others leave of it, which is computed from the rows, until none is weak. Only products
with Z are needed, so a sparse Z stays sparse, and well-conditioned data pays nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from riata.arrays import EPSILON, Flags, Floats, Indices
from riata.design import Columns

_WEAK = 1e-5  # the share of a column's square that the others leave; its inverse multiplies the rounding errors
_ALIASED = 1e-11  # the same, for its length
_RESOLVED = 1e-13  # the same, where a column that is not aliased is lost in rounding under other weights
_MOST_ROUNDS = 8


class Basis(NamedTuple):
    """Columns of Z at the `plain` positions, followed by `mixed` combinations (k × width)."""

    plain: Indices
    mixed: Floats

    @classmethod
    def of(cls, positions: Indices, width: int) -> Basis:
        return cls(positions, np.empty((0, width)))

    def expand(self, coordinates: Floats) -> Floats:
        """The coefficients of Z that each row of `coordinates` stands for."""
        out = coordinates[..., len(self.plain) :] @ self.mixed
        out[..., self.plain] += coordinates[..., : len(self.plain)]
        return out

    def reduce(self, functionals: Floats) -> Floats:
        """Linear functions of Z's coefficients, as functions of the coordinates."""
        return np.concatenate([functionals[..., self.plain], functionals @ self.mixed.T], axis=-1)

    def gradient(self, columns: Columns, slopes: Floats, plain_gradient: Floats) -> Floats:
        """`reduce` for Zᵀ·slopes, without the cancellation."""
        if not len(self.mixed):
            return plain_gradient[self.plain]
        parts = columns.parts_for(len(self.mixed))
        mixed = columns.workers.sum(lambda rows: columns.read(rows).times(self.mixed) @ slopes[rows], parts)
        return np.concatenate([plain_gradient[self.plain], mixed])

    def gram(self, columns: Columns, weights: Floats, plain_gram: Floats) -> Floats:
        """The Gram matrix of the basis, given that of Z. It may be the same array."""
        if len(self.plain) < len(plain_gram):
            plain_gram = plain_gram[np.ix_(self.plain, self.plain)]
        if not (count := len(self.mixed)):
            return plain_gram

        def of_rows(rows: slice) -> Floats:
            block = columns.read(rows)
            values = block.times(self.mixed)
            weighted = values * weights[rows]
            return np.hstack([block.transposed_times(weighted)[:, self.plain], weighted @ values.T])

        last = columns.workers.sum(of_rows, columns.parts_for(count), 8 * count * columns.width)
        return np.block([[plain_gram, last[:, :-count].T], [last]])


@dataclass(frozen=True)
class Information:
    """The basis's Gram matrix is (R·D·P)ᵀ(R·D·P), for the `triangle` R, the `lengths` D and the `order` P."""

    basis: Basis
    triangle: Floats
    order: Indices
    lengths: Floats
    gram: Floats
    """ZᵀWZ itself."""

    def whiten(self, gradients: Floats) -> Floats:
        """Rows of `gradients` on the basis, in coordinates where the information is the identity."""
        return self._solve((gradients[..., self.order] / self.lengths).T, 1).T

    def colour(self, steps: Floats) -> Floats:
        """Rows of `steps` in those coordinates, on the basis."""
        out = np.empty(steps.shape)
        out[..., self.order] = self._solve(steps.T, 0).T / self.lengths
        return out

    def _solve(self, right: Floats, transposed: int) -> Floats:
        return lapack.dtrtrs(self.triangle, right, trans=transposed)[0] if right.size else right

    def regress(self, columns: Columns, weighted: Floats) -> Floats:
        """The coefficients of Z that best fit a response, which is given times the weights."""
        gradient = self.basis.gradient(columns, weighted, columns.transposed_times(weighted[None])[0])
        return self.basis.expand(self.colour(self.whiten(gradient)))

    def inverse_root(self) -> Floats:
        """M (rank × width), with MᵀM the inverse of ZᵀWZ on the basis."""
        root = np.empty(self.triangle.shape)
        if root.size:
            root[:, self.order] = np.triu(lapack.dtrtri(self.triangle)[0]).T / self.lengths
        return self.basis.expand(root)

    @property
    def log_determinant(self) -> float:
        """That of ZᵀWZ on the basis's positions, since replacing a column by its residual changes no volume."""
        return 2 * float(np.log(self.triangle.diagonal() * self.lengths).sum())


def factorise(columns: Columns, weights: Floats, basis: Basis, *, may_mix: bool = True) -> Information | None:
    """The information on the span of `basis`, in a basis that suits `weights`. It is None if none is found."""
    return _factorise(columns, weights, basis, columns.gram(weights), rounds=_MOST_ROUNDS if may_mix else 1)[0]


def find_aliased(columns: Columns, weights: Floats, positions: Indices, sizes: Floats) -> tuple[Indices, Floats]:
    """Those of `positions` that the earlier ones span, and combinations of Z that are 0 (one for each that was tried).

    `sizes` are the columns' magnitudes before centring, which their own rounding errors are relative to.
    """
    gram, most = columns.gram(weights), int(np.count_nonzero(weights))
    kept, nulls = positions[:0], list[Floats]([np.empty((0, columns.width))])
    for start in range(0, len(positions), most + 1):  # far more columns than rows are taken a few at a time
        if len(kept) < most:
            tried = np.concatenate([kept, positions[start : start + most + 1]])
            nulls.append(_factorise(columns, weights, Basis.of(tried, columns.width), gram, sizes)[1])
            kept = tried[~_last_involved(nulls[-1][:, tried])]
    return np.setdiff1d(positions, kept), np.vstack(nulls)


def _factorise(
    columns: Columns,
    weights: Floats,
    basis: Basis,
    plain_gram: Floats,
    sizes: Floats | None = None,
    rounds: int = _MOST_ROUNDS,
) -> tuple[Information | None, Floats]:
    """Given `sizes`, combinations that are 0 up to rounding leave the basis, and are returned too."""
    nulls = basis.mixed[:0]
    for _ in range(rounds):
        gram = basis.gram(columns, weights, plain_gram)
        squares = gram.diagonal()
        if sizes is not None and len(basis.mixed):
            floors = np.maximum(_ALIASED * np.abs(basis.mixed).max(axis=1), 4 * EPSILON * np.abs(basis.mixed) @ sizes)
            real = np.append(np.ones(len(basis.plain), bool), squares[len(basis.plain) :] > floors**2)
            nulls = np.vstack([nulls, basis.mixed[~real[len(basis.plain) :]]])
            basis = Basis(basis.plain, basis.mixed[real[len(basis.plain) :]])
            gram, squares = gram[np.ix_(real, real)], squares[real]
        elif len(basis.mixed):
            noise = _RESOLVED * np.abs(basis.mixed) @ np.sqrt(np.abs(plain_gram.diagonal()))
            if (squares[len(basis.plain) :] <= noise**2).any():
                break
        if not len(gram):
            return Information(basis, gram, np.arange(0), squares, plain_gram), nulls
        if not 0 < squares.min() <= squares.max() < np.inf:
            break
        lengths = np.sqrt(squares)
        scaled = gram / lengths
        scaled /= lengths[:, None]
        triangle, order, rank, _ = lapack.dpstrf(scaled.T, tol=_WEAK, overwrite_a=True)
        order = order - 1
        if rank == len(gram):
            return Information(basis, triangle, order, lengths[order], plain_gram), nulls
        strong, weak = order[:rank], order[rank:]
        residuals = np.zeros((len(weak), len(gram)))
        residuals[np.arange(len(weak)), weak] = 1
        shares = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:], check_finite=False)
        residuals[:, strong] = -shares.T * lengths[weak, None] / lengths[strong]
        stays, count = np.isin(np.arange(len(gram)), strong), len(basis.plain)
        basis = Basis(basis.plain[stays[:count]], np.vstack([basis.mixed[stays[count:]], basis.expand(residuals)]))
    return None, nulls


def _last_involved(nulls: Floats) -> Flags:
    """The columns to remove so that no combination of the rows of `nulls` is left, choosing the latest."""
    nulls, removed = nulls / np.abs(nulls).max(axis=1, keepdims=True), np.zeros(nulls.shape[1], bool)
    for j in np.flatnonzero(np.abs(nulls).max(axis=0, initial=0) > 1e-6)[::-1]:
        if len(involved := np.flatnonzero(np.abs(nulls[:, j]) > 1e-6)):
            pivot = nulls[involved[np.abs(nulls[involved, j]).argmax()]].copy()
            involved = np.flatnonzero(np.abs(nulls[:, j]) > 1e-13)
            nulls[involved] -= np.outer(nulls[involved, j] / pivot[j], pivot)
            removed[j] = True
    return removed
