"""Ridge regression's exact leave-one-out residuals at many λ, from one decomposition on the smaller side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from riata.arrays import Floats
from riata.solve import Sample

_FLOOR = 1e-12  # of a standardised column's square, which keeps dependent columns apart


class LeftOut(NamedTuple):
    residuals: Floats  # λ × row
    points: Floats  # λ × (the intercept and the standardised columns), fitted on all rows


def ridge_left_out(sample: Sample, ridges: Floats, lambdas: Floats) -> LeftOut:
    """The penalty is λ/2 · Σ ridges·β² on the standardised coefficients, and stays so when a row is left out."""
    is_tall = sample.design.n_columns < sample.design.n_rows
    return (_by_columns if is_tall else _by_rows)(sample, ridges, lambdas)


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


def _by_rows(sample: Sample, ridges: Floats, lambdas: Floats) -> LeftOut:
    loss, index = sample.loss, np.arange(sample.design.n_columns)
    used, duals = loss.weights.nonzero()[0], np.zeros((len(lambdas), len(loss.y)))
    roots = np.sqrt(loss.weights[used])
    kernel = sample.row_gram(index, 1 / ridges)[np.ix_(used, used)] * roots * roots[:, None]
    if sample.fit_intercept:  # centring made this direction null; it is given the largest value, and then left out
        kernel += np.outer(roots, roots) * 2 * (kernel.trace() or 1)
    values, vectors = np.linalg.eigh(kernel)
    count = len(used) - sample.fit_intercept
    inverses, vectors = 1 / (np.maximum(values[:count], 0) + lambdas[:, None]), vectors[:, :count]
    duals[:, used] = (inverses * (roots * loss.y[used] @ vectors)) @ vectors.T * roots
    residuals = np.zeros_like(duals)
    residuals[:, used] = duals[:, used] / (inverses @ (vectors**2).T * loss.weights[used])
    points = sample.columns(index, once=True).transposed_times(duals) * np.append(0, 1 / ridges)
    return LeftOut(residuals, points)
