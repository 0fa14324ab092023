"""Ridge regression's exact leave-one-out residuals at many λ, from one decomposition on the smaller side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from riata.arrays import Floats
from riata.solve import Sample
from riata.solve.row_kernel import RowKernel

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
    kernel = RowKernel(sample, index := np.arange(sample.design.n_columns), ridges)
    duals, residuals = kernel.left_out(lambdas)
    points = sample.columns(index, once=True).transposed_times(kernel.loads(duals))
    points *= np.append(0, 1 / ridges)
    return LeftOut(residuals, points)
