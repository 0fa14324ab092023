"""Explains separation in the user's terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riata.errors import SeparationError, listing
from riata.families import Binomial, Family
from riata.solve import Sample, open_sides
from riata.tables import Encoding, Frame

_MANY_LEVELS = 10


class PureLevel(NamedTuple):
    """A level of a factor whose rows all have the same extreme outcome."""

    factor: str
    level: object
    columns: tuple[str, ...]


def allows_firth(family: Family) -> bool:
    return family.allows_firth and not family.is_bounded


def pure_levels(sample: Sample, frame: Frame, encoding: Encoding, fewest: int = 1) -> list[PureLevel]:
    """Each proves separation by itself, since the model can move that level's rows alone."""
    sides, used, found = open_sides(sample), sample.loss.weights > 0, []
    factors = {factor.expression: factor for factor in encoding.factors}
    for term in encoding.terms if sides.any() else ():
        factor = factors[term.factors[0]]
        if len(term.factors) > 1 or factor.levels is None or factor.width < fewest:
            continue
        codes, ((coding,),) = np.asarray(factor.values(frame)), term.products
        sizes = np.bincount(codes, used, factor.width)
        for i in np.flatnonzero((sizes > 0) & (np.abs(np.bincount(codes, sides, factor.width)) == sizes)):
            has_own = coding.places is not None and coding.places[i] >= 0
            columns = (coding.names[coding.places[i]],) if has_own else coding.names  # type: ignore[index]
            found.append(PureLevel(term.name, factor.levels[i], columns))
    return found


def require_mixed_levels(sample: Sample, frame: Frame, encoding: Encoding) -> None:
    """With many levels, counting is far quicker than the iterations that would give cause for the programme."""
    if levels := pure_levels(sample, frame, encoding, fewest=_MANY_LEVELS):
        columns = dict.fromkeys(column for own in dict.fromkeys(level.columns for level in levels) for column in own)
        raise explained(list(columns)[:50], levels, sample.family)


def explained(columns: Sequence[str], levels: Sequence[PureLevel], family: Family) -> SeparationError:
    is_binomial = isinstance(family, Binomial)
    subject = (
        f"the column {listing(columns)} predicts" if len(columns) == 1 else f"the columns {listing(columns)} predict"
    )
    message = (
        f"no finite estimate exists: {subject} some {'outcomes' if is_binomial else 'zeros'} perfectly (separation). "
    )
    for factor in list(dict.fromkeys(level.factor for level in levels))[:3]:
        pure = listing([level.level for level in levels if level.factor == factor])
        message += f"Where {factor} is {pure}, y is {'always the same' if is_binomial else 'always 0'}. "
    firth = "use firth=True, whose estimates are finite; " if allows_firth(family) else ""
    return SeparationError(
        f"{message}The cures: {firth}merge the rare levels; drop the columns; or add a penalty, with fit_cv", columns
    )
