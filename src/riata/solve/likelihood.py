"""The objective of an unpenalised fit, with or without Firth's adjustment."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import EPSILON, Floats, spans
from riata.design import Columns
from riata.devices import beside, fetched
from riata.families import Loss
from riata.sharded import Sharded
from riata.solve.information import Basis, Information, factorise


class Evaluation(NamedTuple):
    """The loss at k points."""

    losses: Floats
    gradients: Floats
    slopes: Floats | None = None  # k × n, if they were asked for


def evaluate(columns: Columns, loss: Loss, points: Floats, parts: list[slice], kept: int = 0) -> tuple[Any, ...]:
    """The losses and gradients at `points`, in one pass; then so many as are `kept` of the slopes and curvatures."""
    is_filled = not isinstance(loss.y, Sharded)
    slopes = np.empty((len(points), *loss.family.lanes, columns.n_rows)) if kept > 0 and is_filled else None
    curvatures = np.empty(columns.n_rows) if kept > 1 and is_filled else None
    if loss.family.joins_rows:
        return *_evaluate_whole(columns, loss, points, slopes), slopes

    def of_rows(rows: slice) -> Floats:
        block, out = columns.read(rows), np.empty((len(points), 1 + columns.width))
        own = loss if len(parts) == 1 else loss.rows(rows)
        found = own.at(block.times(beside(points, own.y)))
        out[:, 1:], out[:, 0] = block.transposed_times(found.slopes), fetched(found.losses)
        if slopes is not None:
            slopes[..., rows] = fetched(found.slopes)
        if curvatures is not None:
            curvatures[rows] = found.curvatures
        return out

    total = columns.workers.sum(of_rows, parts, points.nbytes)
    derivatives = (slopes, curvatures) if is_filled else loss.row_derivatives(columns.times(points))
    return total[:, 0], np.ascontiguousarray(total[:, 1:]), *derivatives[:kept]


def losses_at(columns: Columns, loss: Loss, points: Floats) -> Floats:
    """The losses alone, if they are sums over the rows."""

    def of_rows(rows: slice) -> Floats:
        return fetched(loss.rows(rows).at(columns.read(rows).times(beside(points, loss.y))).losses)

    return columns.workers.sum(of_rows, columns.parts_for(len(points) * loss.family.n_outputs))


def _evaluate_whole(columns: Columns, loss: Loss, points: Floats, slopes: Floats | None) -> tuple[Floats, Floats]:
    """Two passes, for a few points at a time, since the loss needs all rows at once."""
    losses, gradients, parts = np.empty(len(points)), np.empty(points.shape), columns.parts()

    def of_points(span: slice) -> None:
        etas = np.empty((len(points[span]), columns.n_rows))
        for rows in parts:
            etas[:, rows] = columns.read(rows).times(points[span])
        for part in spans(len(etas), (1 << 16) // columns.n_rows):
            losses[span][part], etas[part], _ = loss.at(etas[part])
        gradients[span] = columns.transposed_times(etas)
        if slopes is not None:
            slopes[span] = etas

    columns.workers.map(of_points, spans(len(points), 8))
    return losses, gradients


@dataclass
class Position:
    """The objective and its derivatives at one point."""

    point: Floats
    loss: float
    objective: float
    gradient: Floats
    slopes: Floats
    curvatures: Floats
    information: Information | None = None


@dataclass(frozen=True)
class Likelihood:
    columns: Columns
    loss: Loss
    basis: Basis
    """The coefficients that may move."""
    firth_weight: float = 0.0
    """For Firth's fit, one over the total weight."""

    @property
    def has_exact_information(self) -> bool:
        """Whether the expected information is the objective's own Hessian."""
        family = self.loss.family
        return not self.firth_weight and (family.is_least_squares or family.formula is not None)

    def at(self, point: Floats, basis: Basis | None = None) -> Position:
        """The objective is infinite at an invalid point. `basis` is one that suited a nearby point."""
        columns = self.columns
        losses, gradients, slopes, curvatures = evaluate(columns, self.loss, point[None], columns.parts(), kept=2)
        loss = float(losses[0]) if math.isfinite(losses[0] + gradients[0, 0]) else math.inf
        position = Position(point, loss, loss, gradients[0], slopes[0], curvatures)
        if self.firth_weight and loss < math.inf:
            self._add_firth_penalty(position, basis or self.basis)
        return position

    def _add_firth_penalty(self, position: Position, basis: Basis) -> None:
        """Subtracts half the logarithm of the information's determinant (Jeffreys's prior)."""
        information = position.information = factorise(self.columns, position.curvatures, basis)
        if information is None:
            position.objective = math.inf
            return
        leverages = position.curvatures * self.columns.squared_lengths(information.inverse_root())
        trend = self.loss.family.curvature_trend(self.eta(position.point))
        position.objective -= self.firth_weight / 2 * information.log_determinant
        position.slopes -= self.firth_weight / 2 * np.where(leverages > 0, leverages * trend, 0)
        position.gradient = self.columns.transposed_times(position.slopes[None])[0]

    def eta(self, point: Floats) -> Floats:
        """The linear predictor, with the offset."""
        eta = self.columns.times(point[None])[0]
        return eta if self.loss.offset is None else eta + self.loss.offset

    def inform(self, position: Position, last: Information | None = None) -> Information | None:
        """The information at `position`, given that at a nearby point. It is None if singular."""
        if position.information is None:
            if last is not None and self.loss.family.has_constant_curvature:
                position.information = last
            else:
                position.information = factorise(self.columns, position.curvatures, last.basis if last else self.basis)
        return position.information

    def rounding(self, position: Position, information: Information) -> tuple[float, float]:
        """Generous bounds on the rounding errors of the decrement and of the objective."""
        lengths, is_unit_free = (
            np.sqrt(np.abs(information.gram.diagonal())),
            self.loss.family.link_function.is_unit_free,
        )
        size = float(np.abs(position.point) @ lengths + lengths[0] * is_unit_free)
        if self.loss.offset is not None:
            size += math.sqrt(np.einsum("i,i,i", position.curvatures, self.loss.offset, self.loss.offset))
        error = 100 * EPSILON * size
        reach = math.sqrt(2 * abs(position.loss)) + error + lengths[0] * is_unit_free
        return error**2, 1e-10 * (abs(position.loss) + self.firth_weight * len(lengths)) + error * float(reach)
