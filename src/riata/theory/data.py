"""Reads and checks X as the verbs do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from riata import checks, families, tables
from riata.arrays import Floats
from riata.design import MOST_COLUMNS, Design, as_design
from riata.errors import InputError, listing
from riata.inputs import checked_sample
from riata.options import Options
from riata.outcomes import Outcomes
from riata.preparation import Prepared
from riata.solve import Sample

Result = TypeVar("Result")

_OPTIONS_OF_X = ("drop", "categorical", "missing", "feature_names", "n_jobs")


@dataclass(frozen=True)
class Data:
    prepared: Prepared
    outcomes: Outcomes
    names: Sequence[str]
    scales: Floats
    """The columns' standard deviations."""

    @classmethod
    def read(cls, X: object, y: object, options: Options) -> Data:
        prepared = Prepared.of(X, {"y": y}, options, MOST_COLUMNS, lambda term: False)

        def check(design: Design) -> Data:
            outcomes = Outcomes.check(design.n_rows, families.resolve(options.family, options.link), prepared.per_row)
            if not (family := outcomes.loss.family).is_by_row or family.learnt_settings:
                raise InputError(f"this picture needs one fixed loss for each row, which {family.title} lacks")
            sample = checked_sample(design, outcomes.loss, prepared.names(design), prepared.fit_intercept)
            return cls(prepared, outcomes, sample.names, sample.deviation)

        return prepared.run(check)

    @classmethod
    def of_columns(cls, X: object, verb: Callable[..., Any], options: Mapping[str, Any]) -> Data:
        """X alone. The verbs' reader needs a response, so it gets zeros."""
        if unknown := [name for name in options if name not in _OPTIONS_OF_X]:
            raise InputError(f"{verb.__name__} has no option {unknown[0]!r}; for X, it takes {listing(_OPTIONS_OF_X)}")
        n_rows = (tables.Source(X) if tables.is_table(X) else as_design(X)).n_rows
        return cls.read(X, np.zeros(n_rows), Options.parse(verb, options))

    @property
    def n_rows(self) -> int:
        return len(self.outcomes.loss.y)

    def run(self, job: Callable[[Sample], Result]) -> Result:
        """Runs `job` on the standardised X, which can be read only while the job's threads last."""
        loss, prepared = self.outcomes.loss, self.prepared
        return prepared.run(lambda design: job(Sample(design, loss, self.names, prepared.fit_intercept)))

    def position(self, column: object, argument: str) -> int:
        """Of a column that is given by name or position."""
        names = self.names
        try:
            if isinstance(column, int | np.integer) and not isinstance(column, bool):
                return range(len(names))[column]
            return names.index(column)
        except (IndexError, ValueError):
            raise InputError(f"{argument} names {column!r}, but the columns are {listing(names)}") from None


def one_or_more(given: object, name: str, high: float) -> Sequence[float]:
    """Numbers from 0 to `high`."""
    if not (values := [checks.number(value, name, 0, high) for value in np.array(given, dtype=object).ravel()]):
        raise InputError(f"{name} is empty")
    return values
