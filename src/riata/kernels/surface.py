"""A quadratic that is read one coefficient at a time, from a Gram matrix or from the columns themselves.

Each coefficient has a source, which is a row of `hessian` or a sparse column, and a lane, which is the linear predictor
that it adds to. The state is linear in the move from the origin. With a Gram matrix it is the change in each lane's
gradient. With columns it is the change in each lane's linear predictor, then their mean under any `shares`.
"""

from typing import NamedTuple

from riata.arrays import Floats, Indices
from riata.kernels.jit import helper, inlined, kernel
from riata.kernels.sparse import Compressed

GRAM, DENSE, SPARSE = range(3)


class Surface(NamedTuple):
    kind: int
    matrix: Floats
    columns: Compressed
    sources: Indices
    lanes: Indices
    curvatures: Floats  # lane × row
    shares: Floats  # the same, or empty; a row's Hessian is then diag(curvatures) − curvatures·sharesᵀ


@inlined
def slope(surface: Surface, j: int, state: Floats) -> float:
    """The change in coefficient j's gradient."""
    source, lane, total = surface.sources[j], surface.lanes[j], 0.0
    own, mean = state[lane], state[-1]
    if surface.kind == GRAM:
        return float(own[source])
    curvatures = surface.curvatures[lane]
    if surface.kind == SPARSE:
        starts, rows, values = surface.columns
        is_coupled = len(surface.shares) > 0
        for t in range(starts[source], starts[source + 1]):
            total += values[t] * curvatures[rows[t]] * (own[rows[t]] - mean[rows[t]] if is_coupled else own[rows[t]])
        return total
    column = surface.matrix[source]
    if len(surface.shares):
        for i in range(len(column)):
            total += column[i] * curvatures[i] * (own[i] - mean[i])
    else:
        for i in range(len(column)):
            total += column[i] * curvatures[i] * own[i]
    return total


@helper
def move(surface: Surface, j: int, step: float, state: Floats) -> None:
    source, lane = surface.sources[j], surface.lanes[j]
    own, mean = state[lane], state[-1]
    if surface.kind == SPARSE:
        starts, rows, values = surface.columns
        for t in range(starts[source], starts[source + 1]):
            own[rows[t]] += step * values[t]
            if len(surface.shares):
                mean[rows[t]] += step * values[t] * surface.shares[lane, rows[t]]
        return
    column = surface.matrix[source]
    for i in range(len(own)):
        own[i] += step * column[i]
    if len(surface.shares):
        shares = surface.shares[lane]
        for i in range(len(own)):
            mean[i] += step * column[i] * shares[i]


@helper
def rise(surface: Surface, origin: Floats, gradient: Floats, x: Floats, state: Floats) -> float:
    """The quadratic at `x` less that at the `origin`, where it has this `gradient`."""
    total = 0.0
    for j in range(len(x)):
        bend = state[surface.lanes[j], surface.sources[j]] / 2 if surface.kind == GRAM else 0.0
        total += (x[j] - origin[j]) * (gradient[j] + bend)
    coupling = 1.0 if len(surface.shares) else 0.0
    for lane in range(len(surface.curvatures)):
        curvatures, own, mean = surface.curvatures[lane], state[lane], state[-1]
        for i in range(len(own)):
            total += curvatures[i] * own[i] * (own[i] - coupling * mean[i]) / 2
    return total


@kernel
def diagonal(surface: Surface, out: Floats) -> None:
    """The Hessian's, for columns."""
    (starts, rows, values), coupling = surface.columns, 1.0 if len(surface.shares) else 0.0
    for j in range(len(out)):
        source, curvatures, total = surface.sources[j], surface.curvatures[surface.lanes[j]], 0.0
        shares = surface.shares[surface.lanes[j]] if len(surface.shares) else curvatures
        if surface.kind == SPARSE:
            for t in range(starts[source], starts[source + 1]):
                total += values[t] ** 2 * curvatures[rows[t]] * (1 - coupling * shares[rows[t]])
        else:
            column = surface.matrix[source]
            for i in range(len(column)):
                total += column[i] ** 2 * curvatures[i] * (1 - coupling * shares[i])
        out[j] = total
