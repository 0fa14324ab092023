"""Passes over compressed sparse columns."""

from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Array, Floats
from riata.kernels.jit import kernel, ordered_helper
from riata.kernels.lanes import any_positive, like, load, most, store
from riata.kernels.simd import LANES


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
def combine_columns(X: Compressed, coefs: Floats, table: Floats) -> None:
    """Adds X times `coefs` to `table`, passing over the zeros. Both have a column for each lane."""
    for j in range(len(coefs)):
        coef = load(coefs, j)
        if any_positive(most(coef, coef * -1)):
            for t in range(np.uint64(X.starts[j]), np.uint64(X.starts[j + 1])):
                store(table, X.rows[t], load(table, X.rows[t]) + coef * X.values[t])


@kernel
def interleave(vectors: Floats, scale: float, table: Floats) -> None:
    """Transposes `vectors` times `scale` into `table`, whose further lanes repeat the last."""
    for i in range(len(table)):
        for k in range(LANES):
            table[i, k] = scale * vectors[min(k, len(vectors) - 1), i]


@kernel
def separate(table: Floats, vectors: Floats) -> None:
    """Undoes `interleave`."""
    for start in range(0, len(table), 256):
        rows = table[start : start + 256]
        for k in range(len(vectors)):
            target = vectors[k, start:]
            for i in range(len(rows)):
                target[i] = rows[i, k]


@ordered_helper
def dot(rows: Array, values: Floats, first: Any, last: Any, factor: Any, table: Array, zero: Any) -> Any:
    """Σ factor · values[t] · table[rows[t]] for each lane, from `first` to `last`, in the precision of `zero`."""
    one, even, odd = np.uint64(1), zero, zero  # two sums, so that one addition need not wait for the last
    for t in range(first, last - (last - first & one), one + one):
        even = even + like(zero, factor * values[t]) * load(table, rows[t])
        odd = odd + like(zero, factor * values[t + one]) * load(table, rows[t + one])
    if last - first & one:
        even = even + like(zero, factor * values[last - one]) * load(table, rows[last - one])
    return even + odd


@kernel
def products(X: Compressed, first: int, last: int, table: Array, factors: Floats, work: Floats, out: Floats) -> None:
    """out[k, j] = factors[j] · Σ X[i, j] · table[i, k] for columns `first` to `last`. `work` has two rows of zeros."""
    zero = load(work, 0)
    for j in range(np.uint64(first), np.uint64(last)):
        start, end = np.uint64(X.starts[j]), np.uint64(X.starts[j + np.uint64(1)])
        store(work, 1, dot(X.rows, X.values, start, end, factors[j], table, zero))
        for k in range(len(out)):
            out[k, j] = work[1, k]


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
