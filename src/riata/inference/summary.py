"""What a `GLM` says about itself."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.errors import InputError, listing
from riata.families import Binomial, Cox, Family, NegativeBinomial, Poisson
from riata.inference import comparison, diagnoses, profile
from riata.inference.existence import allows_firth
from riata.inference.residuals import Influence
from riata.inference.rows import Evaluated
from riata.inference.significance import Test, critical_value, ratio, two_sided
from riata.results import Report, Table
from riata.results.table import number
from riata.results.text import counted

if TYPE_CHECKING:
    from riata.inference.glm import GLM

_MOST_FIRTH_WORK = 2e7  # rows times coefficients squared; a summary's profiles then take a few seconds at most


class Inspection(NamedTuple):
    """What a summary needs of the training rows."""

    vif: Table
    influence: Influence | None
    profiles: Floats | None
    """For Firth's fit, each estimate's penalised likelihood-ratio p-value and 95% limits."""

    @classmethod
    def of(cls, fit: Evaluated, glm: GLM) -> Inspection:
        kept, profiles = fit.estimate.kept, None
        if (
            glm.firth
            and glm.converged
            and not glm._covariance.is_robust
            and (len(fit.eta) + 5000) * len(kept) ** 2 <= _MOST_FIRTH_WORK
        ):
            profiles, rise = np.full((len(fit.estimate.point), 3), np.nan), critical_value(0.95, math.inf) ** 2 / 2
            profiles[kept, 0] = [test.p_value for test in fit.for_each(comparison.penalised_test, kept[:, None])]
            profiles[kept, 1:] = profile.limits(fit, fit.estimate.functionals(kept), rise / fit.total_weight)
            profiles = profiles[glm._first :]
        influence = Influence.of(fit, glm.dispersion) if glm.df_residual > 0 and not _is_perfect(glm) else None
        return cls(diagnoses.variance_inflation(fit, comparison.term_spans(glm.schema)), influence, profiles)


def _is_perfect(glm: GLM) -> bool:
    return glm.schema.family.estimates_dispersion and glm.deviance <= 1e-24 * glm.null_deviance


def ratio_name(family: Family) -> str | None:
    if family.joins_rows:
        return "hazard_ratio"
    if family.link != "log":
        return {"logit": "odds_ratio", "cloglog": "hazard_ratio"}.get(family.link)
    if isinstance(family, Poisson | NegativeBinomial):
        return "rate_ratio"
    return "risk_ratio" if isinstance(family, Binomial) else "mean_ratio"


def ratio_columns(name: str, estimates: Floats, limits: Floats) -> dict[str, Floats]:
    with np.errstate(over="ignore"):
        return {name: np.exp(estimates), "lower": np.exp(limits[:, 0]), "upper": np.exp(limits[:, 1])}


def wald_columns(name: str, values: Floats, errors: Floats, df: float) -> dict[str, Floats]:
    statistics = ratio(values, errors)
    return {
        name: values,
        "std_error": errors,
        "z" if math.isinf(df) else "t": statistics,
        "p_value": two_sided(statistics, df),
    }


def report(glm: GLM, rows: int | None) -> Report:
    try:
        inspection, problem = glm._inspection, ""
    except InputError as error:
        inspection, problem = None, f"Collinearity and influence were not checked: {error}."
    profiles = inspection.profiles if inspection else None
    columns = wald_columns("estimate", glm._identified, glm.std_errors, glm._covariance.df)
    limits = glm.conf_int() if profiles is None else profiles[:, 1:]
    if profiles is not None:
        columns = {"estimate": columns["estimate"], "std_error": glm.std_errors, "lr_p_value": profiles[:, 0]}
    full = shown = columns | {"lower": limits[:, 0], "upper": limits[:, 1]}
    if (name := ratio_name(glm.schema.family)) is not None:
        shown = columns | (ratios := ratio_columns(name, glm._identified, limits))
        full = full | {name: ratios[name], "ratio_lower": ratios["lower"], "ratio_upper": ratios["upper"]}
    note = " ".join(_notes(glm, name, profiles is not None, len(glm.terms[rows:]) if rows is not None else 0))
    brief = Table("term", glm.terms[:rows], {key: values[:rows] for key, values in shown.items()}, note)
    findings = _findings(glm, inspection) + [problem] * bool(problem)
    return Report.of(title(glm), _facts(glm), brief, Table("term", glm.terms, full), findings, "Diagnoses")


def title(glm: GLM) -> str:
    schema, penalty = glm.schema, " and Firth's penalty" if glm.firth else ""
    kind = (
        f"model with {schema.family.ties.title()}'s ties"
        if isinstance(schema.family, Cox)
        else f"GLM with the {glm.link} link"
    )
    text = f"{schema.family.title} {kind}{penalty}, on {counted(schema.n_rows, 'row')}"
    return f"{text}: {schema.layout.formula}" if schema.layout and schema.layout.formula else text


def _facts(glm: GLM) -> list[str]:
    family = glm.schema.family
    status = f"converged in {counted(len(glm.history) - 1, 'iteration')}" if glm.converged else "NOT CONVERGED"
    facts = [
        f"deviance {number(glm.deviance, 4)} on {number(glm.df_residual)} df "
        f"(null {number(glm.null_deviance, 4)} on {number(glm.df_null)}), {status}"
    ]
    if (concordance := getattr(glm, "concordance", None)) is not None:
        strata = f" in {len(glm.baseline.runs):,} strata" * (len(glm.baseline.runs) > 1)
        overall = Test.of("Against no columns", glm.null_deviance - glm.deviance, glm.rank)
        facts = [
            f"{number(glm.findings.events)} events{strata}, concordance {concordance:.3f}, {status}",
            repr(overall),
        ]
    figures = [f"dispersion {number(glm.dispersion, 4)}"] if family.estimates_dispersion else []
    if glm.shape is not None:
        error = glm.shape_std_error
        figures.append(
            f"shape {number(glm.shape, 4)}"
            + ("" if error is None or math.isnan(error) else f" (std error {number(error, 3)})")
        )
    if math.isfinite(glm.log_likelihood):
        figures.append(f"log-likelihood {glm.log_likelihood:,.2f}, AIC {glm.aic:,.2f}, BIC {glm.bic:,.2f}")
    return [*glm.schema.on_rows, *facts, ", ".join(figures)]


def on_event(glm: GLM) -> list[str]:
    labels = [0, 1] if glm.classes is None else glm.classes.tolist()
    if glm.outputs:
        return [f"Each class is set against {labels[0]!r}."]
    return [] if labels == [0, 1] else [f"The event is {glm.schema.event}."]


def _on_references(glm: GLM) -> list[str]:
    references = glm.schema.layout.encoding.references() if glm.schema.layout else {}
    named = [f"{factor.text} is {level!r}" for factor, level in references.items()]
    return [f"The reference for {', for '.join(named[:8])}."] * bool(named)


def _notes(glm: GLM, ratio_name: str | None, has_profiles: bool, hidden: int) -> list[str]:
    covariance, notes = glm._covariance, [f"... and {hidden:,} more; summary() lists all."] * bool(hidden)
    subject = f"the {ratio_name.replace('_', ' ')}" if ratio_name else "the estimate"
    notes.append(f"Limits are 95% {'profile' if has_profiles else 'Wald'} ones for {subject}.")
    if has_profiles:
        notes.append("They and the p-values come from the penalised likelihood.")
    elif glm.firth and not covariance.is_robust:
        notes.append('Under separation, trust conf_int(method="profile") and drop_terms() over them.')
    notes += on_event(glm) + _on_references(glm)
    if covariance.n_clusters:
        notes.append(f"Standard errors are clustered, on {covariance.n_clusters:,} clusters.")
    elif covariance.is_robust:
        notes.append(f"Standard errors are robust ({covariance.kind}).")
    if glm.weight_kind == "frequency":
        notes.append(
            f"Weights repeat rows, for {number(glm.n_observations)} in all. "
            'If they divide variances, use weight_kind="precision".'
        )
    elif glm.weight_kind == "precision":
        notes.append("Weights divide variances, and do not repeat rows.")
    return notes


def _findings(glm: GLM, inspection: Inspection | None) -> list[str]:
    covariance, family = glm._covariance, glm.schema.family
    lines = [] if glm.converged else [f"Do not rely on these numbers: {glm.findings.failure}."]
    if glm.schema.layout and glm.schema.layout.fills:
        lines.append(
            "Imputation: filled-in values count as known, so estimates may be biased and their errors too small."
        )
    if glm.aliased:
        lines.append(
            f"Aliased: the other columns span {listing(glm.aliased)}, which cannot be estimated and count as 0."
        )
    if family.estimates_dispersion and (glm.df_residual <= 0 or _is_perfect(glm)):
        lines.append(
            "Perfect fit: nothing is left from which to estimate the dispersion, so errors and tests mean nothing."
        )
    if covariance.is_degenerate or (covariance.is_robust and np.isnan(covariance.root).any()):
        unit = "cluster" if covariance.n_clusters else "row"
        lines.append(
            f"One {unit} alone: some estimate, such as the effect of a level or a flag, rests on a single {unit}. "
            "Its robust standard error is far too small; ignore its test."
        )
    lines += diagnoses.on_edge(glm.findings)
    lines += diagnoses.on_goodness_of_fit(glm.findings)
    lines += diagnoses.on_dispersion(glm.findings, family, covariance.is_robust)
    slopes = int(np.isfinite(glm._identified[glm._slopes]).sum()) // max(len(glm.outputs) - 1, 1)
    lines += diagnoses.on_sample_size(
        glm.findings, slopes, covariance.n_clusters, allows_firth(family) and not glm.firth
    )
    if family.joins_rows:
        lines.append("Not checked: that each hazard ratio is the same at all times.")
    if inspection is not None:
        has_interactions = any(span.is_marginal for span in comparison.term_spans(glm.schema))
        if glm._estimate.has_intercept:  # without one, the factors mostly measure the columns' means
            lines += diagnoses.on_collinearity(inspection.vif, has_interactions)
        lines += diagnoses.on_influence(inspection.influence) if inspection.influence else ()
    return lines
