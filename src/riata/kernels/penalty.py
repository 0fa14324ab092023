"""The elastic-net penalty with bounds, one coefficient at a time.

`terms` has a row per coefficient: its lasso and ridge weights at λ = 1, its bounds, and the unit that converts its
gradient to the user's scale.
"""

from riata.arrays import Floats
from riata.kernels.jit import helper, kernel

LASSO, RIDGE, LOWER, UPPER, UNIT = range(5)


@kernel
def change(terms: Floats, lam: float, start: Floats, end: Floats) -> float:
    """The penalty at `end` less that at `start`."""
    total = 0.0
    for j in range(len(end)):
        total += terms[j, LASSO] * (abs(end[j]) - abs(start[j]))
        total += terms[j, RIDGE] * (end[j] - start[j]) * (end[j] + start[j]) / 2
    return lam * total


@helper
def pull(terms: Floats, j: int, lam: float, x: float, gradient: float) -> float:
    """How steeply the objective falls as coefficient j leaves `x`, signed by direction. It is 0 at the optimum."""
    smooth, kink = gradient + lam * terms[j, RIDGE] * x, lam * terms[j, LASSO]
    upwards = -smooth - (kink if x >= 0 else -kink)
    downwards = -smooth + (kink if x <= 0 else -kink)
    if upwards > 0 and x < terms[j, UPPER]:
        return upwards
    if downwards < 0 and x > terms[j, LOWER]:
        return downwards
    return 0.0


def worst(terms: Floats, lam: float, x: Floats, gradient: Floats, noise: float) -> float:
    """The largest violation above `noise`, in the user's units."""
    largest = 0.0
    for j in range(len(x)):
        violation = abs(pull(terms, j, lam, x[j], gradient[j]))
        if violation > noise:
            largest = max(largest, violation * terms[j, UNIT])
    return largest


@kernel
def violations(terms: Floats, lambdas: Floats, points: Floats, gradients: Floats, out: Floats) -> None:
    """The size of `pull` for each λ and coefficient."""
    for k in range(len(lambdas)):
        for j in range(points.shape[1]):
            out[k, j] = abs(pull(terms, j, lambdas[k], points[k, j], gradients[k, j]))
