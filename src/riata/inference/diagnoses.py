"""Checks of a fit's assumptions, and what to say about each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from riata.arrays import Floats
from riata.errors import listing
from riata.families import Binomial, Family, NegativeBinomial, Poisson
from riata.inference.comparison import Span
from riata.inference.residuals import Influence
from riata.inference.rows import Evaluated
from riata.inference.significance import Test
from riata.results import Table
from riata.results.table import number
from riata.results.text import counted

_SIGNIFICANT = 0.05
_EXCESS_THAT_MATTERS = 1.1
_LARGE_VIF = 10
_FEW_CLUSTERS = 30
_EVENTS_PER_COEFFICIENT = 10


@dataclass(frozen=True)
class Findings:
    """What the fit showed while it had its rows."""

    goodness_of_fit: Test | None = None
    withheld: str = ""
    """Why there is no goodness-of-fit test, in a family that can have one."""
    overdispersion: Test | None = None
    n_at_edge: int = 0
    events: float = math.inf
    """The size of the rarer class."""

    @classmethod
    def of(cls, fit: Evaluated, deviance: float, pearson: float, df_residual: float) -> Findings:
        family, loss, trials = fit.family, fit.likelihood.loss, fit.rows.outcomes.trials
        found = cls(n_at_edge=_count_at_edge(fit))
        if family.estimates_dispersion or not isinstance(family, Binomial | Poisson):
            return found
        if isinstance(family, Binomial):
            if fit.rows.weight_kind != "precision":
                share = float(loss.weights @ loss.y)
                found = replace(found, events=fit.total_weight * min(share, 1 - share))
            if trials is None or trials.max() <= 1:
                return replace(found, withheld="it is not valid for 0/1 rows")
        if df_residual <= 0:
            return replace(found, withheld="no degrees of freedom are left")
        used = slice(None) if loss.weights.all() else loss.weights.nonzero()[0]
        eta, precisions, shares = fit.eta[used], fit.rows.precisions()[used], fit.rows.repeats_of(used) / fit.rows.count
        mean = family.link_function.mean(eta)
        expected = precisions * (np.minimum(mean, 1 - mean) if isinstance(family, Binomial) else mean)
        small, stretch = float(shares @ (expected < 5)), 1.0
        if small <= 0.2 + 1e-9 and expected.min() >= 1:  # Cochran's rule
            found = replace(found, goodness_of_fit=Test.of("Goodness-of-fit test", deviance, df_residual))
        else:
            counts = f"{small:.0%} are under 5" if small > 0.2 + 1e-9 else "some are under 1"
            found = replace(found, withheld=f"it needs large expected counts, and {counts}")
            # Small counts make Pearson's statistic more variable than χ², so its reference is scaled to match.
            stretch = max(1 + float(shares @ (family.excess_kurtosis(eta) / precisions)) / 2, 1)
        p_value = float(scipy.special.chdtrc(df_residual / stretch, pearson / stretch))
        return replace(found, overdispersion=Test("Overdispersion test", pearson, df_residual, p_value))

    @property
    def failure(self) -> str:
        """The message for a fit that did not converge."""
        cause = (
            "its estimate lies where some means reach the edge of their range; use the family's usual link"
            if self.n_at_edge
            else "the estimate may not exist under this family and link, or an outlier is too large for rounding"
        )
        return f"the fit did not converge (see `history`): {cause}"


def _count_at_edge(fit: Evaluated) -> int:
    if not fit.family.is_bounded:
        return 0
    eta, (low, high) = fit.eta[fit.likelihood.loss.weights > 0], fit.family.linear_range
    y, (least, most) = fit.likelihood.loss.y[fit.likelihood.loss.weights > 0], fit.family.mean_range
    is_near = np.minimum(eta - low, high - eta) < 1e-5 * np.abs(eta).mean()
    return int(np.count_nonzero(is_near & ((y <= least) | (y >= most))))


def variance_inflation(fit: Evaluated, spans: list[Span]) -> Table:
    """Fox and Monette's generalised factors, under the fit's weights. Columns are centred if there is an intercept."""
    gram, root, logs, counts = fit.information.gram, fit.root, [], []
    for span in spans:
        held = np.intersect1d(span.positions, fit.estimate.kept)
        own = gram[np.ix_(held, held)]
        if fit.estimate.has_intercept:
            own = own - np.outer(gram[0, held], gram[0, held]) / gram[0, 0]
        logs.append(np.linalg.slogdet(own)[1] + np.linalg.slogdet(root[:, held].T @ root[:, held])[1])
        counts.append(len(held))
    df, log = np.array(counts, int), np.where(counts, np.maximum(logs, 0), np.nan)
    columns = {"df": df, "vif": np.exp(log / df), "generalised_vif": np.exp(log)}
    return Table("term", tuple(span.name for span in spans), columns)


def on_edge(findings: Findings) -> Iterator[str]:
    if findings.n_at_edge:
        yield (
            f"At the edge: in {counted(findings.n_at_edge, 'row')} the fitted mean is at the limit of its range, so "
            "standard errors and tests are not valid. The family's usual link avoids this."
        )


def on_goodness_of_fit(findings: Findings) -> Iterator[str]:
    if (test := findings.goodness_of_fit) is not None:
        verdict = "There is no sign of a poor fit."
        if test.p_value < _SIGNIFICANT:
            verdict = "The model fits poorly: a term may be missing, or the counts vary more than the family allows."
        figures = f"deviance {number(test.statistic, 4)} on {number(test.df)} df, {test.verdict}"
        yield f"Goodness of fit: {figures}. {verdict}"
    elif findings.withheld:
        yield f"Goodness of fit: the chi-squared test is withheld, because {findings.withheld}."


def on_dispersion(findings: Findings, family: Family, is_robust: bool) -> Iterator[str]:
    if isinstance(family, NegativeBinomial) and family.is_learnt and family.shape == math.inf:
        yield 'Dispersion: the counts vary no more than Poisson ones, so this is the fit of family="poisson".'
    if (test := findings.overdispersion) is None:
        return
    ratio = test.statistic / test.df
    figures = f"the variance is {number(ratio, 3)} times the family's"
    if ratio < 1 / _EXCESS_THAT_MATTERS**3 and test.p_value > 0.999:
        yield f"Underdispersion: {figures}, so the standard errors are too large. Are these really counts?"
    elif ratio < _EXCESS_THAT_MATTERS:
        yield f"Dispersion: {figures}, which needs no correction."
    elif not test.p_value < _SIGNIFICANT:
        yield f"Dispersion: {figures}. That may be chance ({test.verdict}); the data is too thin to tell."
    elif is_robust:
        yield f"Overdispersion: {figures} ({test.verdict}). The robust standard errors allow for it."
    else:
        cure = '"quasibinomial"' if isinstance(family, Binomial) else '"quasipoisson" or "negative_binomial"'
        yield (
            f"Overdispersion: {figures} ({test.verdict}), so the standard errors should be about "
            f"{number(ratio**0.5, 3)} times as large. Use family={cure}."
        )


def on_sample_size(findings: Findings, slopes: int, n_clusters: int | None, can_use_firth: bool) -> Iterator[str]:
    if findings.events < _EVENTS_PER_COEFFICIENT * slopes and can_use_firth:
        yield (
            f"Few events: the rarer outcome occurs {number(findings.events, 4)} times, for "
            f"{counted(slopes, 'coefficient')}. Estimates may be too far from 0; firth=True corrects that, and "
            'conf_int(method="profile") is more accurate.'
        )
    if n_clusters is not None and n_clusters < _FEW_CLUSTERS:
        yield f"Few clusters: with {n_clusters}, the standard errors tend to be too small."


def on_collinearity(vif: Table, has_interactions: bool) -> Iterator[str]:
    values: Floats = np.nan_to_num(vif["vif"], posinf=np.inf)
    order = np.argsort(-values, kind="stable")
    if large := order[values[order] > _LARGE_VIF].tolist():
        named = ", ".join(f"{vif.labels[j]} ({number(values[j], 3)})" for j in large[:5])
        more = f" and {len(large) - 5:,} more" if len(large) > 5 else ""
        cure = "Centre the numbers that are in interactions; else drop" if has_interactions else "Drop"
        yield (
            f"Collinearity: variance inflation factors are over {_LARGE_VIF} for {named}{more}, so their separate "
            f"effects are poorly determined. {cure} or combine some of them."
        )
    elif np.count_nonzero(values) > 1:
        yield f"Collinearity: none of note; the largest variance inflation factor is {values.max():.3g}."


def on_influence(influence: Influence) -> Iterator[str]:
    if influence.rows:
        yield (
            f"Influence: Cook's distance is over 1, and up to {number(influence.largest, 3)}, in "
            f"{'rows' if len(influence.rows) > 1 else 'row'} {listing(influence.rows, 5)} (counting from 0). "
            "Check those, and see whether the conclusions hold without them."
        )
    if influence.n_decisive:
        yield f"Influence: leverage is 1 in {counted(influence.n_decisive, 'row')}, on which some estimate rests alone."
    elif not influence.rows:
        yield f"Influence: no single row sways the fit; the largest Cook's distance is {influence.largest:.2g}."
