"""Decides whether an unpenalised estimate exists.

It does not if some direction of the coefficients moves each row only towards the side on which its loss falls for
ever, and some row strictly. A linear programme finds such a direction, but runs only when the fit gives cause.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse

from riata.arrays import Flags, Floats, Indices
from riata.design.columns import SAFE_SHIFT
from riata.errors import SeparationError, listing
from riata.lazy import lazy
from riata.sharded import among, gathered, largest
from riata.solve.likelihood import Likelihood, Position
from riata.solve.sample import Sample
from riata.solve.scoring import Iteration, creeps

_MOST_NAMES = 50
_MOST_FOR_NAMES = 500  # a programme on more columns is not worth running just to lengthen the list
_ROWS_PER_ROUND = 300
_SMALL = 1e-4  # a larger decrement also falls slowly on the way to a strong, finite effect


class ExistenceWatch:
    """Follows Fisher scoring until it has proved that the estimate exists, or gives cause for the programme.

    A full step makes the linearised slopes orthogonal to every column. If they still have their signs on the rows
    with an open side, no separating direction can exist (Stiemke's lemma).
    """

    def __init__(self, sample: Sample, likelihood: Likelihood) -> None:
        self._sample, self._likelihood, self._is_settled = sample, likelihood, False

    def __call__(self, position: Position, step: Floats | None, history: list[Iteration], is_last: bool) -> None:
        is_creeping = len(history) >= 6 and creeps(history, 2) and history[-1].decrement < _SMALL * history[0].loss
        if self._is_settled or not (is_last or is_creeping):
            return
        self._is_settled = True
        if self._is_proved(position, step, history):
            return
        columns = self._likelihood.columns
        free = np.isin(np.arange(columns.width), self._likelihood.basis.plain)
        search = Search(self._sample, columns.index, free, free)
        # The step points along the separating directions, so the columns that it moves are tried first.
        moving = free if step is None else np.abs(step) > 1e-3 * np.abs(step[1:]).max(initial=0)
        search.require_none(moving & free, free)

    def _is_proved(self, position: Position, step: Floats | None, history: list[Iteration]) -> bool:
        is_open = open_sides(self._sample) != 0
        if step is None or position.information is None:
            return not is_open.any()
        # No row's slope changes by more than the root of the decrement times its curvature.
        bound = 4 * history[-1].decrement + 1e-24 * history[0].loss
        if not (is_open & ~(position.slopes**2 > bound * position.curvatures)).any():
            return True
        if len(position.information.basis.mixed):  # rounding may then be all that moves the rows in question
            return False
        changes = position.curvatures * self._likelihood.columns.times(step[None])[0]
        return not (is_open & ~(np.abs(changes) <= np.abs(position.slopes) / 2)).any()


def separation_error(names: list[str]) -> SeparationError:
    return SeparationError(
        f"no finite estimate exists: the unpenalised columns {listing(names)} predict some outcomes perfectly "
        "(separation). Penalise them (lam and their penalty_factor above 0), bound them, or drop or merge them",
        names,
    )


def open_sides(sample: Sample) -> Floats:
    return sample.family.open_sides(sample.loss.y) * (sample.loss.weights > 0)


@dataclass
class Search:
    """Looks for separating directions among the intercept and the columns `index`."""

    sample: Sample
    index: Indices
    may_rise: Flags
    may_fall: Flags

    @lazy
    def _sides(self) -> Floats:
        return open_sides(self.sample)

    def require_none(self, *circles: Flags) -> None:
        """Raises `SeparationError`, naming enough columns that the others do not separate.

        The suspects are tried in widening `circles`.
        """
        found, cleared = list[int](), 0
        for suspects in circles if self._sides.any() else ():
            positions = np.flatnonzero(suspects[1:] & ~np.isin(self.index, found))
            if len(positions) == cleared or (found and len(positions) > _MOST_FOR_NAMES):
                continue
            while len(positions) and len(found) < _MOST_NAMES and len(involved := self._fewest(positions)):
                found += self.index[involved].tolist()
                positions = np.setdiff1d(positions, involved)
            cleared = len(positions)
        if found:
            raise separation_error([self.sample.names[j] for j in sorted(found)])

    def _fewest(self, positions: Indices) -> Indices:
        """The columns of one direction, less the small entries that it can do without."""
        involved, too_few = self._involved(positions), 0
        enough = len(involved)
        while enough - too_few > 1:
            count = (enough + too_few) // 2
            enough, too_few = (count, too_few) if len(self._involved(np.sort(involved[:count]))) else (enough, count)
        return involved[:enough]

    def _involved(self, positions: Indices) -> Indices:
        """Those of `positions` in the separating direction of least L1 norm, largest first.

        Rows join the programme as they are violated.
        """
        sample, index, sides = self.sample, self.index[positions], self._sides
        centre, scale = sample.centre[index], sample.scale[index]
        centre = np.where(np.abs(centre) > SAFE_SHIFT * scale, centre, 0)  # zeros keep the programme sparse
        columns, chosen = sample.design.columns(index, centre, scale), np.append(0, 1 + positions)
        # The variables are the direction's positive and negative parts.
        bounds = [(0, None if is_open else 0) for is_open in np.append(self.may_rise[chosen], self.may_fall[chosen])]
        costs = np.tile(np.arange(columns.width) > 0, 2) + 1e-6
        constraints = sparse.csr_array(columns.transposed_times(sides[None]))
        closed, included = (sides == 0) & (sample.loss.weights > 0), np.empty(0, np.intp)
        count = min(max(_ROWS_PER_ROUND, columns.width), len(sides))
        while True:
            sample.workers.checkpoint()
            least = np.append(np.sqrt(len(sides)), np.zeros(constraints.shape[0] - 1))
            answer = scipy.optimize.linprog(costs, sparse.hstack([-constraints, constraints]), -least, bounds=bounds)
            if answer.x is None:
                return positions[:0]
            direction = answer.x[: columns.width] - answer.x[columns.width :]
            direction[np.abs(direction) < 1e-12 * np.abs(direction).max()] = 0
            moves = columns.times(direction[None])[0]
            wrong = np.where(closed, np.abs(moves), -sides * moves) * ~among(sides, included)
            if wrong.max() <= 1e-13 * (sides * moves).max():
                # The solver's tolerance would let one huge entry pass for separation, so each row is held to its size.
                if (constraints @ direction < -1e-6 * (abs(constraints) @ np.abs(direction))).any():
                    return positions[:0]
                sizes = np.abs(direction[1:])
                return positions[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1e-7 * sizes.max())]]
            included = np.append(included, numbers := largest(wrong, count))
            (worst,) = among(sides, numbers).nonzero()
            rows = sample.design.columns(index, centre, scale, rows=worst).all_rows().transposed().T
            facing = np.vstack(
                [rows * gathered(np.where(closed, 1, sides)[worst])[:, None], -rows[gathered(closed[worst])]]
            )
            constraints = sparse.vstack([constraints, sparse.csr_array(facing)], format="csr")
