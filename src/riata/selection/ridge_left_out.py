"""Ridge regression's exact leave-one-out residuals at many λ, from one decomposition on the smaller side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from riata.arrays import Floats
from riata.solve import Sample
from riata.solve.information import inverse_root

_FEWEST_FOR_EIGENVECTORS = 8
_FLOOR = 1e-12  # of a standardised column's square, which keeps dependent columns apart


class LeftOut(NamedTuple):
    residuals: Floats  # λ × row
    points: Floats  # λ × (the intercept and the standardised columns), fitted on all rows


def ridge_left_out(sample: Sample, ridges: Floats, lambdas: Floats, *, fits: bool = True) -> LeftOut:
    """The penalty is λ/2 · Σ ridges·β² on the standardised coefficients, and stays so when a row is left out.

    Unless it `fits`, the points may be left empty.
    """
    if sample.design.n_columns < sample.design.n_rows:
        return _by_columns(sample, ridges, lambdas)
    return _by_rows(sample, ridges, lambdas, fits)


def _by_columns(sample: Sample, ridges: Floats, lambdas: Floats) -> LeftOut:
    """Diagonalises the Gram matrix and the penalty together, which is accurate whatever the columns' units."""
    loss, first = sample.loss, int(not sample.fit_intercept)
    columns = sample.columns(np.arange(sample.design.n_columns), once=True)
    gram = sample.normal_equations if sample.moments else columns.bordered_gram(loss.weights, loss.y)
    penalty, least = np.diag(np.append(0, ridges))[first:, first:], lambdas.min()
    shares, vectors = linalg.eigh(
        penalty, gram[first:-1, first:-1] + np.maximum(least * penalty, _FLOOR * np.sign(penalty))
    )
    root = np.hstack([np.zeros((len(vectors), first)), vectors.T])
    inverses = 1 / (1 + np.outer(lambdas - least, np.maximum(shares, 0)))
    loadings, residuals = inverses * (root @ gram[-1, :-1]), np.empty((len(lambdas), columns.n_rows))

    def fill(rows: slice) -> None:
        rotated = columns.read(rows).times(root)
        errors = loss.y[rows] - loadings @ rotated
        rotated *= rotated
        residuals[:, rows] = errors / (1 - inverses @ rotated * loss.weights[rows])

    sample.workers.map(fill, columns.parts_for(len(root)))
    return LeftOut(residuals, loadings @ root)


def _by_rows(sample: Sample, ridges: Floats, lambdas: Floats, fits: bool) -> LeftOut:
    loss, index = sample.loss, np.arange(sample.design.n_columns)
    used, duals = loss.weights.nonzero()[0], np.zeros((len(lambdas), len(loss.y)))
    roots = np.sqrt(loss.weights[used])
    kernel = sample.row_gram(index, 1 / ridges)[np.ix_(used, used)] * roots * roots[:, None]
    lift = 2 * (kernel.trace() or 1)
    if sample.fit_intercept:  # centring made this direction null, so it is lifted, and then taken out of the inverse
        kernel += np.outer(roots, roots) * lift
    residuals, direction = np.zeros_like(duals), roots * sample.fit_intercept
    products, diagonals = _inverses(kernel, lambdas, roots * loss.y[used], sample)
    duals[:, used] = products * roots
    residuals[:, used] = products / (roots * (diagonals - np.outer(1 / (lift + lambdas), direction**2)))
    if not fits:
        return LeftOut(residuals, duals[:, :0])
    points = sample.columns(index, once=True).transposed_times(duals) * np.append(0, 1 / ridges)
    return LeftOut(residuals, points)


def _inverses(kernel: Floats, lambdas: Floats, y: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """For each λ, the inverse of the kernel plus λ times y, and its diagonal."""

    def by_factor(lam: float) -> tuple[Floats, Floats]:
        root = inverse_root(kernel + lam * np.eye(len(kernel)))[0]
        return root @ y @ root, np.vecdot(root.T, root.T)

    if len(lambdas) < _FEWEST_FOR_EIGENVECTORS and lambdas.min() > _FLOOR * kernel.trace():
        products, diagonals = zip(*sample.workers.map(by_factor, lambdas.tolist()), strict=True)
        return np.array(products), np.array(diagonals)
    values, vectors = np.linalg.eigh(kernel)
    inverses = 1 / (np.maximum(values, 0) + lambdas[:, None])
    return inverses * (y @ vectors) @ vectors.T, inverses @ (vectors**2).T
