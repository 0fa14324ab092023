"""A fit's training rows, which it keeps while it is in memory, and the fit evaluated on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from riata import checks
from riata.arrays import Flags, Floats, Indices
from riata.design import Design
from riata.errors import InputError
from riata.families import Binomial, Family, are_proportions
from riata.inputs import checked_sample
from riata.lazy import lazy
from riata.outcomes import Outcomes, are_whole, as_counts
from riata.preparation import run_on
from riata.progress import Progress
from riata.results import Schema
from riata.results.new_rows import NewRows
from riata.results.text import Frozen
from riata.sharded import by_row, refuse
from riata.solve import Basis, Information, Likelihood, Position, Sample
from riata.tables import Frame

Result = TypeVar("Result")

_ESTIMABLE = 1e-6


@dataclass(frozen=True, eq=False)
class Rows:
    source: Any
    """The user's X itself, or the `Frame` of a table's predictors."""
    outcomes: Outcomes
    repeats: Floats | None
    """The weights, if they are frequencies."""
    kept: Indices | None = None
    """Their places in the table, if others were left out."""
    n_jobs: int | None = None
    progress: bool | None = None

    @classmethod
    def check(cls, source: Any, n_rows: int, family: Family, given: dict[str, Any], weight_kind: str | None) -> Rows:
        if isinstance(given["y"], Outcomes):
            return cls.of(None, given["y"], weight_kind)
        y, weights = checks.array(given["y"], "y"), given["weights"]
        # Unlike the other verbs, this one reads even two distinct values, or the quasi family's, as counts.
        may_be_shares = isinstance(family, Binomial) and str(weight_kind) != "frequency" and are_proportions(y)
        if may_be_shares and (counts := as_counts(y, weights, n_rows)) is not None:
            given = given | {"y": counts, "weights": None}
        return cls.of(source, Outcomes.check(n_rows, family, given), weight_kind)

    @classmethod
    def of(cls, source: Any, outcomes: Outcomes, weight_kind: object) -> Rows:
        family = outcomes.loss.family
        if weight_kind is not None and not (isinstance(weight_kind, str) and weight_kind in ("frequency", "precision")):
            raise InputError(f'weight_kind must be "frequency" or "precision", not {weight_kind!r}')
        if outcomes.weights is not None and weight_kind is None:
            # An amount, or a count that is not whole, is nearly always an average over its weight.
            is_single = (
                family.name in ("gaussian", "multinomial", "cox")
                or outcomes.trials is not None
                or (family.is_discrete and are_whole(outcomes.loss.y))
            )
            weight_kind = "frequency" if is_single and are_whole(outcomes.weights) else "precision"
        return cls(source, outcomes, outcomes.weights if weight_kind == "frequency" else None)

    @property
    def weight_kind(self) -> str | None:
        return None if self.outcomes.weights is None else "precision" if self.repeats is None else "frequency"

    @lazy
    def count(self) -> float:
        """The number of observations."""
        weights = self.outcomes.loss.weights
        count = float(np.count_nonzero(weights) if self.repeats is None else self.repeats @ (weights > 0))
        return int(count) if count.is_integer() else count

    def places(self, rows: Indices) -> Indices:
        """In the user's table."""
        return rows if self.kept is None else self.kept[rows]

    def repeats_of(self, rows: Indices | slice) -> Floats:
        return np.ones_like(self.outcomes.loss.y[rows]) if self.repeats is None else self.repeats[rows]

    def per_observation(self, weighted: Floats) -> Floats:
        """Divides each row's value among its repeats."""
        return weighted if self.repeats is None else weighted / np.where(self.repeats > 0, self.repeats, 1)

    def precisions(self) -> Floats:
        """What each observation's variance is divided by: its trials, and its weight unless that repeats it."""
        return self.per_observation(self.outcomes.loss.weights * self.outcomes.total_weight)

    def log_likelihood(self, family: Family, deviance: float) -> float:
        outcomes, used = self.outcomes, self.outcomes.loss.weights > 0
        y, trials = outcomes.loss.y[used], None if outcomes.trials is None else outcomes.trials[used]
        # A weight can divide a dispersion. Where that is fixed, it can only multiply the log density.
        powers = self.repeats if family.estimates_dispersion else outcomes.weights
        powers = np.ones_like(y) if powers is None else powers[used]
        if not family.estimates_dispersion:
            return float(powers @ by_row(family.saturated_log_density, y, trials, 1.0) - deviance / 2)
        precisions = self.precisions()[used]
        if not (dispersion := family.likelihood_dispersion(y, precisions, powers, deviance)):
            return math.inf
        return float(
            powers @ by_row(family.saturated_log_density, y, trials, dispersion / precisions)
            - deviance / dispersion / 2
        )

    def has_outcomes_of(self, other: Rows) -> bool:
        ours, theirs = self.outcomes, other.outcomes
        used, same_size = ours.loss.weights > 0, len(ours.loss.y) == len(theirs.loss.y) and self.count == other.count
        return (
            same_size
            and (self.kept is None or other.kept is None or np.array_equal(self.kept, other.kept))
            and math.isclose(ours.total_weight, theirs.total_weight)
            and np.allclose(ours.loss.weights, theirs.loss.weights, rtol=1e-12, atol=0)
            and np.allclose(ours.loss.y[used], theirs.loss.y[used], rtol=1e-12, atol=0)
            and (
                not (ours.loss.family.joins_rows and theirs.loss.family.joins_rows)
                or np.array_equal(ours.loss.constants, theirs.loss.constants)
            )
        )

    def run(self, schema: Schema, estimate: Estimate, job: Callable[[Evaluated], Result]) -> Result:
        """Runs `job` on the fit, once these rows have proved to be the ones that it was made on."""
        with Progress(self.progress) as progress:
            return self.on_design(
                schema,
                lambda design: job(self._evaluate(design, schema.family, schema.feature_names, estimate, progress)),
            )

    def on_design(self, schema: Schema, job: Callable[[Design], Result]) -> Result:
        if (X := self.source) is None:
            refuse()
        if schema.layout is not None:
            with np.errstate(all="ignore"):
                X = schema.layout.encoding.matrix(X)
        return run_on(X, self.n_jobs, job, may_be_empty=True)

    def _evaluate(
        self, design: Design, family: Family, names: Sequence[str], estimate: Estimate, progress: Progress
    ) -> Evaluated:
        if (design.n_rows, design.n_columns) == (len(self.outcomes.loss.y), len(names)):
            sample = checked_sample(design, replace(self.outcomes.loss, family=family), names, estimate.has_intercept)
            columns = sample.columns(np.arange(len(names)))
            likelihood = Likelihood(columns, sample.loss, Basis.of(estimate.kept, columns.width), estimate.firth_weight)
            position = likelihood.at(estimate.point)
            moved = np.abs([sample.centre - estimate.centre, sample.scale - estimate.scale]) / estimate.scale
            if (moved <= 1e-9 + 1e-14 * np.abs(estimate.centre / estimate.scale)).all() and (
                abs(position.objective - estimate.objective) <= estimate.blur
            ):
                return Evaluated(self, sample, likelihood, position, estimate, progress)
        raise InputError("these are not the rows that the model was fitted on, or X has been changed since the fit")

    @property
    def frame(self) -> Frame:
        assert isinstance(self.source, Frame)
        return self.source


