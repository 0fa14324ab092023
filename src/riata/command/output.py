"""What the command prints: results as JSON, and the library's messages in the command's terms."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import riata
from riata.errors import with_rows
from riata.inference import JointGLM
from riata.results import Schema

_SPELLINGS = (
    (r"\b(drop|categorical)=\[('(?:[^'\\]|\\.)*')\]", r"--\1 \2"),
    (r'\b(family=)"(\w+)"(\s+or\s+)"(\w+)"', r'\1"\2"\3\4'),
    (r'\b(missing|unseen|family|covariance|measure|folds|penalty)="(\w+)"', r"--\1 \2"),
    (r'\bweight_kind="(\w+)"', r"--weight-kind \1"),
    (r"\bfamily=riata\.Tweedie\(([\d.]+)\)", r"--family tweedie --power \1"),
    (r"\b(firth|relax|corrected|adaptive)=True", r"--\1"),
    (r"\bdegree=", "--degree "),
    (r"\bz_limit=", "--z-limit "),
    (r"\b(drop|exposure|offset|clusters|strata)=(?=\s|$)", r"--\1"),
    (r"(?<=with )fit_cv\b|(?<=; )fit_cv\b", "riata fit"),
    (r"\bfeature_groups names\b", "--group names"),
    (r"\bfeature_groups\b", "--group or --group-terms"),
    (r"\blasso_share\b", "--lasso-share"),
    (r"\bpenalty_factor names\b", "--unpenalised names"),
)


def in_command_terms(text: str) -> str:
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def renumbered(message: str, above: int = 0) -> str:
    """The library counts a table's rows from 0; a person counts a file's from 1."""
    return with_rows(message, lambda row: f"data row {row + above + 1}")


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so those are null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=indent)


def _of_schema(schema: Schema) -> dict[str, Any]:
    classes = None if schema.classes is None else schema.classes.tolist()
    return {
        "family": schema.family.name,
        **schema.family.settings,
        "classes": classes,
        "rows": schema.n_rows,
        "dropped_rows": schema.n_dropped,
    }


def describe_cv(cv: riata.CV, target: object) -> dict[str, Any]:
    def choice(index: int) -> dict[str, Any]:
        model = cv.path[index]
        return {
            "lambda": model.lam,
            "error": float(cv.mean[index]),
            "se": float(cv.se[index]),
            "converged": model.converged,
            "intercept": dict(zip(model.outputs, model.intercept.tolist(), strict=True))
            if model.outputs
            else model.intercept,
            "coefficients": model.selected,
        }

    choices = {"best": choice(cv.curve.index_min), "one_se": choice(cv.curve.index_1se)}
    search = {"l1_ratio": cv.l1_ratio, "blend": cv.blend, "folds": cv.n_folds, "measure": cv.curve.measure}
    return {"target": target, **_of_schema(cv.path.schema), **search, **choices}


def describe_comparison(comparison: riata.Comparison) -> dict[str, Any]:
    table, best = comparison.table, comparison.best
    methods = {name: table.row(name) | {"folds": comparison[name].fold_errors.tolist()} for name in table.labels}
    return {"measure": comparison[best].measure, "best": best, "methods": methods, "skipped": dict(comparison.skipped)}


def describe_glm(glm: riata.GLM) -> dict[str, Any]:
    summary = glm.summary()
    figures = (
        "link",
        "converged",
        "deviance",
        "null_deviance",
        "df_residual",
        "dispersion",
        "shape",
        "log_likelihood",
        "aic",
        "bic",
    )
    columns = {name: values.tolist() for name, values in summary.table.columns.items()}
    return {
        **_of_schema(glm.schema),
        **{name: getattr(glm, name) for name in figures},
        "terms": {term: {name: values[j] for name, values in columns.items()} for j, term in enumerate(glm.terms)},
        **({"concordance": glm.concordance} if isinstance(glm, JointGLM) and not glm.outputs else {}),
        "diagnoses": list(map(in_command_terms, summary.findings)),
    }
