"""A quadratic that is read one coefficient at a time, from a Gram matrix or from the columns themselves.

Each coefficient has a source, which is a row of the matrix or a column of X, and a lane, which is the linear predictor
that it adds to. The state is linear in the move from the origin. With a Gram matrix it is the change in each lane's
gradient. With columns it is the change in each lane's linear predictor, then their mean under any `shares`.
"""

from typing import NamedTuple

import numpy as np

from riata.arrays import Floats, Indices
from riata.kernels.jit import either, helper, kernel
from riata.kernels.sparse import Compressed


class Gram(NamedTuple):
    matrix: Floats
    sources: Indices
    lanes: Indices


class Weighted(NamedTuple):
    """Columns, in single precision. That blurs only the Hessian: the gradient at the origin decides the answer."""

    matrix: Floats  # empty if they are sparse
    columns: Compressed
    sources: Indices
    lanes: Indices
    curvatures: Floats  # lane × row
    shares: Floats  # the same, or empty; a row's Hessian is then diag(curvatures) − curvatures·sharesᵀ
    state_unit: float  # with these, the states and the curvatures stay in range
    curvature_unit: float


def _gram_slope(gram: Gram, j: int, state: Floats) -> float:
    return float(state[gram.lanes[j], gram.sources[j]])


def _gram_move(gram: Gram, j: int, step: float, state: Floats) -> None:
    own, row = state[gram.lanes[j]], gram.matrix[gram.sources[j]]
    for i in range(len(own)):
        own[i] += step * row[i]


def _gram_bend(gram: Gram, origin: Floats, x: Floats, state: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += (x[j] - origin[j]) * state[gram.lanes[j], gram.sources[j]]
    return total


def _slope(surface: Weighted, j: int, state: Floats) -> float:
    source, lane, total = surface.sources[j], surface.lanes[j], np.float32(0)
    own, mean, curvatures = state[lane], state[-1], surface.curvatures[lane]
    if len(surface.matrix) == 0:
        starts, all_rows, all_values = surface.columns
        rows, values = all_rows[starts[source] : starts[source + 1]], all_values[starts[source] :]
        coupling = np.float32(len(surface.shares) > 0)
        for t in range(len(rows)):
            total += values[t] * curvatures[rows[t]] * (own[rows[t]] - coupling * mean[rows[t]])
    elif len(surface.shares):
        column = surface.matrix[source]
        for i in range(len(column)):
            total += column[i] * curvatures[i] * (own[i] - mean[i])
    else:
        column = surface.matrix[source]
        for i in range(len(column)):
            total += column[i] * curvatures[i] * own[i]
    return float(total * (surface.state_unit * surface.curvature_unit))


def _move(surface: Weighted, j: int, step: float, state: Floats) -> None:
    source, lane, size = surface.sources[j], surface.lanes[j], np.float32(step / surface.state_unit)
    own, mean = state[lane], state[-1]
    if len(surface.matrix) == 0:
        starts, all_rows, all_values = surface.columns
        rows, values = all_rows[starts[source] : starts[source + 1]], all_values[starts[source] :]
        for t in range(len(rows)):
            own[rows[t]] += size * values[t]
            if len(surface.shares):
                mean[rows[t]] += size * values[t] * surface.shares[lane, rows[t]]
        return
    column = surface.matrix[source]
    for i in range(len(own)):
        own[i] += size * column[i]
    if len(surface.shares):
        shares = surface.shares[lane]
        for i in range(len(own)):
            mean[i] += size * column[i] * shares[i]


def _bend(surface: Weighted, origin: Floats, x: Floats, state: Floats) -> float:
    total, coupling = 0.0, 1.0 if len(surface.shares) else 0.0
    for lane in range(len(surface.curvatures)):
        curvatures, own, mean = surface.curvatures[lane], state[lane], state[-1]
        for i in range(len(own)):
            total += (own[i] - coupling * mean[i]) ** 2 * curvatures[i]
    return total * surface.curvature_unit * surface.state_unit**2


slope = either(_slope, Gram, _gram_slope, inline=True)
"""The change in coefficient j's gradient."""
move = either(_move, Gram, _gram_move, inline=True)
bend = either(_bend, Gram, _gram_bend)
"""The move from the origin, on both sides of the Hessian."""


@helper
def rise(surface: Gram | Weighted, origin: Floats, gradient: Floats, x: Floats, state: Floats) -> float:
    """The quadratic at `x` less that at the `origin`, where it has this `gradient`."""
    total: float = bend(surface, origin, x, state) / 2
    for j in range(len(x)):
        total += (x[j] - origin[j]) * gradient[j]
    return total


@kernel
def diagonal(surface: Weighted, out: Floats) -> None:
    """The Hessian's."""
    (starts, rows, values), one = surface.columns, np.float32(1)
    coupling = np.float32(len(surface.shares) > 0)
    for j in range(len(out)):
        source, curvatures, total = surface.sources[j], surface.curvatures[surface.lanes[j]], np.float32(0)
        shares = surface.shares[surface.lanes[j]] if len(surface.shares) else curvatures
        if len(surface.matrix) == 0:
            for t in range(starts[source], starts[source + 1]):
                total += values[t] * values[t] * curvatures[rows[t]] * (one - coupling * shares[rows[t]])
        else:
            column = surface.matrix[source]
            for i in range(len(column)):
                total += column[i] * column[i] * curvatures[i] * (one - coupling * shares[i])
        out[j] = total * surface.curvature_unit
