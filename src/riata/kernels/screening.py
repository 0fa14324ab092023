"""Passes over the scanned gradients of all columns, for the elastic net.

A resting column enters when its gradient times `rates[0]`, or times `rates[1]`, exceeds λ. The rates have opposite
signs, and are 0 for a direction that a bound shuts.
"""

import numpy as np

from riata.arrays import Floats
from riata.kernels.jit import helper, kernel


@kernel
def entry_bounds(values: Floats, unit: Floats, error: Floats, rates: Floats, work: Floats, out: Floats) -> None:
    """The highest entry level of each column's gradients `values · unit ± error`. `work` has two short rows."""
    highest, lowest = work[0], work[1]
    for start in range(0, len(out), len(highest)):
        count = min(len(highest), len(out) - start)
        highest[:], lowest[:] = -np.inf, np.inf
        for k in range(0, len(values), 2):
            row, other = values[k, start:], values[min(k + 1, len(values) - 1), start:]
            for j in range(count):
                highest[j], lowest[j] = max(highest[j], max(row[j], other[j])), min(lowest[j], min(row[j], other[j]))
        units, errors, down, up, bounds = unit[start:], error[start:], rates[0, start:], rates[1, start:], out[start:]
        for j in range(count):
            bounds[j] = max((highest[j] * units[j] + errors[j]) * down[j], (lowest[j] * units[j] - errors[j]) * up[j])


@helper
def forecast_shares(last: float, earlier: float, goal: float) -> tuple[float, float]:
    """Those of two scans in the forecast at λ = `goal`. Gradients are linear in λ until the active set changes."""
    reach = (last - goal) / (earlier - last) if earlier > last * 1.001 else 0.0
    return (1 + reach) * last / goal, -reach * earlier / goal


@kernel
def forecast(
    current: Floats,
    last: Floats,
    earlier: Floats,
    shares: tuple[float, float],
    unit: Floats,
    rates: Floats,
    out: Floats,
) -> None:
    """Two entry levels for each column: that of the gradient `shares[0] · last + shares[1] · earlier`, and a rank.

    Entries bend that line, so the rank counts only part of the rise from the `current` level.
    """
    of_last, of_earlier, levels, ranks = shares[0], shares[1], out[0], out[1]
    for j in range(len(levels)):
        down, up = rates[0, j] * unit[j], rates[1, j] * unit[j]
        gradient = of_last * last[j] + of_earlier * earlier[j]
        now, ahead = max(current[j] * down, current[j] * up), max(gradient * down, gradient * up)
        levels[j], ranks[j] = ahead, now + 0.65 * max(ahead - now, 0.0)
