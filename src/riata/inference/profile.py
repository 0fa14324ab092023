"""Fits in which some coefficients are held: profile-likelihood intervals, and tests under Firth's penalty."""

from __future__ import annotations

import math

import numpy as np

from riata.arrays import Floats, spans
from riata.inference.rows import Evaluated
from riata.solve import TOL, Position, evaluate, minimise

_ACCURACY = 1e-8  # of a limit, as a share of its distance from the estimate
_MOST_ROUNDS = 30
_MOST_TOGETHER = 256
_MOST_MOVES = 100
_MOST_FAILURES = 20


def limits(fit: Evaluated, functionals: Floats, rise: float) -> Floats:
    """The least and greatest value of each of `functionals` while the objective stays within `rise` of its least.

    A limit that could not be found is NaN.
    """
    facing = np.stack([-functionals, functionals], axis=1).reshape(-1, functionals.shape[1])
    reached = np.full(len(facing), np.nan)
    fit.progress.expect(len(facing))
    for part in spans(len(facing), _MOST_TOGETHER):
        if not fit.estimate.firth_weight and not len(fit.information.basis.mixed):
            reached[part] = _reach_together(fit, facing[part], rise)
        fit.progress.advance(int(np.isfinite(reached[part]).sum()))
    for i in np.flatnonzero(np.isnan(reached)):
        reached[i] = _reach(fit, facing[i], rise)
        fit.progress.advance(1)
    return reached.reshape(-1, 2) * [-1, 1]


def _reach_together(fit: Evaluated, facing: Floats, rise: float) -> Floats:
    """Where the objective is nearly quadratic, all limits are found in a few shared passes, with the fit's information.

    In coordinates where that is the identity, each round solves the quadratic model for a point on the contour whose
    gradient is parallel to the functional (Venzon and Moolgavkar). Limits that do not settle quickly stay NaN.
    """
    columns, root, radius = fit.likelihood.columns, fit.root, math.sqrt(2 * rise)
    axes = facing @ root.T
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    moves, last, live = radius * axes, np.full(len(facing), np.inf), np.arange(len(facing))
    reached = np.full(len(facing), np.nan)
    for _ in range(_MOST_ROUNDS):
        if not len(live):
            break
        points = fit.estimate.point + moves[live] @ root
        losses, gradients = evaluate(columns, fit.likelihood.loss, points, columns.parts_for(len(live)))
        gradients = gradients @ root.T
        pull = np.sqrt(2 * (rise - (losses - fit.position.loss)) + np.vecdot(gradients, gradients))
        steps = pull[:, None] * axes[live] - gradients
        moves[live] += steps
        sizes = np.linalg.norm(steps, axis=1)
        # The next step would be smaller than this one by about the ratio of the last two.
        done = sizes * np.where(last[live] < np.inf, np.minimum(2 * sizes / last[live], 1), 1) <= _ACCURACY * radius
        reached[live[done]] = np.vecdot(facing[live[done]], fit.estimate.point + moves[live[done]] @ root)
        is_shrinking, last[live] = sizes < 0.6 * last[live], sizes
        live = live[~done & is_shrinking]
    return reached


def _reach(fit: Evaluated, facing: Floats, rise: float) -> float:
    """Newton's method on the root of the profile's rise, kept inside a bracket, with a full fit at each value."""
    position, radius, start = fit.position, math.sqrt(2 * rise), float(facing @ fit.estimate.point)
    here, inside, outside, failures = 0.0, 0.0, math.inf, 0
    goal = radius * float(np.linalg.norm(fit.root @ facing))
    for _ in range(_MOST_MOVES):
        found = _refit(fit, position, facing[None], np.array([start + goal]))
        if found is None:
            goal, failures = (here + goal) / 2, failures + 1
            if failures > _MOST_FAILURES:
                break
            continue
        position, here = found, goal
        reach = math.sqrt(max(2 * (position.objective - fit.position.objective), 0))
        inside, outside = (here, outside) if reach < radius else (inside, here)
        slope = float(position.gradient @ _shift(position, facing[None], np.ones(1)))
        goal = here + (radius - reach) * reach / slope if slope > 0 else math.inf
        if min(abs(goal - here), outside - inside) <= 1e3 * _ACCURACY * here:  # Newton's method squares this
            return start + min(max(goal, inside), outside)
        if not inside < goal < min(outside, 4 * here):
            goal = (inside + outside) / 2 if outside < math.inf else 4 * here
    return math.nan


def rise_at_zero(fit: Evaluated, functionals: Floats) -> float:
    """How much the objective rises when `functionals` are held at 0. It is NaN if that fit fails."""
    position, values, here, stride = fit.position, functionals @ fit.estimate.point, 1.0, 1.0
    while stride > 2**-10:
        goal = max(here - stride, 0)
        if (found := _refit(fit, position, functionals, goal * values)) is None:
            stride /= 2
        elif not goal:
            return found.objective - fit.position.objective
        else:
            position, here = found, goal
    return math.nan


def _refit(fit: Evaluated, near: Position, held: Floats, values: Floats) -> Position | None:
    assert near.information is not None
    start = fit.likelihood.at(near.point + _shift(near, held, values - held @ near.point), near.information.basis)
    if start.objective == math.inf or fit.likelihood.inform(start, near.information) is None:
        return None
    solution = minimise(fit.likelihood, start, TOL, held)
    return solution.position if solution.converged else None


def _shift(position: Position, held: Floats, changes: Floats) -> Floats:
    """The cheapest step that makes these `changes` to the functions `held`."""
    information = position.information
    assert information is not None
    white = information.whiten(information.basis.reduce(held))
    lengths = np.linalg.norm(white, axis=1)
    step = np.linalg.lstsq(white / lengths[:, None], changes / lengths)[0]
    return information.basis.expand(information.colour(step))
