"""Turns what a verb was given, an array or a table, into a matrix and the values for its rows."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from scipy import sparse

from riata import checks, cluster, devices, tables
from riata.design import Design, as_design, on_gpu
from riata.errors import InputError, counting_rows, listing
from riata.names import column_names
from riata.options import Options
from riata.outcomes import ROLES
from riata.tables import Bound, Layout, Reading, Source
from riata.workers import Workers, available_cores

Result = TypeVar("Result")

_LONG_JOB_BYTES = 4 << 20


@dataclass(frozen=True)
class Prepared:
    matrix: Any
    per_row: dict[str, Any]
    options: Options
    bound: Bound | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        given: Mapping[str, Any],
        options: Options,
        most_columns: int,
        is_free: Callable[[Any], bool] | None,
    ) -> Prepared:
        """`given` holds y, and the verb's own options that have a value for each row."""
        given = {**given, **{role: getattr(options, role) for role in ROLES}}
        tables.require_aligned({"X": X, **given})
        X = tables.opened(X, options.memory_bytes)
        if isinstance(given["y"], str) and " ~ " in given["y"]:
            raise InputError('the data comes first, and a formula goes by name: (table, formula="y ~ a + b")')
        if not (isinstance(options.missing, str) and options.missing in tables.POLICIES):
            raise InputError(f"missing must be one of {listing(tables.POLICIES)}, not {options.missing!r}")
        drop, categorical = (_names(getattr(options, name), name) for name in ("drop", "categorical"))
        reading = Reading(
            options.formula, options.missing, drop, categorical, options.fit_intercept, most_columns, is_free
        )
        if cluster.is_dask(X):
            matrix, per_row, bound = cluster.ingested(X, given, options, reading)
            return cls(matrix, per_row, options, bound)
        if not tables.is_table(X):
            if options.formula is not None:
                raise InputError("a formula needs a table, such as a pandas or Polars data frame, as X")
            if options.missing == "error" and not drop and not categorical:
                return cls(X, given, options)
            if sparse.issparse(X):
                raise InputError("missing, drop and categorical are for tables and dense arrays, not sparse matrices")
            if devices.library_of(X) and options.device is None:
                options = replace(options, device="cuda")
            X = tables.table_of(checks.array(X, "X"), column_names(options.feature_names, as_design(X).n_columns))
        elif options.feature_names is not None:
            raise InputError("a table has its own names, so it takes no feature_names")
        source = tables.source_of(X)
        if source is not X and _is_own_column(given["y"], X, source):
            reading = replace(reading, drop=[*drop, given["y"].name])
        team = Workers(thread_count(options.n_jobs), options.memory_bytes)
        bound = team.run(partial(tables.bind, source, given, reading, team), long=False)
        return cls(bound.matrix, bound.per_row, options, bound)

    @property
    def layout(self) -> Layout | None:
        return self.bound.layout if self.bound else None

    @property
    def fit_intercept(self) -> bool:
        return self.bound.layout.has_intercept if self.bound else self.options.fit_intercept

    def names(self, design: Design) -> Sequence[str]:
        if self.bound:
            return self.bound.layout.encoding.column_names()
        return column_names(self.options.feature_names, design.n_columns)

    def run(self, job: Callable[[Design], Result], *, may_be_empty: bool = False) -> Result:
        try:
            with counting_rows(self.bound and self.bound.kept):
                return run_on(
                    self.matrix,
                    self.options.n_jobs,
                    job,
                    may_be_empty=may_be_empty,
                    device=self.options.device,
                    memory=self.options.memory_bytes,
                )
        except InputError as error:
            if self.bound:
                try:
                    self.bound.require_complete()
                except InputError as gaps:
                    raise gaps from None
            raise error


def _is_own_column(y: Any, table: Any, source: Source) -> bool:
    """In `fit(table, table.y)`, y must not predict itself."""
    name = getattr(y, "name", None)
    return (
        isinstance(name, str) and name in source and type(column := table[name]) is type(y) and bool(y.equals(column))
    )


def _names(value: Any, option: str) -> list[str]:
    names = [value] if isinstance(value, str) else [] if value is None else value
    try:
        return list(map(str, names))
    except TypeError:
        raise InputError(f"{option} must be a list of column names, not {value!r}") from None


def run_on(
    X: object,
    n_jobs: object,
    job: Callable[[Design], Result],
    *,
    may_be_empty: bool = False,
    device: str | None = None,
    memory: int | None = None,
) -> Result:
    """Runs `job` on X with threads of its own."""
    team = Workers(thread_count(n_jobs), memory)
    with devices.explaining_memory():
        if device == "cuda":
            X = (movers := Workers(team.count)).run(partial(on_gpu, X, movers), long=False)
        design = as_design(devices.fetched(X) if device == "cpu" else X, team, may_be_empty=may_be_empty)
        long = design.is_sparse or 8 * design.n_rows * design.n_columns > _LONG_JOB_BYTES
        return team.run(lambda: job(design), long=long)


def thread_count(n_jobs: object) -> int:
    if n_jobs is None or (isinstance(n_jobs, numbers.Integral) and n_jobs == -1):
        return available_cores()
    return min(checks.whole_number(n_jobs, "n_jobs (if not -1 or None)", 1), 256)
