"""Estimates free coefficients from scratch: finds those that are aliased, a start, and whether the estimate exists."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata.arrays import Flags, Floats, Indices
from riata.design import Columns
from riata.errors import InputError
from riata.sharded import Sharded
from riata.solve.information import Basis, factorise, find_aliased
from riata.solve.likelihood import Likelihood, Position
from riata.solve.sample import Sample
from riata.solve.scoring import Solution, minimise, minimise_and_tune
from riata.solve.separation import ExistenceWatch

_PILOT_SHARE = 16
_PILOT_ROWS = 4000, 150  # the least in all, and for each coefficient


class Rank(NamedTuple):
    kept: Indices
    """The positions in Z that add something to those before."""
    nulls: Floats
    """Combinations of Z that are 0."""


def find_rank(sample: Sample, columns: Columns, positions: Indices) -> Rank:
    index = columns.index
    sizes = np.append(1, 1 + np.abs(sample.centre[index]) / sample.scale[index])
    aliased, nulls = find_aliased(columns, sample.loss.weights, positions, sizes)
    return Rank(np.setdiff1d(positions, aliased), nulls)


def estimate(
    sample: Sample,
    columns: Columns,
    free: Flags,
    tol: float,
    *,
    firth_weight: float = 0.0,
    near: Floats | None = None,
) -> tuple[Solution, Rank]:
    """Fits the intercept, if there is one, and those of `columns` that are `free`.

    `near` is a guess from a larger fit, whose existence proves that of this one.
    """
    positions = np.flatnonzero(np.append(sample.fit_intercept, free & ~sample.inert[columns.index]))
    likelihood = Likelihood(columns, sample.loss, Basis.of(positions, columns.width))
    null, rank = np.append(sample.null_intercept, np.zeros(len(free))), Rank(positions, np.empty((0, columns.width)))
    guess = _pilot(sample, likelihood, null) if near is None else near
    position = likelihood.at(null if guess is None else guess)
    if guess is not None and not position.loss <= sample.null_loss:
        position = likelihood.at(null)
    if position.loss < math.inf:
        position.information = factorise(columns, position.curvatures, likelihood.basis, may_mix=False)
    if position.information is None and len((rank := find_rank(sample, columns, positions)).kept) < len(positions):
        likelihood = replace(likelihood, basis=Basis.of(rank.kept, columns.width))
        position = likelihood.at(null)
    family = sample.family
    if not family.is_least_squares and (family.has_constant_curvature or not sample.fit_intercept):
        position = _best_regression(likelihood, position)
    if firth_weight:
        likelihood = replace(likelihood, firth_weight=firth_weight)
        position = likelihood.at(position.point)
    if position.objective == math.inf:
        raise InputError(
            f"no coefficients were found that keep every {family.name} mean in range under the {family.link} link; "
            "fit an intercept, or use another link"
        )
    may_not_exist = near is None and not firth_weight and not family.is_least_squares
    watch = ExistenceWatch(sample, likelihood) if may_not_exist else None
    start = [position]  # handed over, so that its vectors are freed after the first step
    del position
    return minimise_and_tune(likelihood, start.pop(), tol, watch), rank


def spread_rows(n_rows: int, stride: int) -> Indices:
    """One row in each `stride`. The golden ratio keeps the choice from falling in step with any period in the rows."""
    places = np.arange(n_rows // stride)
    return places * stride + (places * 0.6180339887 % 1 * stride).astype(int)


def _pilot(sample: Sample, likelihood: Likelihood, null: Floats) -> Floats | None:
    """The estimate on a spread of the rows, which spares the first iterations on all of them."""
    columns, count = likelihood.columns, likelihood.columns.n_rows // _PILOT_SHARE
    least, for_each = _PILOT_ROWS
    if (
        sample.family.has_constant_curvature
        or isinstance(sample.loss.y, Sharded)
        or count < max(least, for_each * columns.width)
    ):
        return None
    rows = spread_rows(columns.n_rows, _PILOT_SHARE)
    loss = likelihood.loss.rows(rows)
    if not loss.weights.any():
        return None
    pilot = replace(
        likelihood, columns=sample.columns(columns.index, rows=rows).kept(), loss=loss.reweighted(loss.weights)
    )
    position = pilot.at(null)
    if position.loss == math.inf:
        return None
    position.information = factorise(pilot.columns, position.curvatures, pilot.basis, may_mix=False)
    if position.information is None:
        return None
    solution = minimise(pilot, position, 0.3 / count)
    # A level that is rare among these rows may be running off, and would start far from its estimate.
    (*_, before, last) = [solution.history[0], *solution.history]
    return solution.point if solution.converged and last.decrement < 0.1 * before.decrement else None


def _best_regression(likelihood: Likelihood, position: Position) -> Position:
    """The best of `position` and least-squares fits to the linked response and to its linked mean."""
    columns, loss = likelihood.columns, likelihood.loss
    family, level = loss.family, float(loss.weights @ loss.y)
    information = position.information if family.has_constant_curvature else None
    if not (information := information or factorise(columns, loss.weights, likelihood.basis)):
        return position
    low, high = family.mean_range
    means = np.where(loss.y <= low, 0.1 * level, np.where(loss.y >= high, 0.9 + 0.1 * level, loss.y))
    for target in means, np.full_like(means, level):
        linked = family.link_function.of(target) - (0 if loss.offset is None else loss.offset)
        trial = likelihood.at(information.regress(columns, loss.weights * linked))
        position = trial if trial.loss < position.loss else position
        if position.loss < math.inf:
            break
    if family.has_constant_curvature:
        position.information = information
    return position