@dataclass(frozen=True, eq=False)
class Estimate(Frozen):
    """The coefficients of Z, which is a column of ones and then (X − centre) / scale."""

    point: Floats
    centre: Floats
    scale: Floats
    has_intercept: bool
    kept: Indices
    """The positions that are not aliased."""
    nulls: Floats
    """Combinations of Z that are 0 on the training rows."""
    firth_weight: float
    objective: float
    blur: float
    """A bound on the objective's rounding error."""

    def in_user_units(self, points: Floats) -> Floats:
        """The intercept and the coefficients of X, for each of `points`."""
        coefs = points[..., 1:] / self.scale
        return np.concatenate([points[..., :1] - (coefs @ self.centre)[..., None], coefs], axis=-1)

    def functionals(self, positions: Indices) -> Floats:
        """The rows that give `in_user_units` at `positions`, when they multiply a point."""
        rows = np.zeros((len(positions), len(self.point)))
        rows[np.arange(len(positions)), positions] = np.append(1, 1 / self.scale)[positions]
        rows[positions == 0, 1:] = -self.centre / self.scale
        return rows

    def squared_lengths(self, rows: NewRows, matrix: Floats) -> Floats:
        """‖matrix·z‖² for each new row z."""
        if not rows.design.n_rows:
            return np.empty(0)
        centre, scale, index = self.centre, self.scale, np.arange(rows.design.n_columns)
        if rows.column_map is not None:
            raw = self.in_user_units(matrix)
            matrix = np.hstack([raw[:, :1], raw[:, 1:] @ rows.column_map.T])
            centre, scale = np.zeros(len(index)), np.ones(len(index))
        return rows.design.columns(index, centre, scale, once=True).squared_lengths(matrix)

    def inestimable_rows(self, rows: NewRows) -> Indices:
        mixes = np.random.default_rng(0).standard_normal((2, len(self.nulls))) @ _unit(self.nulls)
        rounding = 1e-13 * np.abs(self.centre / self.scale).max()
        return np.flatnonzero(rows.padded(self.squared_lengths(rows, mixes)) > (10 * _ESTIMABLE + rounding) ** 2)


def is_estimable(functionals: Floats, nulls: Floats) -> Flags:
    """Whether each has the same value for all coefficients that fit equally well, which differ by the `nulls`."""
    return np.linalg.norm(functionals @ _unit(nulls).T, axis=1) <= _ESTIMABLE * np.linalg.norm(functionals, axis=1)


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Evaluated:
    rows: Rows
    sample: Sample
    likelihood: Likelihood
    position: Position
    estimate: Estimate
    progress: Progress

    @property
    def family(self) -> Family:
        return self.likelihood.loss.family

    @property
    def total_weight(self) -> float:
        return self.rows.outcomes.total_weight

    @property
    def information(self) -> Information:
        if (information := self.likelihood.inform(self.position)) is None:
            raise InputError("the fit did not converge, and its information matrix is singular")
        return information

    def for_each(self, refit: Callable[[Evaluated, Any], Result], items: Any) -> list[Result]:
        self.progress.expect(len(items))
        results = []
        for item in items:
            results.append(refit(self, item))
            self.progress.advance(1)
        return results

    @lazy
    def root(self) -> Floats:
        """M, with MᵀM the inverse of the information per unit of weight."""
        return self.information.inverse_root()

    @lazy
    def eta(self) -> Floats:
        return self.likelihood.eta(self.estimate.point)

    @lazy
    def leverages(self) -> Floats:
        """The diagonal of the hat matrix, for one observation of each row."""
        by_rows = self.position.curvatures * self.likelihood.columns.squared_lengths(self.root)
        leverages = self.rows.per_observation(by_rows)
        return np.where(leverages > 1 - 1e-9, 1, leverages)
