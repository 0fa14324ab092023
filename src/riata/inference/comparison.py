"""Tests between nested models."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riata.arrays import Floats, Indices
from riata.design import Columns
from riata.errors import InputError
from riata.families import Family, Loss, NegativeBinomial
from riata.inference import profile
from riata.inference.rows import Evaluated
from riata.inference.significance import Test
from riata.results import Schema
from riata.solve import TOL, Basis, estimate, factorise


@dataclass(frozen=True)
class Span:
    """A term's positions in Z."""

    name: str
    positions: Indices
    is_marginal: bool = False
    """Whether an interaction contains it. Dropping it alone would then test something that depends on the coding."""


def term_spans(schema: Schema) -> list[Span]:
    if schema.layout is None:
        return [Span(name, np.array([1 + j])) for j, name in enumerate(schema.feature_names)]
    terms = schema.layout.encoding.terms
    interactions = [set(term.factors) for term in terms if len(term.factors) > 1]
    return [
        Span(term.name, 1 + np.arange(span.start, span.stop), any(set(term.factors) < other for other in interactions))
        for term, span in zip(terms, schema.layout.encoding.spans, strict=True)
    ]


class Dropped(NamedTuple):
    df: int
    deviance: float
    family: Family


def without(fit: Evaluated, span: Span) -> Dropped:
    """Refits without a term. Columns that it had made aliased come back, so `df` may be under its width."""
    columns, point, held = fit.likelihood.columns, fit.estimate.point, np.intersect1d(span.positions, fit.estimate.kept)
    root = fit.root[:, held]
    near = point - np.linalg.lstsq(root.T, point[held])[0] @ fit.root  # the best point of the quadratic model
    near[span.positions] = 0
    free = ~np.isin(np.arange(1, columns.width), span.positions)
    try:
        solution, rank = estimate(fit.sample, columns, free, TOL, near=near)
    except InputError:  # without it, no means are in range
        return Dropped(len(held), math.nan, fit.family)
    deviance = 2 * fit.total_weight * solution.position.loss if solution.converged else math.nan
    return Dropped(len(fit.estimate.kept) - len(rank.kept), deviance, solution.likelihood.loss.family)


def penalised_test(fit: Evaluated, positions: Indices) -> Test:
    """Firth's likelihood-ratio test that the coefficients at `positions` are 0, under the full model's penalty."""
    held = np.intersect1d(positions, fit.estimate.kept)
    rise = profile.rise_at_zero(fit, fit.estimate.functionals(held)) if len(held) else math.nan
    return Test.of("Penalised likelihood-ratio test", 2 * fit.total_weight * rise, len(held))


def wald_test(values: Floats, root: Floats, df_residual: float) -> Test:
    """That `values`, whose covariance is rootᵀ·root, are all 0."""
    lengths = np.linalg.norm(root, axis=0)
    if not (len(values) and (lengths > 0).all()):
        return Test.of("Wald test", math.nan, len(values), df_residual)
    white, _, rank, _ = np.linalg.lstsq((root / lengths).T, values / lengths, rcond=1e-7)
    return Test.of("Wald test", white @ white if rank == len(values) else math.nan, len(values), df_residual)


def extra_settings(small: Family, large: Family) -> int:
    """How many more settings `large` learns. Raises `InputError` unless it can become `small`."""
    if isinstance(large, NegativeBinomial) and large.learnt_settings:
        if small == large.limit or (isinstance(small, NegativeBinomial) and small.link == large.link):
            return 1 - small.learnt_settings
    elif small == large:
        return 0
    if (small.title, small.link) == (large.title, large.link):
        raise InputError(f"the fits are not nested: one is {small!r}, and the other {large!r}")
    raise InputError(
        f"the fits are not nested: one is {small.title} with the {small.link} link, and the other {large.title} with "
        f"the {large.link} link; compare their AIC"
    )


def probes(fit: Evaluated) -> Floats:
    """The offset, then two random combinations of the columns. A span that holds those holds all the columns."""
    mixes = np.random.default_rng(0).standard_normal((2, len(fit.root))) @ fit.root
    offset = fit.likelihood.loss.offset
    return np.vstack(
        [np.zeros(len(fit.sample.loss.y)) if offset is None else offset, fit.likelihood.columns.times(mixes)]
    )


def spans_all(columns: Columns, loss: Loss, basis: Basis, targets: Floats) -> bool:
    """Whether a model can produce the first of `targets` exactly, and can add each of the others."""
    information = factorise(columns, loss.weights, basis)
    assert information is not None
    sizes, rests = targets**2 @ loss.weights, targets.copy()
    if loss.offset is not None:
        rests[0] -= loss.offset
        sizes[0] += loss.offset**2 @ loss.weights
    for rest in rests:
        rest -= columns.times(information.regress(columns, loss.weights * rest)[None])[0]
    return bool((rests**2 @ loss.weights <= 1e-10 * sizes).all())


def at_the_edge(test: Test) -> Test:
    """The Poisson family is the edge of the negative binomial's range, where the statistic is an even mixture of χ²."""
    fewer = Test.of(test.name, test.statistic, test.df - 1).p_value if test.df > 1 else float(test.statistic == 0)
    return replace(test, p_value=(test.p_value + fewer) / 2)


def columns_of(tests: Sequence[Test], df_residual: float) -> dict[str, Floats]:
    name = "chi_squared" if math.isinf(df_residual) else "F"
    return {name: np.array([test.statistic for test in tests]), "p_value": np.array([test.p_value for test in tests])}
