"""Clusters of correlated columns around those that a model selected."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from riata import training
from riata.arrays import Floats, Indices, spans
from riata.pairings import require_pairing
from riata.results import Model, Table
from riata.results.base import Reported
from riata.results.table import Report
from riata.results.text import counted
from riata.solve import Problem, Sample

_ENTRIES_AT_ONCE = 1 << 21
_MOST_PAIRED = 20  # members of one cluster


@dataclass(frozen=True, eq=False, repr=False)
class Grouping(Reported):
    """The result of `Model.grouping`: the clusters of correlated columns around the selected ones."""

    clusters: tuple[tuple[str, ...], ...]
    """The members of each, with the largest effect first."""
    arbitrary: tuple[int, ...]
    """The places of the clusters in which some members are selected, and others are 0."""
    table: Table
    """A row for each member, with its correlation with the first."""
    pairs: Table
    """The selected members in pairs, among the 20 largest of a cluster, with any guaranteed `bound`."""
    threshold: float
    """The least size of correlation that joins two columns."""

    _brief_rows = 40

    def summary(self, rows: int | None = None) -> Report:
        """The members, or the first `rows` of them."""
        title = f"{counted(len(self.clusters), 'cluster')} of columns with |correlation| of at least {self.threshold:g}"
        findings = [
            f"In {len(self.arbitrary):,} of them, some members are selected and others are 0. A slightly different "
            "sample could have picked the others, so report those clusters whole. A lower l1_ratio shares their effect."
        ] * bool(self.arbitrary)
        if count := int(np.isfinite(self.pairs["bound"]).sum()):
            findings.append(f"The ridge part bounds the difference within {counted(count, 'pair')}; see `pairs`.")
        return Report.of(title, [], self.table.head(rows), self.table, findings)


def grouping(model: Model, X: object, given: Mapping[str, Any], threshold: float) -> Grouping:
    require_pairing("a grouping report", model.schema.family, model.schema.recipe.form)

    def job(problem: Problem) -> Grouping:
        own = problem.sample
        sample = own if own.is_centred else Sample(own.design, own.loss, own.names, fit_intercept=True)
        effects = model.coef * sample.deviation
        clusters = [each[problem.penalty.movable[each]] for each in clusters_around(sample, effects, threshold)]
        # The dummies of one factor mirror each other, which tells nothing.
        encoding, origins = model.schema.layout and model.schema.layout.encoding, np.arange(len(effects))
        for term, span in zip(encoding.terms, encoding.spans, strict=True) if encoding else ():
            origins[span] = span.start if len(term.factors) == 1 else origins[span]
        clusters = [each for each in clusters if len(np.unique(origins[each])) > 1]
        names = tuple(tuple(model.feature_names[j] for j in members.tolist()) for members in clusters)
        members = np.concatenate([np.empty(0, np.intp), *clusters])
        with_first = [correlations(sample, each[:1], each)[0] for each in clusters]
        columns = {
            "cluster": np.repeat(np.arange(len(clusters)), list(map(len, clusters))),
            "coefficient": model.coef[members],
            "per_std": effects[members],
            "correlation": np.concatenate([np.empty(0), *with_first]),
        }
        table = Table("column", [name for cluster in names for name in cluster], columns)
        arbitrary = tuple(k for k, each in enumerate(clusters) if not effects[each].all())
        return Grouping(names, arbitrary, table, _pairs(model, problem, sample, clusters), threshold)

    return training.on_rows(training.rows_of(model.schema, X, given), model, job)


def correlations(sample: Sample, some: Indices, others: Indices) -> Floats:
    values = sample.columns(some, once=True).all_rows().transposed()[1:]
    return sample.gradients(others, values * sample.loss.weights).clip(-1, 1)


def clusters_around(sample: Sample, effects: Floats, threshold: float) -> list[Indices]:
    """Joins each selected column to all that it is correlated with, a few columns at a time."""
    from scipy.sparse.csgraph import connected_components

    count, selected = len(effects), effects.nonzero()[0]
    labels = everything = np.arange(count)
    for span in spans(len(selected), _ENTRIES_AT_ONCE // max(count, sample.design.n_rows)) if len(selected) else ():
        rows, others = (np.abs(correlations(sample, selected[span], everything)) >= threshold - 1e-12).nonzero()
        links = sparse.coo_array(
            (np.ones(len(rows), bool), (labels[selected[span][rows]], labels[others])), (count,) * 2
        )
        labels = connected_components(links, directed=False)[1][labels]
    members = np.flatnonzero(np.bincount(labels, minlength=1)[labels] > 1)
    members = members[np.lexsort([-np.abs(effects[members]), labels[members]])]
    clusters = np.split(members, 1 + np.diff(labels[members]).nonzero()[0]) if len(members) else []
    return sorted(clusters, key=lambda each: -abs(effects[each[0]]))


def _pairs(model: Model, problem: Problem, sample: Sample, clusters: list[Indices]) -> Table:
    effects, names = model.coef * sample.deviation, model.feature_names
    found = [np.empty((3, 0))]
    for cluster in clusters:
        if len(chosen := cluster[effects[cluster] != 0][:_MOST_PAIRED]) > 1:
            i, j = np.triu_indices(len(chosen), 1)
            found.append(np.array([chosen[i], chosen[j], correlations(sample, chosen, chosen)[i, j]]))
    *places, correlation = np.hstack(found)
    left, right = np.array(places, np.intp)
    columns = {
        "correlation": correlation,
        "difference": np.abs(effects[left] - np.sign(correlation) * effects[right]),
        "bound": _bounds(model, problem, left, right, correlation),
    }
    labels = [f"{names[i]}, {names[j]}" for i, j in zip(left.tolist(), right.tolist(), strict=True)]
    return Table(
        "pair", labels, columns, "Coefficients are per standard deviation. A negative correlation flips one sign."
    )


def _bounds(model: Model, problem: Problem, left: Indices, right: Indices, correlation: Floats) -> Floats:
    """Zou and Hastie's, or NaN where its conditions fail."""
    sample, penalty, recipe = problem.sample, problem.penalty, model.schema.recipe
    if not (sample.family.is_least_squares and sample.fit_intercept and recipe.blend == 1) or penalty.rest.any():
        return np.full(len(left), np.nan)
    ridge, is_inside = (
        model.lam * penalty.ridge[left],
        (problem.stated.lower < model.coef) & (model.coef < problem.stated.upper),
    )
    holds = (model.coef[left] * model.coef[right] * correlation > 0) & (ridge > 0) & is_inside[left] & is_inside[right]
    for weights in penalty.lasso, penalty.ridge:
        holds &= np.isclose(weights[left], weights[right], rtol=1e-12, atol=0)
    bound = sample.y_spread * np.sqrt(2 * (1 - np.abs(correlation))) / ridge
    return np.where(holds, bound * (1 + ridge * recipe.is_corrected), np.nan)
