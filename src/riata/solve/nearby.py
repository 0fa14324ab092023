"""The loss of tall data at many points near one anchor, in half the time that double precision takes."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Array, Floats, aligned_empty
from riata.design import SingleColumns
from riata.kernels import nearby
from riata.kernels.dense import mirror
from riata.kernels.losses import LOGISTIC
from riata.kernels.penalty import UNIT
from riata.kernels.simd import FOUR, THREE
from riata.solve.likelihood import Evaluation, evaluate
from riata.solve.problem import Subproblem

_ROUNDING = 2.0**-22  # of a gradient, per unit of curvature and of distance from the anchor
_SHARE_OF_VIOLATION = 0.05
_MOST_BLUR = 1e-5  # as a share of the null loss; an anchor at a wild trial point must not switch off the line search
_LEAST_PIVOT = 1e-4  # as a share of its diagonal entry, in a Hessian that single precision resolves


class Nearby:
    def __init__(self, sub: Subproblem, columns: SingleColumns, formula: int) -> None:
        self._sub, self._columns, self._formula = sub, columns, formula
        self._point: Floats | None = None
        self._anchors = np.zeros((columns.count, 3, nearby.DEPTH), np.float32)
        self._resolves_hessians, self._stiffest = True, sub.sample.curvature
        self.blur = 0.0
        """How far the losses since the last anchor may be off."""

    @classmethod
    def of(cls, sub: Subproblem) -> Nearby | None:
        sample, formula = sub.sample, sub.sample.family.formula
        if formula is None or not sample.family.is_by_row:
            return None
        columns = sample.design.single(
            sub.index, sample.centre[sub.index], sample.scale[sub.index], sample.loss.weights
        )
        return cls(sub, columns, formula) if columns else None

    def _anchor(self, point: Floats) -> None:
        if self._point is not None and (point == self._point).all():
            return
        loss, columns, self._point = self._sub.sample.loss, self._sub.columns, point.copy()
        (self._loss,), (self._gradient,), slopes, curvatures = evaluate(columns, loss, point[None], columns.parts(), 2)
        self._curvature = float(curvatures.sum())
        self._unit = float((loss.weights if self._formula == LOGISTIC else curvatures).max())
        arrays = loss.y, loss.weights, slopes[0], curvatures
        nearby.describe(self._formula, self._columns.rows, *arrays, self._unit, self._anchors)

    def hessian(self, point: Floats) -> Floats:
        hessian = self._hessian(point)
        self._stiffest = max(self._sub.sample.curvature, hessian.diagonal().max())
        return hessian

    def _hessian(self, point: Floats) -> Floats:
        if self._resolves_hessians:
            self._anchor(point)
            hessian = self._hessian_at_anchor()
            root, failed = lapack.dpotrf(hessian)
            if not failed and (root.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all():
                return hessian
            self._resolves_hessians = False
        return self._sub.hessian(point)

    def _hessian_at_anchor(self) -> Floats:
        width, side = self._sub.width, self._sub.width + THREE

        def of_tiles(tiles: Array, part: slice) -> Floats:
            out, work = np.zeros((side, side)), aligned_empty((FOUR + 1, nearby.DEPTH), np.float32)
            nearby.gram(tiles, self._formula, self._anchors[part], work, out)
            return out

        sums = self._columns.sum(of_tiles, 8 * side * side)
        mirror(sums, np.full(side, np.sqrt(self._unit)))
        return sums[:width, :width]

    def evaluate(self, lambdas: Floats, points: Floats) -> Evaluation:
        """With gradients that are right to a small share of the violation that each λ allows."""
        sub = self._sub
        allowed = _SHARE_OF_VIOLATION * sub.problem.rules.violation * lambdas / sub.terms[:, UNIT].max()
        radii = allowed / (_ROUNDING * self._stiffest)
        for anchor in self._point, points[-1]:
            if anchor is not None and (np.linalg.norm(points - anchor, axis=1) <= radii).all():
                self._anchor(anchor)
                found = self._from_anchor(points - anchor)
                errors = _ROUNDING * np.abs(found.gradients - self._gradient).max(axis=1)  # as a far row makes them
                if np.isfinite(found.losses).all() and (errors <= allowed).all():
                    distance = float(np.linalg.norm(points - anchor, axis=1).max())
                    blur = _ROUNDING * self._curvature * distance * (1 + distance)
                    self.blur = min(max(self.blur / 2, blur), _MOST_BLUR * sub.sample.null_loss)
                    return found
                self._point = None
                break
        return sub.evaluate(points)

    def _from_anchor(self, steps: Floats) -> Evaluation:
        (count, width), used = steps.shape, np.flatnonzero(steps.any(axis=0))
        padded = np.zeros((-(-count // FOUR) * FOUR, len(used)), np.float32)
        padded[:count] = steps[:, used]
        groups = padded.reshape(len(padded) // FOUR, FOUR, len(used)).transpose(0, 2, 1).copy()

        def of_tiles(tiles: Array, part: slice) -> Floats:
            out = np.zeros((-(-width // THREE) * THREE + 1, len(padded)))
            work = aligned_empty((len(padded) + 1, nearby.DEPTH), np.float32)
            nearby.changes(tiles, self._formula, self._anchors[part], used, groups, work, out)
            return out

        sums = self._columns.sum(of_tiles, steps.nbytes)[:, :count] * self._unit
        return Evaluation(self._loss + steps @ self._gradient + sums[-1], self._gradient + sums[:width].T)
