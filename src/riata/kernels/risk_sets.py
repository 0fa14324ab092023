"""Sums over the rows that are at risk at each event time, and over the times at which each row is.

A row is at risk at the times after `spells[i, 0]`, up to `spells[i, 1]`. Each stratum begins with a time of −∞. Rows
that enter late must be taken out of a sum again, so sums carry their rounding errors along.
"""

import numpy as np

from riata.arrays import Floats, Indices
from riata.kernels.jit import kernel, ordered_helper


@ordered_helper
def _add(total: float, error: float, value: float) -> tuple[float, float]:
    result = total + value
    part = result - total
    return result, error + ((total - (result - part)) + (value - part))


@kernel
def at_times(
    spells: Indices, events: Floats, times: Floats, is_late: bool, values: Floats, at_risk: Floats, tied: Floats
) -> None:
    """The sums of each row of `values`: over the risk sets, and over the events. Both outputs start as 0."""
    for k in range(len(values)):
        row, sums, errors = values[k], at_risk[k], tied[k]
        if is_late:
            for i in range(len(row)):
                for t, value in (spells[i, 0], -row[i]), (spells[i, 1], row[i]):
                    sums[t], errors[t] = _add(sums[t], errors[t], value)
        else:
            for i in range(len(row)):
                sums[spells[i, 1]] += row[i]
        total = error = 0.0
        for t in range(len(times) - 1, -1, -1):
            total, error = _add(total, error + errors[t], sums[t])
            if times[t] == -np.inf:
                total = error = 0.0
            sums[t], errors[t] = total + error, 0.0
        for i in range(len(row)):
            tied[k, spells[i, 1]] += events[i] * row[i]


@kernel
def over_spells(
    spells: Indices, events: Floats, times: Floats, values: Floats, spared: Floats, sums: Floats, out: Floats
) -> None:
    """Each row's sum of `values` over its spell, less what is `spared` at its own event. `sums` is time × 2 scratch."""
    for k in range(len(values)):
        total = error = 0.0
        for t in range(len(times)):
            total, error = (0.0, 0.0) if times[t] == -np.inf else _add(total, error, values[k, t])
            sums[t, 0], sums[t, 1] = total, error
        for i in range(len(events)):
            first, last = spells[i, 0], spells[i, 1]
            out[k, i] = _difference(sums, first, last) - events[i] * spared[k, last]


@ordered_helper
def _difference(sums: Floats, first: int, last: int) -> float:
    return float((sums[last, 0] - sums[first, 0]) + (sums[last, 1] - sums[first, 1]))


@kernel
def count_pairs(rows: Indices, changes: Floats, ranks: Indices, weights: Floats, tree: Floats, out: Floats) -> None:
    """Goes through `rows`, which join the risk set (a change of 1), leave it (−1), or have their event (0).

    Adds up the weights of the pairs in which the event's rank is higher, is at least equal, and of all.
    """
    total = 0.0
    for step in range(len(rows)):
        i = rows[step]
        if changes[step] != 0:
            total, node = total + changes[step] * weights[i], ranks[i] + 1
            while node < len(tree):
                tree[node] += changes[step] * weights[i]
                node += node & -node
            continue
        for equal in range(2):
            node = ranks[i] + equal
            while node > 0:
                out[equal] += weights[i] * tree[node]
                node -= node & -node
        out[2] += weights[i] * total
