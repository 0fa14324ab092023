"""Fisher scoring (iteratively reweighted least squares) with step halving."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.solve.information import Information
from riata.solve.likelihood import Likelihood, Position

TOL = 1e-16
_MOST_ITERATIONS = 200
_MOST_HALVINGS = 60
_MOST_TUNINGS = 100
_SLOW = 0.01  # the ratio of successive decrements from which steps are corrected
_NEAR = 0.02  # the decrement, as a share of the loss, under which the curvature hardly changes in a step
_MEMORY = 12
_LOST = 1e-16  # a chase that gets this far follows an outlier beside which the other rows are rounding errors
_JAMMED = 1e-9  # the share of a step that is left against the edge of a bounded range


class Iteration(NamedTuple):
    loss: float
    decrement: float
    """gᵀH⁻¹g: twice the fall in the objective that a full step promises."""
    step: float
    """The share of the full step that led here."""


@dataclass(frozen=True)
class Solution:
    likelihood: Likelihood
    position: Position
    """Where the last iteration was evaluated."""
    point: Floats
    """The estimate, which is one negligible step further."""
    information: Information | None
    converged: bool
    history: list[Iteration]


Watcher = Callable[[Position, Floats | None, list[Iteration], bool], None]
"""Sees each position, the next step from it if there is one, the history, and whether the fit ends there."""


def creeps(history: list[Iteration], count: int) -> bool:
    """Whether the last `count` steps chased some rows far into a tail, which cuts the decrement by about 1/e each time.

    Until their curvature has faded, those rows hide whatever else their columns could gain.
    """
    decrements = [iteration.decrement for iteration in history[-1 - count :]]
    return len(decrements) > count and all(0.2 * early < late < 0.7 * early for early, late in pairwise(decrements))


def minimise(
    likelihood: Likelihood, position: Position, tol: float, held: Floats | None = None, watch: Watcher | None = None
) -> Solution:
    """Runs until a step promises under `tol` of the loss. The linear functions `held` keep their values."""
    history, information, corrections, share = list[Iteration](), None, _Corrections(likelihood), 0.0
    watch, converged = watch or (lambda *_: None), False
    step: Floats | None = None
    while information := likelihood.inform(position, information):
        solve = _solver(information, held)
        gradient = information.basis.gradient(likelihood.columns, position.slopes, position.gradient)
        direction = -solve(gradient)
        step, decrement = information.basis.expand(direction), abs(float(gradient @ direction))
        history.append(Iteration(position.loss, decrement, share))
        verdict = _judge(likelihood, position, information, history, tol)
        if verdict is not None:
            converged = verdict
            break
        watch(position, step, history, False)
        direction = corrections.apply(information, gradient, direction, solve, history)
        trial, share = _search(likelihood, position, information, direction, -float(gradient @ direction))
        if trial is not None:
            position = trial
            corrections.took(share * direction)
        elif not corrections.forget():
            break
    watch(position, step if information else None, history, True)
    point = position.point
    if converged and step is not None and not likelihood.loss.family.is_bounded:
        point = point + step
    return Solution(likelihood, position, point, information, converged, history)


def minimise_and_tune(likelihood: Likelihood, position: Position, tol: float, watch: Watcher | None = None) -> Solution:
    """Alternates between the coefficients and the settings that the family learns."""
    solution = minimise(likelihood, position, tol, watch=watch)
    for _ in range(_MOST_TUNINGS):
        loss = likelihood.loss
        if not loss.family.learnt_settings or not solution.converged:
            return solution
        if (family := loss.family.tuned(loss, likelihood.eta(solution.point))) is loss.family:
            return solution
        likelihood = replace(likelihood, loss=replace(loss, family=family))
        later = minimise(likelihood, likelihood.at(solution.point), tol)
        solution = replace(later, history=solution.history + later.history)
    return replace(solution, converged=False)


def _judge(
    likelihood: Likelihood, position: Position, information: Information, history: list[Iteration], tol: float
) -> bool | None:
    """Whether the fit has converged, or None if it should go on."""
    (loss, decrement, share), is_bounded = history[-1], likelihood.loss.family.is_bounded
    has_stalled, floor = len(history) > 1 and 4 * decrement > history[-2].decrement, 0.0
    if decrement > 2 * tol * loss and (has_stalled or decrement < 1e-12 * history[0].loss):
        floor = likelihood.rounding(position, information)[0]  # generous, so a fit that is improving goes further
    if not has_stalled and decrement > 2 * tol * loss + 1e-4 * floor and len(history) <= _MOST_ITERATIONS:
        return None
    if not is_bounded and creeps(history, 8):
        if decrement <= _LOST * loss + floor:
            return False
    elif decrement <= 2 * tol * loss + floor:
        return True
    is_jammed = is_bounded and len(history) > 10 and share < _JAMMED
    return False if is_jammed or len(history) > _MOST_ITERATIONS else None


def _solver(information: Information, held: Floats | None) -> Callable[[Floats], Floats]:
    """Multiplies by the inverse information, within the directions that leave `held` alone."""
    if held is None:
        return information.solve
    barred = np.linalg.qr(information.whiten(information.basis.reduce(held)).T)[0]

    def solve(gradient: Floats) -> Floats:
        white = information.whiten(gradient)
        for _ in range(2):  # the barred part is by far the larger, so one projection leaves some of it
            white = white - barred @ (white @ barred)
        return information.colour(white)

    return solve


def _search(
    likelihood: Likelihood, position: Position, information: Information, direction: Floats, promise: float
) -> tuple[Position | None, float]:
    """Halves the step until the objective falls. A fall that rounding hides is judged by the slope."""
    basis, share = information.basis, 1.0
    step = basis.expand(direction)
    for _ in range(_MOST_HALVINGS):
        trial = likelihood.at(position.point + share * step, basis)
        rise = trial.objective - position.objective
        if rise < -0.05 * share * promise or (
            rise <= likelihood.rounding(position, information)[1]
            and basis.gradient(likelihood.columns, trial.slopes, trial.gradient) @ direction <= 0.8 * promise
        ):
            return trial, share
        share /= 2
        del trial  # its vectors need not wait for the next
    return None, 0.0


class _Corrections:
    """Where the information is not the Hessian, scoring converges only linearly. If that is slow, the last few steps
    tell the difference, as in limited-memory BFGS with the information as its starting matrix.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self._is_needed = not likelihood.has_exact_information
        self._pairs: list[tuple[Any, Any]] = []
        self._basis: object = None
        self._step: Floats
        self._gradient: Floats

    def took(self, step: Floats) -> None:
        self._step = step

    def forget(self) -> bool:
        had_any, self._pairs, self._basis = bool(self._pairs), [], None
        return had_any

    def apply(
        self,
        information: Information,
        gradient: Floats,
        direction: Floats,
        solve: Callable[[Floats], Floats],
        history: list[Iteration],
    ) -> Floats:
        if not self._is_needed:
            return direction
        now, before = history[-1], history[max(len(history) - 2, 0)]
        if information.basis is not self._basis or (before.decrement > _NEAR * before.loss and len(history) < 15):
            self.forget()
        elif self._pairs or now.decrement > _SLOW * before.decrement:
            change = gradient - self._gradient
            self._pairs = [*self._pairs[1 - _MEMORY :], (self._step, change)] if self._step @ change > 0 else []
        self._basis, self._gradient = information.basis, gradient
        if not self._pairs:
            return direction
        shares = []
        for step, change in reversed(self._pairs):
            shares.append(float(step @ gradient / (step @ change)))
            gradient = gradient - shares[-1] * change
        result = solve(gradient)
        for (step, change), share in zip(self._pairs, reversed(shares), strict=True):
            result += (share - (change @ result) / (step @ change)) * step
        return -result
