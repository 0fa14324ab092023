"""Ridge least squares with more columns than rows, in its n × n form."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from riata.arrays import EPSILON, Floats, Indices
from riata.lazy import lazy
from riata.solve.information import inverse_root
from riata.solve.sample import Sample

FEWEST_LAMBDAS = 8  # for fewer, factorising at each is quicker than one eigendecomposition


class RowKernel:
    """With K = √w·Z·R⁻¹·Zᵀ·√w on the used rows, the duals are (K + λ)⁻¹·√w·y, and the coefficients R⁻¹·Zᵀ·√w·duals."""

    def __init__(self, sample: Sample, index: Indices, ridges: Floats) -> None:
        self._sample, self._used = sample, sample.loss.weights.nonzero()[0]
        self._roots, matrix = np.sqrt(sample.loss.weights[self._used]), sample.row_gram(index, 1 / ridges)
        self._matrix = matrix if len(self._used) == len(matrix) else matrix[np.ix_(self._used, self._used)]
        self._matrix *= self._roots
        self._matrix *= self._roots[:, None]
        self._y, self._lift = self._roots * sample.loss.y[self._used], 2 * (self._matrix.trace() or 1)
        if sample.fit_intercept:  # centring made this direction null, so it is lifted, and taken out of the inverse
            self._matrix += np.outer(self._roots * self._lift, self._roots)

    @lazy
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self._matrix)
        return np.maximum(values, 0), vectors

    @property
    def eigenvalues(self) -> Floats:
        """In increasing order."""
        return self._spectrum[0][: len(self._y) - self._sample.fit_intercept]

    def _prefers_factors(self, lambdas: Floats) -> bool:
        return len(lambdas) < FEWEST_LAMBDAS and "_spectrum" not in vars(self) and lambdas.min() > 1e-12 * self._lift

    def _shifted(self, lam: float) -> Floats:
        matrix = self._matrix.copy()
        matrix.flat[:: len(matrix) + 1] += lam
        return matrix

    def duals(self, lambdas: Floats) -> Floats:
        if self._prefers_factors(lambdas):
            return np.array([lapack.dposv(self._shifted(lam).T, self._y, overwrite_a=True)[1] for lam in lambdas])
        values, vectors = self._spectrum
        return (self._y @ vectors / (values + lambdas[:, None])) @ vectors.T

    def loads(self, duals: Floats) -> Floats:
        """Each row's part in the coefficients."""
        return self._on_all_rows(duals * self._roots)

    def errors(self, lambdas: Floats, duals: Floats) -> Floats:
        """A bound on the gradient of any standardised column, with the rounding of K."""
        residuals = duals @ self._matrix + lambdas[:, None] * duals - self._y
        return np.linalg.norm(residuals, axis=1) + 4 * EPSILON * self._lift * np.linalg.norm(duals, axis=1)

    def left_out(self, lambdas: Floats) -> tuple[Floats, Floats]:
        """The duals, and each row's residual in the fit without it."""
        if self._prefers_factors(lambdas):
            roots = self._sample.workers.map(lambda lam: inverse_root(self._shifted(lam))[0], lambdas.tolist())
            duals = np.array([root @ self._y @ root for root in roots])
            diagonals = np.array([np.vecdot(root.T, root.T) for root in roots])
        else:
            values, vectors = self._spectrum
            duals, diagonals = self.duals(lambdas), 1 / (values + lambdas[:, None]) @ (vectors**2).T
        diagonals -= np.outer(self._sample.fit_intercept / (self._lift + lambdas), self._roots**2)
        return duals, self._on_all_rows(duals / (self._roots * diagonals))

    def _on_all_rows(self, values: Floats) -> Floats:
        out = np.zeros((len(values), self._sample.design.n_rows))
        out[:, self._used] = values
        return out
