"""Checks a call's data and options once, at the edge, and turns them into the solver's terms."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riata import checks, families, pairings
from riata.arrays import Array, Floats, Indices, read_only
from riata.design import Design, Moments, as_design
from riata.errors import InputError
from riata.families import Loss
from riata.lazy import lazy
from riata.options import PenaltyOptions
from riata.outcomes import Outcomes
from riata.penalties import ElasticNet, Form
from riata.per_column import factors_and_bounds, group_labels
from riata.preparation import Prepared
from riata.recipe import Recipe
from riata.solve import Problem, Sample, adaptive_weights, sample_of, with_learnt_settings
from riata.tables import Layout
from riata.z_scores import Expansion, outliers

MOST_LAMBDAS = 100_000
SEARCHED_BLENDS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Inputs:
    """One training set. All that is learnt from the data, but for a factor's levels, comes from its rows."""

    design: Design
    matrix: Any
    names: Sequence[str]
    outcomes: Outcomes
    scored: Outcomes
    """With the rows that `z_limit` leaves out of training. They still count when they are held out."""
    factors: Floats
    lower: Floats
    upper: Floats
    form: Form
    blends: tuple[float, ...]
    options: PenaltyOptions
    prepared: Prepared
    call: str
    layout: Layout | None
    expansion: Expansion | None = None
    n_outliers: int = 0
    is_learnt: bool = False
    """Whether the matrix or the rows may differ from those that were given."""
    is_stepwise: bool = False
    _penalties: dict[float, ElasticNet] = field(default_factory=dict, init=False)  # by mix, shared between folds

    @classmethod
    def check(
        cls, design: Design, prepared: Prepared, options: PenaltyOptions, call: str, *, is_search: bool = False
    ) -> Inputs:
        checks.whole_number(options.seed, "seed", 0)
        checks.number(options.tol, "tol", 1e-16, 0.1)
        names = prepared.names(design)
        outcomes = Outcomes.check(design.n_rows, families.resolve(options.family, options.link), prepared.per_row)
        layout, expansion = prepared.layout, _plan_z_scores(design, names, outcomes, prepared, options)
        names = expansion.names() if expansion else names
        factors, lower, upper = factors_and_bounds(options, names, layout.encoding.groups() if layout else {})
        if expansion:
            is_out, (left, right) = np.isinf(factors[expansion.columns]), expansion.pairs
            factors[len(expansion.plain_names) :][is_out[left] | is_out[right]] = np.inf
        if options.corrected and any((np.isfinite(bound) & (bound != 0)).any() for bound in (lower, upper)):
            raise InputError("corrected=True would take coefficients past their bounds; only bounds of 0 go with it")
        labels = group_labels(options.feature_groups, names, layout.encoding if layout else None)
        form = pairings.form_of(options, outcomes.loss.family, labels)
        penalty = factors, lower, upper, form, _blends(options, is_search)
        inputs = cls(design, prepared.matrix, names, outcomes, outcomes, *penalty, options, prepared, call, layout)
        pairings.require_options(
            options, outcomes.loss.family, form, has_bounds=inputs.has_bounds, fit_intercept=prepared.fit_intercept
        )
        return (replace(inputs, expansion=expansion)._learnt(design) if inputs.uses_z_scores else inputs)._tuned()

    def require_pairing(self, feature: str) -> None:
        pairings.require_pairing(feature, self.outcomes.loss.family, self.form)

    @lazy
    def loss(self) -> Loss:
        return self.outcomes.solver_loss

    @property
    def has_bounds(self) -> bool:
        is_given = self.options.lower is not None or self.options.upper is not None
        return is_given and bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @property
    def uses_z_scores(self) -> bool:
        return self.options.degree == 2 or self.options.z_limit is not None

    @property
    def _has_learnt_matrix(self) -> bool:
        return self.prepared.bound is not None and self.prepared.bound.depends_on_rows

    @property
    def copies_in_folds(self) -> bool:
        return self._has_learnt_matrix or self.uses_z_scores

    @property
    def learns_in_folds(self) -> bool:
        """Whether a fold needs more than other weights."""
        return self.copies_in_folds or bool(self.outcomes.loss.family.learnt_settings)

    def trained_on(self, uses: Array) -> Inputs:
        """These inputs with each row as often as it is used. The others keep their places, with a weight of 0."""
        scored, layout, matrix = self.scored.repeated(uses), self.layout, self.prepared.matrix
        if self.prepared.bound and self._has_learnt_matrix:
            layout, matrix = self.prepared.bound.relearnt(scored.row_weights)
        design = (
            as_design(self.design.like(matrix), self.design.workers)
            if self._has_learnt_matrix or self.expansion
            else self.design
        )
        return replace(self, scored=scored, layout=layout, matrix=matrix)._learnt(design)._tuned()

    def part(self, uses: Array) -> Inputs:
        """`trained_on` some rows that have not been checked to allow a fit."""
        loss = self.scored.loss
        if not loss.weights @ uses:
            raise InputError("no row is left")
        loss.family.check_estimable(loss.reweighted(loss.weights * uses))
        return self.trained_on(uses)

    def _tuned(self) -> Inputs:
        """With the family's settings learnt from these rows, if it leaves any open."""
        if not self.outcomes.loss.family.learnt_settings:
            return self

        def sample(loss: Loss) -> Sample:
            return checked_sample(self.design, loss, self.names, self.prepared.fit_intercept)

        family = with_learnt_settings(self.outcomes.loss, self.factors, sample).family
        return replace(self, outcomes=self.outcomes.under(family), scored=self.scored.under(family))

    def _learnt(self, design: Design) -> Inputs:
        """From the plain columns in `design` and `matrix`, and the rows that are `scored`."""
        outcomes, expansion, matrix, count = self.scored, self.expansion, self.matrix, 0
        if self.options.z_limit is not None:
            outcomes, count = without_outliers(outcomes, design, self.layout, self.options.z_limit)
        if expansion:
            expansion = expansion.learnt(design, outcomes.row_weights)
            design = as_design(matrix := expansion.matrix(design), design.workers)
        learnt = {"outcomes": outcomes, "expansion": expansion, "n_outliers": count, "is_learnt": True}
        return replace(self, design=design, matrix=matrix, **learnt)  # type: ignore[arg-type]

    def prefers_moments(self, lambda_count: int) -> bool:
        """Whether one pass for all covariances beats a working set, which needs only some of them."""
        design = self.design
        widest = max(2000, min(design.n_rows // 4, 5000)) if lambda_count >= 20 and not design.is_sparse else 400
        return self.loss.family.is_least_squares and design.n_columns <= min(design.n_rows, widest)

    def sample(self, moments: Moments | None) -> Sample:
        return checked_sample(self.design, self.loss, self.names, self.prepared.fit_intercept, moments)

    def posed(self, lambda_count: int) -> tuple[Inputs, Sample]:
        """The `adapted` inputs and their sample, in the form that suits so many fits."""
        loss = self.loss
        sets = [None] * self.prefers_moments(lambda_count)
        sample = self.sample(self.design.least_squares_moments(loss.y, loss.weights, sets)[0] if sets else None)
        return self.adapted(sample), sample

    def adapted(self, sample: Sample) -> Inputs:
        """With the adaptive weights that `sample` gives, if any were asked for."""
        if not self.options.adaptive:
            return self
        even = np.where(np.isinf(self.factors), np.inf, self.factors > 0)
        stated = ElasticNet.mix(0, even, self.lower, self.upper)
        return replace(self, factors=self.factors * adaptive_weights(sample, stated, self.options.standardize))

    def problem(self, sample: Sample, l1_ratio: float) -> Problem:
        if l1_ratio not in self._penalties:
            self._penalties[l1_ratio] = self.form.penalty(l1_ratio, self.factors, self.lower, self.upper)
        penalty, options = self._penalties[l1_ratio], self.options
        return Problem.pose(sample, penalty, options.standardize, options.standardize_response, float(options.tol))

    def recipe(self, sample: Sample, blend: float) -> Recipe:
        options = self.options
        is_plain = type(options.penalty_factor) is float and options.penalty_factor == 1 and not options.adaptive
        return Recipe(
            fit_intercept=bool(sample.is_centred),
            has_weights=options.weights is not None,
            total_weight=self.outcomes.total_weight,
            null_loss=sample.null_loss,
            n_used=float(sample.n_used),
            standardize=bool(options.standardize),
            standardize_response=bool(options.standardize_response),
            factors=None if is_plain else read_only(self.factors),
            lower=None if options.lower is None else read_only(self.lower),
            upper=None if options.upper is None else read_only(self.upper),
            z_limit=None if options.z_limit is None else float(options.z_limit),
            has_strata=options.strata is not None,
            is_corrected=bool(options.corrected),
            is_adaptive=bool(options.adaptive),
            is_stepwise=self.is_stepwise,
            blend=blend,
            form=self.form,
        )


def _numeric_columns(design: Design, layout: Layout | None) -> Indices:
    return layout.encoding.numeric_columns if layout else np.arange(design.n_columns)


def without_outliers(outcomes: Outcomes, design: Design, layout: Layout | None, limit: float) -> tuple[Outcomes, int]:
    """Also returns how many there were."""
    is_far = outliers(
        design, _numeric_columns(design, layout), outcomes.row_weights, limit, bool(layout and layout.fills)
    )
    outcomes = outcomes.repeated(~is_far)
    outcomes.loss.family.check_estimable(outcomes.loss, " once z_limit has removed the outliers")
    return outcomes, int(np.count_nonzero(is_far))


def _plan_z_scores(
    design: Design, names: Sequence[str], outcomes: Outcomes, prepared: Prepared, options: PenaltyOptions
) -> Expansion | None:
    degree = checks.whole_number(options.degree, "degree", 1, 2)
    if options.z_limit is not None:
        checks.number(options.z_limit, "z_limit", 1, checks.LARGEST)
    elif degree == 1:
        return None
    if design.is_sparse and not prepared.layout:
        raise InputError("degree and z_limit need z-scores, which would make a sparse X dense; pass a dense array")
    design.require_usable(names)
    if degree == 1:
        return None
    layout, weights = prepared.layout, outcomes.row_weights
    means = design.moments(weights / weights.sum())[0] if layout and layout.fills else None
    return Expansion.plan(design, names, _numeric_columns(design, layout), means)


def _blends(options: PenaltyOptions, is_search: bool) -> tuple[float, ...]:
    if options.blend is None:
        return (1.0,) if not options.relax else SEARCHED_BLENDS if is_search else (0.0,)
    if not options.relax:
        raise InputError("blend is the penalised fit's share in a relaxed one, so it needs relax=True")
    blends = checks.shares(options.blend, "blend")
    if len(blends) > 1 and not is_search:
        raise InputError("blend must be one number here; fit_cv searches over several")
    return blends


def checked_sample(
    design: Design, loss: Loss, names: Sequence[str], fit_intercept: bool, moments: Moments | None = None
) -> Sample:
    """All rows, standardised. This is the first pass over X, so it also checks X."""
    sample = sample_of(design, loss, names, fit_intercept, moments)
    size = np.abs(sample.plain.mean) + sample.plain.deviation
    if not size.max(initial=0) <= checks.LARGEST / design.n_rows or not loss.weights.all():
        design.require_usable(names)
    if (tiny := (size > 0) & (size < checks.SMALLEST)).any():
        name = names[int(tiny.argmax())]
        raise InputError(f"column {name!r} of X is smaller than the limit of {checks.SMALLEST:g}; rescale it")
    return sample


def grid(lambdas: object) -> int | Floats:
    """The size of an automatic grid, or the user's own values."""
    if lambdas is None:
        return 100
    if isinstance(lambdas, numbers.Integral):
        return checks.whole_number(lambdas, "lambdas, as a count,", 2, MOST_LAMBDAS)
    if isinstance(lambdas, numbers.Real):
        raise InputError(f"lambdas must be a count or a sequence; for one value, use [{lambdas}] or riata.fit")
    values = checks.non_negative(lambdas, "lambdas")
    if not 0 < len(values) <= MOST_LAMBDAS:
        raise InputError(f"lambdas must have from 1 to {MOST_LAMBDAS:,} values, not {len(values):,}")
    return values
