"""How a fit answers a small change in y, with its active columns held: degrees of freedom and leverages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from riata.arrays import Flags, Floats, Indices
from riata.design import Columns
from riata.errors import InputError
from riata.lazy import lazy
from riata.solve import Batch, Problem, Subproblem
from riata.solve.information import inverse_root

LARGEST_SIDE = 6000
_FLOOR = 1e-13  # of the diagonal, which keeps dependent columns apart


class Run(NamedTuple):
    """Models whose variances zᵀ·(Hessian + ridge)⁻¹·z, for each row z of `columns`, are `shares` @ (`root` @ z)²."""

    models: Indices
    columns: Columns
    root: Floats
    shares: Floats


class Smoother:
    def __init__(self, problem: Problem, batch: Batch, held: Flags | None = None) -> None:
        """The batch's columns that are `held` do not answer at all."""
        self._problem, self._sample, self._batch = problem, problem.sample, batch
        self._sub, penalty, index, coefs = (
            Subproblem(problem, batch.columns),
            problem.penalty,
            batch.columns,
            batch.points[:, 1:],
        )
        is_inside = (penalty.lower[index] < coefs) & (coefs < penalty.upper[index])
        is_inside &= held is None or ~held
        self.free: Flags = is_inside & ((coefs != 0) | (penalty.lasso[index] == 0))
        """Model × column."""
        self._ridges = penalty.ridge[index]
        self._kernel, self._in_kernel = np.empty((0, 0)), np.zeros(len(index), bool)
        if min(self.free.sum(axis=1).max(), self._sample.design.n_rows) > LARGEST_SIDE:
            raise InputError(
                f"that needs a decomposition on the rows or on the {self.free.sum(axis=1).max():,} active columns, and "
                f"the limit is {LARGEST_SIDE:,}; use cross-validation on a few folds"
            )

    def is_wide(self, i: int) -> bool:
        """Whether model `i` is quicker in the n × n form."""
        count, n_rows = np.count_nonzero(self.free[i] & (self._ridges > 0)), self._sample.design.n_rows
        return bool(count > n_rows and self._batch.lambdas[i] > 0 and (self.is_even or count > LARGEST_SIDE))

    @lazy
    def is_even(self) -> bool:
        """Whether the ridge weights are alike enough that dividing by them drowns no column in rounding errors."""
        ridges = self._ridges[self._ridges > 0]
        return bool(ridges.max(initial=0) <= 1e8 * ridges.min(initial=np.inf))

    def curvatures(self, i: int) -> Floats:
        sample = self._sample
        if sample.family.is_least_squares:
            return sample.loss.weights
        return sample.loss.observed_curvatures(self._sub.columns.times(self._batch.points[i, None]))[0]

    def degrees(self, i: int) -> float:
        """Without the intercept."""
        if self.is_wide(i):
            return float((1 - self.spare_leverages(i)).sum()) - self._sample.fit_intercept
        slots, root = self._root(i)
        ridges = self._batch.lambdas[i] * np.append(0, self._ridges)[slots]
        return len(slots) - self._sample.fit_intercept - float(np.vecdot(root.T, root.T) @ ridges)

    def ridge_degrees(self) -> Floats:
        """Those of every model, if all are least squares with the same free columns: Σ d² / (d² + nλ)."""
        is_penalised, lambdas = self.free[0] & (self._ridges > 0), self._batch.lambdas
        is_plain = self.free[0] & ~is_penalised
        if is_penalised.sum() > self._sample.design.n_rows:
            roots = np.sqrt(self._sample.loss.weights)
            basis, square = (
                linalg.orth(self._plain_columns(is_plain).T * roots[:, None]),
                self._row_kernel(is_penalised) * roots * roots[:, None],
            )
            square -= basis @ (basis.T @ square)
            square -= (square @ basis) @ basis.T
        else:
            gram, plain, penalised = (
                self._sub.gram(),
                np.append(self._sample.fit_intercept, is_plain),
                np.append(False, is_penalised),
            )
            cross, scale = gram[np.ix_(plain, penalised)], self._ridges[is_penalised] ** -0.5
            square = (
                gram[np.ix_(penalised, penalised)]
                - cross.T @ np.linalg.pinv(gram[np.ix_(plain, plain)], hermitian=True) @ cross
            )
            square *= scale * scale[:, None]
        values = np.linalg.eigvalsh(square)
        values = values[values > 1e-14 * values.max(initial=0)]
        return np.count_nonzero(is_plain) + (values / (values + lambdas[:, None])).sum(axis=1)

    def runs(self, models: Indices) -> Iterator[Run]:
        """The lasso's nested sets share one factor, whose first rows are the factor of the first columns."""
        is_nested = self._sample.family.is_least_squares and not self._ridges.any()
        drops = (self.free[models[:-1]] & ~self.free[models[1:]]).any(axis=1) | (not is_nested)
        for run in np.split(models, 1 + np.flatnonzero(drops)) if len(models) else ():
            members = np.column_stack([np.full(len(run), self._sample.fit_intercept), self.free[run]])
            slots, root = self._root(run[-1], np.argsort(-members.sum(axis=0), kind="stable")[: members[-1].sum()])
            index = self._batch.columns[slots[slots > 0] - 1]
            root = root if self._sample.fit_intercept else np.pad(root, ((0, 0), (1, 0)))
            yield Run(run, self._sample.columns(index, once=True), root, members[:, slots].astype(float))

    @lazy
    def _gram(self) -> Floats | None:
        is_shared = self._sample.family.is_least_squares and self._sub.width <= min(
            LARGEST_SIDE, 4 * self._sample.design.n_rows
        )
        return self._sub.gram() if is_shared else None

    def _root(self, i: int, slots: Indices | None = None) -> tuple[Indices, Floats]:
        """The positions of the free coefficients, and the inverse of the Cholesky factor of their Hessian."""
        sample = self._sample
        slots = np.flatnonzero(np.append(sample.fit_intercept, self.free[i])) if slots is None else slots
        if self._gram is not None:
            hessian = self._gram.take(slots, 0).take(slots, 1)
        else:
            first, index = int(not sample.fit_intercept), self._batch.columns[slots[slots > 0] - 1]
            hessian = sample.columns(index, once=True).gram(self.curvatures(i))[first:, first:].copy()
        diagonal = hessian.diagonal() * (1 + _FLOOR) + self._batch.lambdas[i] * np.append(0, self._ridges)[slots]
        np.fill_diagonal(hessian, diagonal)
        root, inflation = inverse_root(hessian)
        if inflation == np.inf:  # rounding has outweighed the floor
            np.fill_diagonal(hessian, diagonal * (1 + 1e3 * _FLOOR) + _FLOOR * sample.curvature)
            root = inverse_root(hessian)[0]
        return slots, root

    def _row_kernel(self, members: Flags) -> Floats:
        """Z·R⁻¹·Zᵀ over the `members`, updated from that of the last ones."""
        if (changed := members != self._in_kernel).sum() >= members.sum():
            self._kernel, changed = np.zeros((self._sample.design.n_rows,) * 2), members
        if changed.any():
            weights = np.where(members, 1, -1)[changed] / self._ridges[changed]
            self._kernel += self._sample.row_gram(self._batch.columns[changed], weights)
        self._in_kernel = members
        return self._kernel

    def _plain_columns(self, is_plain: Flags) -> Floats:
        """The intercept and the free columns without a ridge part, as rows."""
        columns = self._sample.columns(self._batch.columns[is_plain], once=True)
        return columns.all_rows().transposed()[int(not self._sample.fit_intercept) :]

    def spare_leverages(self, i: int) -> Floats:
        """One less each row's leverage, in the n × n form."""
        is_penalised, roots = self.free[i] & (self._ridges > 0), np.sqrt(self.curvatures(i))
        square = self._row_kernel(is_penalised) * (roots / self._batch.lambdas[i]) * roots[:, None]
        square.flat[:: len(square) + 1] += 1 + _FLOOR * square.diagonal()
        root = lapack.dtrtri(lapack.dpotrf(square.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
        basis = linalg.orth(root @ (self._plain_columns(self.free[i] & ~is_penalised) * roots).T)
        taken = root.T @ basis
        return np.vecdot(root.T, root.T) - np.vecdot(taken, taken)
