"""A penalty as a constraint on two coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from riata import plots
from riata.arrays import Floats
from riata.errors import InputError, listing
from riata.families import Loss
from riata.options import Options, takes
from riata.penalties import Form
from riata.results.text import printable
from riata.theory.data import Data
from riata.verbs import fit

_ANGLES = np.linspace(0, 2 * np.pi, 721)  # includes the axes, where the corners are
_MESH = 201
_NODES, _QUADRATIC_NODES = 31, 4  # per side; a cubic spline through four is exact for least squares
_LEVELS = np.array([1 / 3, 2 / 3, 4 / 3, 5 / 3]) ** 2  # of the solution's excess loss, for evenly spaced ellipses


@takes(Options)
def plot_constraint(
    X: object,
    y: ArrayLike | None = None,
    *,
    columns: Sequence[str | int],
    lam: float,
    l1_ratio: float = 1.0,
    axes: Any = None,
    **options: Any,
) -> Any:
    """Draws the loss of a model with two columns, and the region where the penalty is no larger than at its solution.

    The solution is where the lowest contour touches the region. Coefficients are per standard deviation, and the
    intercept is at its best for each pair of them.

    Parameters
    ----------
    X, y, lam, l1_ratio
        As in `riata.fit`.
    columns : two names or positions
        The other columns are left out of the model.
    axes : matplotlib axes, optional
        Where to draw. They are returned.
    """
    parsed = Options.parse(plot_constraint, options)
    if y is None and parsed.formula is None:
        raise InputError("plot_constraint needs y or a formula")
    data = Data.read(X, y, parsed)
    names, standardised = _two_columns(data, columns)
    fit_intercept = data.prepared.fit_intercept
    settings: dict[str, Any] = {name: getattr(parsed, name) for name in ("family", "link", "n_jobs", "progress")}
    settings |= {"fit_intercept": fit_intercept, "feature_names": names, "tol": 1e-12, **data.prepared.per_row}
    solution = fit(standardised, lam=lam, l1_ratio=l1_ratio, **settings)
    estimate = fit(standardised, lam=0, **settings).coef
    boundary = _boundary(solution.coef, solution.l1_ratio)

    u, v = _view(boundary, estimate, solution.coef)
    loss_at = _loss_surface(standardised, data.outcomes.loss, fit_intercept, u, v)
    least, touching = loss_at.ev(*estimate), loss_at.ev(*solution.coef)
    losses = loss_at(u, v).T - least
    # If the penalty changes nothing, the contour through the solution is a point and cannot set the scale.
    excess = float(touching - least) if touching - least > 1e-4 * losses.max() else None
    contours = plots.theory.Contours(u, v, losses, _LEVELS * (excess or losses.max() / 10), excess)
    title = f"{Form().name(solution.l1_ratio)}, λ = {solution.lam:.4g}"
    return plots.theory.constraint(
        contours, boundary, estimate, solution.coef, list(map(printable, names)), title, axes
    )


def _two_columns(data: Data, columns: Any) -> tuple[list[str], Floats]:
    """Their names, and their values in standard deviations."""
    if np.array(columns, dtype=object).shape != (2,):
        raise InputError(f"columns must be two names or positions, not {columns!r}")
    pair = np.array([data.position(column, "columns") for column in columns])
    names, scales = [data.names[j] for j in pair.tolist()], data.scales[pair]
    if not scales.all():
        raise InputError(f"column {names[scales.argmin()]!r} is constant, so its coefficient has no scale")
    used, places = np.unique(pair, return_inverse=True)
    values = data.run(lambda sample: sample.design.times(used, np.eye(len(used))[:, places]))
    weights = data.outcomes.loss.weights
    values = (values - data.prepared.fit_intercept * weights @ values) / scales
    gram = (weights * values.T) @ values
    if gram[0, 1] ** 2 > (1 - 1e-10) * gram[0, 0] * gram[1, 1]:
        raise InputError(f"the columns {listing(names)} carry the same information, so no one estimate is best")
    return names, values


def _boundary(point: Floats, l1_ratio: float) -> Floats:
    """Points all around the origin whose penalty is that of `point`."""
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    if not (budget := l1_ratio * np.abs(point).sum() + (1 - l1_ratio) / 2 * point @ point):
        return 0 * directions
    slopes = l1_ratio * np.abs(directions).sum(axis=1, keepdims=True)
    return directions * 2 * budget / (slopes + np.sqrt(slopes**2 + 2 * (1 - l1_ratio) * budget))


def _view(boundary: Floats, estimate: Floats, solution: Floats) -> Floats:
    """The two sides of a square mesh that holds the region, and the estimate with room for contours around it."""
    reach = np.linalg.norm(estimate - solution)
    points = np.vstack([boundary, estimate - reach, estimate + reach])
    middle, half = (points.min(axis=0) + points.max(axis=0)) / 2, 0.58 * np.ptp(points, axis=0).max() or 1.0
    return np.linspace(middle - half, middle + half, _MESH).T


def _loss_surface(columns: Floats, loss: Loss, fit_intercept: bool, u: Floats, v: Floats) -> Any:
    """A spline through the loss at a few nodes, since each takes several passes over the rows."""

    def at(*point: float) -> float:
        shifted = replace(loss, offset=columns @ point + (0 if loss.offset is None else loss.offset))
        intercept = loss.family.null_intercept(shifted) if fit_intercept else 0.0
        return float(shifted.at(np.full((1, len(columns)), intercept)).losses[0])

    count = _QUADRATIC_NODES if loss.family.is_least_squares else _NODES
    u, v = (np.linspace(side[0], side[-1], count) for side in (u, v))
    with np.errstate(all="ignore"):  # as in a fit, since the search for an intercept starts from an infinite range
        losses = [[at(first, second) for second in v] for first in u]
    return scipy.interpolate.RectBivariateSpline(u, v, losses)
