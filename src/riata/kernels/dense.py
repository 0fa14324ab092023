"""Passes over a dense matrix. `by_rows` variants take X in row-major order, `by_columns` ones its transpose."""

from typing import Any

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.kernels import blas
from riata.kernels.blas import LOWER, TRANSPOSED
from riata.kernels.columns import column_of
from riata.kernels.jit import inlined, kernel, ordered_helper
from riata.kernels.simd import FOUR, THREE, TILE_COLUMNS, TILE_RESIDUALS, VECTOR_BYTES, dot_tile, tile_products

_BAND = 48  # columns that stay in the nearer caches while the others pass
_NARROW = 400  # columns, up to which BLAS loses more by packing them and waiting for memory than it gains


@ordered_helper
def _product(left: float, right: float) -> float:
    """One that is not regrouped, which might overflow."""
    return left * right


@kernel
def gather(
    X: Array, rows: Indices, columns: Indices, centre: Floats, factor: Floats, slots: Indices, run: int, out: Floats
) -> None:
    """out[t, slots[j], i] = (X[rows[t·depth + i], columns[j]] − centre[j]) · factor[j], `run` rows at a time.

    `run` divides the depth of `out`, unless that has one tile.
    """
    depth = out.shape[2]
    for start in range(0, len(rows), run):
        chosen, tile, place = rows[start : start + run], out[start // depth], start % depth
        is_unbroken = True
        for i in range(len(chosen)):
            is_unbroken &= chosen[i] == chosen[0] + i
        for j in range(len(columns)):
            source, target = X[:, columns[j]], tile[slots[j], place:]
            shift, scale = centre[j], factor[j]
            if is_unbroken:
                source = source[chosen[0] :]
                for i in range(len(chosen)):
                    target[i] = (source[i] - shift) * scale
            else:
                for i in range(len(chosen)):
                    target[i] = (source[np.uint64(chosen[i])] - shift) * scale


@inlined
def _add_products(
    work: Floats, width: int, count: int, out: Floats, vectors: Array, first: int, ahead: int, size: int
) -> None:
    """Adds the products of `work`'s columns to the upper triangle of `out`.

    Meanwhile it fetches `size` bytes from `ahead` of each of `vectors` from the `first`, which are read next.
    """
    depth, whole, calls = len(work) // (width + THREE), -(-count // 8) * 8, 0
    for j in range(width):
        work[j * depth + count : j * depth + whole] = 0
    number = width if ahead else count  # columns, or else rows
    spacing = max(width * width // (2 * FOUR * THREE * number), 1)
    for band in range(0, width, _BAND):
        for k in range(band, width, FOUR):
            for j in range(band, min(k + FOUR, width, band + _BAND), THREE):
                turn, part = divmod(calls, spacing)
                soon = column_of(vectors, min(first + min(turn, number - 1), len(vectors) - 1), 0)
                counts = (
                    whole,
                    depth,
                    out.shape[1],
                    ahead + part * size // spacing,
                    size * VECTOR_BYTES // (8 * whole * spacing) + 1,
                )
                dot_tile(work[j * depth :], work[k * depth :], out[j, k:], soon, counts)
                calls += 1


@kernel
def gram_by_columns(
    columns: Array, rows: Indices, centre: Floats, roots: Floats, y: Floats, work: Floats, out: Floats
) -> None:
    """For A = diag(roots) · (X[rows] − centre), adds `roots`·A, `y`·A and the upper triangle of AᵀA to `out`'s rows.

    See `column_of` for `columns`. `rows` increase strictly.
    They are centred into `work`, which stays in cache, a few hundred at a time. `work` has `THREE` more columns of
    zeros, whose length is a multiple of 8, and `out` has as many more rows and columns.
    """
    width = len(centre)
    depth = len(work) // (width + THREE)
    for start in range(0, len(rows), depth):
        chosen, scales, responses = rows[start : start + depth], roots[start:], y[start:]
        count = len(chosen)
        for j in range(width):
            source, target, shift = column_of(columns, j, chosen[count - 1] + 1), work[j * depth :], centre[j]
            if chosen[count - 1] - chosen[0] == count - 1:
                source = source[chosen[0] :]
                for i in range(count):
                    target[i] = (source[i] - shift) * scales[i]
            else:
                for i in range(count):
                    target[i] = (source[np.uint64(chosen[i])] - shift) * scales[i]
            total = product = 0.0
            for i in range(count):
                total += target[i] * scales[i]
                product += target[i] * responses[i]
            out[0, j] += total
            out[1, j] += product
        if width <= _NARROW:
            step = column_of(columns, 0, 0).strides[0]
            _add_products(work, width, count, out[2:], columns, 0, step * (chosen[count - 1] + 1), step * count)
        else:
            blas.syrk((LOWER, TRANSPOSED, width, count, 1.0, work, depth, 1.0, out[2], out.shape[1]))


@kernel
def gram_by_rows(X: Array, rows: Indices, centre: Floats, roots: Floats, y: Floats, work: Floats, out: Floats) -> None:
    """As `gram_by_columns`. It turns four rows at a time into columns."""
    width, totals, products = len(centre), out[0], out[1]
    depth = len(work) // (width + THREE)
    for start in range(0, len(rows), depth):
        count, scales, responses = min(depth, len(rows) - start), roots[start:], y[start:]
        for i in range(0, count, 4):
            second, third, fourth = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
            a, b, c, d = X[rows[start + i]], X[rows[start + second]], X[rows[start + third]], X[rows[start + fourth]]
            p, q, r, s = scales[i], scales[second], scales[third], scales[fourth]
            for j in range(width):
                target, shift = work[np.uint64(j * depth + i) :], centre[j]
                target[0], target[1] = (a[j] - shift) * p, (b[j] - shift) * q
                target[2], target[3] = (c[j] - shift) * r, (d[j] - shift) * s
        for j in range(width):
            target, total, product = work[j * depth :], 0.0, 0.0
            for i in range(count):
                total += target[i] * scales[i]
                product += target[i] * responses[i]
            totals[j] += total
            products[j] += product
        if width <= _NARROW:
            _add_products(work, width, count, out[2:], X, rows[start + count - 1] + 1, 0, X.strides[1] * width)
        else:
            blas.syrk((LOWER, TRANSPOSED, width, count, 1.0, work, depth, 1.0, out[2], out.shape[1]))


@kernel
def mirror(matrix: Floats, factor: Floats) -> None:
    """Scales the rows and columns of an upper triangle, and copies it into the lower."""
    for start in range(0, len(matrix), 8):
        for j in range(start, len(matrix)):
            for i in range(start, min(start + 8, j + 1)):
                matrix[i, j] = matrix[j, i] = matrix[i, j] * factor[i] * factor[j]


@kernel
def sums_by_columns(columns: Array, start: int, weights: Floats, pivot: Floats, sums: Floats, squares: Floats) -> None:
    """The weighted sums and sums of squares about `pivot`, for the columns from `start`.

    Memory delivers more if it is read in two places at once.
    """
    for j in range((len(pivot) + 1) // 2):
        k = j + len(pivot) // 2
        column, other = columns[start + j], columns[start + k]
        total = square = other_total = other_square = 0.0
        for i in range(len(weights)):
            first, second = column[i] - pivot[j], other[i] - pivot[k]
            total, square = total + weights[i] * first, square + weights[i] * first * first
            other_total, other_square = other_total + weights[i] * second, other_square + weights[i] * second * second
        sums[j], squares[j], sums[k], squares[k] = total, square, other_total, other_square


@kernel
def sums_by_rows(rows: Array, start: int, weights: Floats, pivot: Floats, sums: Floats, squares: Floats) -> None:
    """As `sums_by_columns`, adding to outputs that start at zero."""
    half = (len(weights) + 1) // 2
    for i in range(half):
        k = min(i + half, len(weights) - 1)
        row, other, weight, others = rows[i, start:], rows[k, start:], weights[i], weights[k] * (k == i + half)
        for j in range(len(pivot)):
            first, second = row[j] - pivot[j], other[j] - pivot[j]
            sums[j] += weight * first + others * second
            squares[j] += weight * first * first + others * second * second


@kernel
def pack_by_columns(
    columns: Array, start: int, centre: Floats, factor: Floats, work: Array, pairs: Array, tiles: Array
) -> None:
    """Rounds the scaled columns from `start` into `tiles`, which holds a pair of rows in each int32.

    `work` and `pairs` are one scratch array, as int16 and as int32.
    """
    for j in range(len(centre)):
        column, shift, scale = columns[start + j], centre[j], factor[j]
        for i in range(len(column)):
            work[i] = np.rint((column[i] - shift) * scale)
        target = tiles[j // TILE_COLUMNS, :, j % TILE_COLUMNS]
        for i in range(len(pairs)):
            target[i] = pairs[i]


@kernel
def pack_by_rows(
    rows: Array, start: int, centre: Floats, factor: Floats, work: Array, pairs: Array, tiles: Array
) -> None:
    """As `pack_by_columns`."""
    for i in range(tiles.shape[1]):
        even, odd = rows[2 * i, start:], rows[min(2 * i + 1, len(rows) - 1), start:]
        for j in range(len(centre)):
            work[2 * j] = np.rint((even[j] - centre[j]) * factor[j])
            work[2 * j + 1] = np.rint((odd[j] - centre[j]) * factor[j])
        for tile in range(len(tiles)):
            source, target = pairs[tile * TILE_COLUMNS :], tiles[tile, i]
            for j in range(TILE_COLUMNS):
                target[j] = source[j]


@kernel
def pack_residuals(residuals: Floats, length: float, packed: Array, shares: Array) -> tuple[float, float]:
    """Scales each residual to this `length`, and rounds it into `packed` (group × pair of rows × residual × 2).

    Returns the greatest of their lengths, of which `shares` gets each one's share; and the largest of their sums.
    """
    peak = longest = drift = 0.0
    for k in range(len(residuals)):
        for i in range(residuals.shape[1]):
            peak += abs(residuals[k, i])
    per_peak = 1 / peak if peak > 1e-300 else 1.0
    for k in range(len(residuals)):
        residual, target = residuals[k], packed[k // TILE_RESIDUALS, :, k % TILE_RESIDUALS]
        total = square = 0.0
        for i in range(len(residual)):
            total, square = total + residual[i], square + _product(residual[i], per_peak) ** 2
        size = shares[k] = max(np.sqrt(square), 1e-30)
        longest, drift = max(longest, shares[k]), max(drift, abs(total))
        for i in range(len(residual)):
            target[i >> 1, i & 1] = np.rint(_product(residual[i], per_peak) * (length / size))
    for k in range(len(residuals)):
        shares[k] /= longest
    return longest / per_peak, drift


@kernel
def packed_products(tiles: Array, first: Any, last: int, residuals: Array, units: Array, out: Array) -> None:
    """The products of tiles `first` to `last` with groups of packed residuals, each times its residual's unit."""
    groups, pairs, row_bytes = len(residuals), tiles.shape[1], 4 * TILE_COLUMNS
    for tile in range(first, last):
        for group in range(groups):
            # Each group fetches its share of the next tile, so that memory and arithmetic are both kept busy.
            ahead = (groups + group) * pairs * row_bytes // groups
            row, counts = group * TILE_RESIDUALS, (pairs, out.shape[1], ahead, row_bytes // groups)
            tile_products(tiles[tile], residuals[group], units[row:], out[row, tile * TILE_COLUMNS :], counts)
