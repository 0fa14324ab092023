"""The lasso of one column on the others, for a run of such targets. Every vector has a length of 1.

A call checks each target's solution against a rough scan of its residual. If that shows a violation, it solves again
on the active columns and the most promising others.
"""

import math
from typing import NamedTuple

import numpy as np

from riata.arrays import EPSILON, Array, Floats, Indices
from riata.kernels import blas
from riata.kernels.active_set import OUTLOOK, Quadratic, minimise
from riata.kernels.blas import LOWER, TRANSPOSED
from riata.kernels.jit import helper, kernel
from riata.kernels.penalty import LASSO

GRID_RATIO = 0.95
TWIN_CORRELATION = 0.95
SPANNED = 1e-5  # the length of a residual that counts as 0
OWN, TWIN, SIZE, IS_DONE, ENTRIES = range(5)


class Nodes(NamedTuple):
    """Each field has a row for each target."""

    targets: Floats
    residuals: Floats
    members: Indices  # the active columns, after any twin
    coefs: Floats
    lambdas: Floats  # 0 before the first fit
    ledger: Indices  # its own place in the pool and its twin's, or −1; the number of members; whether it is solved


@helper
def _count_above(sizes: Array, level: np.float32) -> int:
    count = np.int32(0)
    for j in range(len(sizes)):
        count = np.int32(count + np.int32(sizes[j] > level))
    return int(count)


@helper
def _admit(sizes: Array, members: Indices, size: int, most: int, low: float, high: float) -> int:
    """Adds up to `most` of the columns with the largest `sizes` above `low`. None is above `high`."""
    if _count_above(sizes, np.float32(low)) > most:
        for _ in range(30):
            middle = (low + high) / 2
            count = _count_above(sizes, np.float32(middle))
            low, high = (middle, high) if count > most or count >= most // 2 else (low, middle)
            if most // 2 <= count <= most:
                break
    level, end = np.float32(low), size + most
    for j in range(len(sizes)):
        if sizes[j] > level and size < end:
            members[size] = j
            size += 1
    return size


@kernel
def improve(
    pool: Floats,
    nodes: Nodes,
    which: Indices,
    scans: Array,
    level: float,
    most: int,
    quadratic: Quadratic,
    work: Floats,
) -> None:
    """One round for the targets `which`. It overwrites their `scans`, the products of the residuals with the pool.

    λ is the first of `level`·GRID_RATIOᵏ that is at most `level` times the residual's length. Up to `most` columns
    join at once. `work` has a row for each column of the largest working set.
    """
    n, hessian, room = pool.shape[1], quadratic.hessian, len(quadratic.hessian)
    for row in range(len(which)):
        node, sizes = which[row], scans[row]
        entry, members, coefs, residual = (
            nodes.ledger[node],
            nodes.members[node],
            nodes.coefs[node],
            nodes.residuals[node],
        )
        size, lam, length = entry[SIZE], nodes.lambdas[node], math.sqrt(blas.dot((n, residual, 1, residual, 1)))
        for j in range(len(sizes)):
            sizes[j] = abs(sizes[j])
        for i in range(size):
            sizes[members[i]] = 0
        if entry[OWN] >= 0:
            sizes[entry[OWN]] = 0
        # Whatever the scan's roundings could have put on the wrong side is computed again.
        doubtful = np.float32((lam or level) - (n + 8) * 2.0**-23 * length)
        worst, entrant = (lam or level) * (1 + 1e-9), -1
        if _count_above(sizes, doubtful):
            for j in range(len(sizes)):
                if sizes[j] > doubtful:
                    exact = abs(blas.dot((n, pool[j], 1, residual, 1)))
                    if exact > worst:
                        worst, entrant = exact, j
                        doubtful = max(doubtful, np.float32(exact - (n + 8) * 2.0**-23 * length))
        if entrant < 0 or length < SPANNED or quadratic.stop[0]:
            entry[IS_DONE] = 1
            continue
        if lam == 0:
            lam, entry[TWIN] = level, entrant if worst >= TWIN_CORRELATION else -1
        members[size], sizes[entrant] = entrant, 0
        count = _admit(sizes, members, size + 1, min(most, room - size - 1), 0.6 * lam, worst * 1.01)
        gradient, x = quadratic.vectors[OUTLOOK, :count], coefs[:count]
        slopes = work[room, :count]
        for i in range(count):
            blas.copy((n, pool[members[i]], 1, work[i], 1))
            slopes[i] = gradient[i] = -blas.dot((n, work[i], 1, residual, 1))
            x[i] = x[i] if i < size else 0.0
            quadratic.terms[i, LASSO] = 0.0 if members[i] == entry[TWIN] else 1.0
        blas.syrk((LOWER, TRANSPOSED, count, n, 1.0, work, work.shape[1], 0.0, hessian, room))
        for i in range(count):
            for j in range(i):
                hessian[i, j] = hessian[j, i]
        quadratic.order[-1] = 0
        while True:
            minimise(quadratic, lam, 1.0, x, slopes, 1e-11 * lam + 64 * EPSILON, True)
            blas.copy((n, nodes.targets[node], 1, residual, 1))
            for i in range(count):
                if x[i] != 0:
                    blas.axpy((n, -x[i], work[i], 1, residual, 1))
            length = math.sqrt(blas.dot((n, residual, 1, residual, 1)))
            if lam <= level * length * (1 + 1e-9) or length < SPANNED or quadratic.stop[0]:
                break
            shrink = GRID_RATIO ** math.ceil(math.log(level * length / lam) / math.log(GRID_RATIO))
            lam *= shrink
            for i in range(count):
                gradient[i] = shrink * slopes[i]
        size = 0
        for i in range(count):
            if x[i] != 0 or members[i] == entry[TWIN]:
                members[size], coefs[size] = members[i], x[i]
                size += 1
        entry[SIZE], nodes.lambdas[node] = size, lam
