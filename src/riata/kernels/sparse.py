"""Passes over compressed sparse columns."""

from typing import NamedTuple

import numpy as np

from riata.arrays import Array, Floats
from riata.kernels.jit import kernel
from riata.kernels.simd import LANES, combine_rows


class Compressed(NamedTuple):
    """Column j has `values[t]` in row `rows[t]`, for t from `starts[j]` to `starts[j + 1]`."""

    starts: Array
    rows: Array  # unsigned, which spares a test for negative indices
    values: Floats


@kernel
def moments(X: Compressed, weights: Floats, weighted_rows: int, means: Floats, variances: Floats) -> None:
    """Weighted means and variances. A column that is constant on the weighted rows gets exactly 0."""
    for j in range(len(means)):
        rows, values = X.rows[X.starts[j] : X.starts[j + 1]], X.values[X.starts[j] : X.starts[j + 1]]
        covered = total = pivot = 0.0
        count = 0
        for t in range(len(rows)):
            weight = weights[rows[t]]
            covered += weight
            total += weight * values[t]
            if weight > 0:
                count += 1
                pivot = values[t]
        full = count == weighted_rows
        centre = pivot if full and abs(pivot - total) < 1e-8 * abs(total) else total
        drift = square = 0.0
        for t in range(len(rows)):
            deviation = values[t] - centre
            drift += weights[rows[t]] * deviation
            square += weights[rows[t]] * deviation * deviation
        if full:
            means[j], variances[j] = centre + drift, square - drift * drift
        else:
            means[j], variances[j] = centre, square + max(1 - covered, 0.0) * centre * centre


@kernel
def combine_columns(X: Compressed, coefs: Floats, out: Floats) -> None:
    """Adds X times each row of `coefs` to that row of `out`, passing over the zeros."""
    for k in range(len(coefs)):
        target = out[k]
        for j in range(coefs.shape[1]):
            coef = coefs[k, j]
            if coef != 0:
                rows, values = X.rows[X.starts[j] : X.starts[j + 1]], X.values[X.starts[j] :]
                for t in range(len(rows)):
                    target[rows[t]] += coef * values[t]


@kernel
def interleave(residuals: Floats, table: Floats) -> None:
    """Transposes `residuals` into `table`, whose further columns become 0."""
    for i in range(len(table)):
        for k in range(LANES):
            table[i, k] = residuals[k, i] if k < len(residuals) else 0.0


@kernel
def products(X: Compressed, first: int, last: int, table: Floats, factors: Floats, work: Floats, out: Floats) -> None:
    """out[k, j] = factors[j] · Σ X[i, j] · table[i, k], for columns `first` to `last`."""
    for j in range(first, last):
        start = X.starts[j]
        combine_rows(X.values[start:], X.rows[start:], X.starts[j + 1] - start, table, work)
        for k in range(len(out)):
            out[k, np.uint64(j)] = work[k] * factors[np.uint64(j)]


@kernel
def add_outer_products(rows: Compressed, weights: Floats, sums: Floats, out: Floats) -> None:
    """Adds weights[i] · x to `sums`, and times xᵀ to `out`'s upper triangle, for each sorted x among `rows`."""
    for i in range(len(weights)):
        places, values = rows.rows[rows.starts[i] : rows.starts[i + 1]], rows.values[rows.starts[i] :]
        for s in range(len(places)):
            target, weighted = out[places[s]], weights[i] * values[s]
            sums[places[s]] += weighted
            for t in range(np.uint64(s), np.uint64(len(places))):
                target[places[t]] += weighted * values[t]


@kernel
def quadratic_forms(rows: Compressed, matrix: Floats, forms: Floats, sizes: Floats) -> None:
    """(1, x)ᵀ·matrix·(1, x) for each x among `rows`, and the sum of its diagonal terms."""
    for i in range(len(forms)):
        places, values = rows.rows[rows.starts[i] : rows.starts[i + 1]], rows.values[rows.starts[i] :]
        form = size = matrix[0, 0]
        for s in range(len(places)):
            source = matrix[1 + places[s], 1:]
            total = 2 * matrix[0, 1 + places[s]]
            for t in range(len(places)):
                total += source[places[t]] * values[t]
            form += total * values[s]
            size += source[places[s]] * values[s] ** 2
        forms[i], sizes[i] = form, size
