"""Factorises ZᵀWZ as accurately as a QR decomposition would, at the cost of a Gram matrix.

A Gram matrix squares the condition number, so it cannot resolve a column that the others nearly span. Each such weak
column is replaced by what the others leave of it, which is computed from the rows, until none is weak. Only products
with Z are needed, so a sparse Z stays sparse, and well-conditioned data pays nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from riata.arrays import EPSILON, Flags, Floats, Indices
from riata.design import Columns

_WEAK = 1e-5  # the share of a column's square that the others leave; its inverse multiplies the rounding errors
_ALIASED = 1e-11  # the same, for its length
_MOST_ROUNDS = 8


class Basis(NamedTuple):
    """Columns of Z at the `plain` positions, followed by `mixed` combinations (k × width)."""

    plain: Indices
    mixed: Floats

    @classmethod
    def of(cls, positions: Indices, width: int) -> Basis:
        return cls(positions, np.empty((0, width)))

    def expand(self, coordinates: Floats) -> Floats:
        """The coefficients of Z that each row of `coordinates` stands for. It may be the same array."""
        if len(self.plain) == self.mixed.shape[1]:
            return coordinates
        out = coordinates[..., len(self.plain) :] @ self.mixed
        out[..., self.plain] += coordinates[..., : len(self.plain)]
        return out

    def reduce(self, functionals: Floats) -> Floats:
        """Linear functions of Z's coefficients, as functions of the coordinates."""
        return np.concatenate([functionals[..., self.plain], functionals @ self.mixed.T], axis=-1)

    def gradient(self, columns: Columns, slopes: Floats, plain_gradient: Floats) -> Floats:
        """`reduce` for Zᵀ·slopes, without the cancellation."""
        if not len(self.mixed):
            return plain_gradient if len(self.plain) == len(plain_gradient) else plain_gradient[self.plain]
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


class Information(NamedTuple):
    basis: Basis
    root: Floats
    """Triangular, with rootᵀ·root the inverse of the basis's Gram matrix."""
    gram: Floats
    """ZᵀWZ itself."""

    def whiten(self, gradients: Floats) -> Floats:
        """Rows of `gradients` on the basis, in coordinates where the information is the identity."""
        return gradients @ self.root.T

    def colour(self, steps: Floats) -> Floats:
        """Rows of `steps` in those coordinates, on the basis."""
        return steps @ self.root

    def solve(self, gradient: Floats) -> Floats:
        """The inverse information times a gradient on the basis."""
        return self.root @ gradient @ self.root

    def regress(self, columns: Columns, weighted: Floats) -> Floats:
        """The coefficients of Z that best fit a response, which is given times the weights."""
        gradient = self.basis.gradient(columns, weighted, columns.transposed_times(weighted[None])[0])
        return self.basis.expand(self.solve(gradient))

    def inverse_root(self) -> Floats:
        """M (rank × width), with MᵀM the inverse of ZᵀWZ on the basis."""
        return self.basis.expand(self.root)

    @property
    def log_determinant(self) -> float:
        """That of ZᵀWZ on the basis's positions, since replacing a column by its residual changes no volume."""
        return -2 * float(np.log(self.root.diagonal()).sum())


def factorise(columns: Columns, weights: Floats, basis: Basis, *, may_mix: bool = True) -> Information | None:
    """The information on the span of `basis`, in a basis that suits `weights`. It is None if none is found."""
    return _factorise(columns, weights, basis, columns.gram(weights), may_mix=may_mix)[0]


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
    may_mix: bool = True,
) -> tuple[Information | None, Floats]:
    """Given `sizes`, combinations that are 0 up to rounding leave the basis, and are returned too."""
    nulls = basis.mixed[:0]
    for _ in range(_MOST_ROUNDS):
        gram = basis.gram(columns, weights, plain_gram)
        if sizes is not None and len(mixed := basis.mixed):
            floors = np.maximum(_ALIASED * np.abs(mixed).max(axis=1), 4 * EPSILON * np.abs(mixed) @ sizes)
            is_real = gram.diagonal()[len(basis.plain) :] > floors**2
            stays = np.append(np.ones(len(basis.plain), bool), is_real)
            basis, nulls = Basis(basis.plain, mixed[is_real]), np.vstack([nulls, mixed[~is_real]])
            gram = gram[np.ix_(stays, stays)]
        root, inflation = inverse_root(gram)
        if inflation <= 1 / _WEAK:
            return Information(basis, root, plain_gram), nulls
        if not (may_mix and 0 < gram.diagonal().min() <= gram.diagonal().max() < np.inf):
            break
        if (better := _replacing_weak(basis, gram)) is basis:
            return (Information(basis, root, plain_gram) if inflation < np.inf else None), nulls
        basis = better
    return None, nulls


def inverse_root(gram: Floats) -> tuple[Floats, float]:
    """The inverse of the lower Cholesky factor, and the largest variance inflation: infinite if there is none."""
    if not len(gram):
        return gram, 1.0
    factor, failed = lapack.dpotrf(gram.T, lower=True)
    if failed:
        return factor, np.inf
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root, float((np.vecdot(root.T, root.T) * gram.diagonal()).max())


def _replacing_weak(basis: Basis, gram: Floats) -> Basis:
    lengths = np.sqrt(gram.diagonal())
    scaled = gram / lengths
    scaled /= lengths[:, None]
    triangle, order, rank, _ = lapack.dpstrf(scaled.T, tol=_WEAK, overwrite_a=True)
    if rank == len(gram):
        return basis
    strong, weak = order[:rank] - 1, order[rank:] - 1
    residuals = np.zeros((len(weak), len(gram)))
    residuals[np.arange(len(weak)), weak] = 1
    shares = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:], check_finite=False)
    residuals[:, strong] = -shares.T * lengths[weak, None] / lengths[strong]
    stays, count = np.isin(np.arange(len(gram)), strong), len(basis.plain)
    return Basis(basis.plain[stays[:count]], np.vstack([basis.mixed[stays[count:]], basis.expand(residuals)]))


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
