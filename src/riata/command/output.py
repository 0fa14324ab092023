"""What the command prints: results as JSON, and the library's messages in the command's terms."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any

import riata
from riata.discovery import Finding
from riata.errors import InputError, with_rows
from riata.inference import JointGLM
from riata.results import Schema

_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")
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
    (r"\bfalse_selections\b", "--false-selections"),
    (r"\briata\.debias, sample_split and stability\b", "riata infer"),
    (r'\bdevice="(\w+)"', r"--device \1"),
    (r"^columns names\b", "--columns names"),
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


def text_suffix(out: Path | None) -> str:
    if (suffix := out.suffix.lower() if out else "") in (".parquet", ".xlsx", ".xls", ".npy", ".gz"):
        raise InputError(f"the rows are written as text, so --out cannot be a {suffix} file; use .csv or .tsv")
    return suffix


def delimited(columns: dict[str, list[Any]], suffix: str, *, has_header: bool) -> str:
    out = io.StringIO()
    # With CRLF as the line end, a cell that holds either of those characters is quoted.
    writer = csv.writer(out, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\r\n")
    if has_header:
        writer.writerow(map(_cell, columns))
    writer.writerows(zip(*(map(_cell, values) for values in columns.values()), strict=True))
    return out.getvalue().replace("\r\n", "\n")


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return "'" + value if _LIKE_A_FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value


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
    return {"target": target, **_of_schema(cv.schema), **search, **choices}


def describe_comparison(comparison: riata.Comparison) -> dict[str, Any]:
    table, best = comparison.table, comparison.best
    methods = {name: table.row(name) | {"folds": comparison[name].fold_errors.tolist()} for name in table.labels}
    return {"measure": comparison[best].measure, "best": best, "methods": methods, "skipped": dict(comparison.skipped)}


def _by_label(table: riata.Table) -> dict[str, dict[str, Any]]:
    columns = {name: values.tolist() for name, values in table.columns.items()}
    return {label: {name: values[j] for name, values in columns.items()} for j, label in enumerate(table.labels)}


def describe_finding(found: Finding, method: str) -> dict[str, Any]:
    summary = found.summary()
    figures = {
        name: getattr(found, name) for name in ("converged", "threshold", "bound", "n_failed") if hasattr(found, name)
    }
    terms = _by_label(summary.table)
    return {"method": method, **_of_schema(found.schema), **figures, "terms": terms, "findings": list(summary.findings)}


def describe_glm(glm: riata.GLM) -> dict[str, Any]:
    summary = glm.summary()
    deviances = "deviance", "null_deviance", "df_residual", "dispersion"
    figures = "link", "converged", *deviances, "shape", "log_likelihood", "aic", "bic"
    return {
        **_of_schema(glm.schema),
        **{name: getattr(glm, name) for name in figures},
        "terms": _by_label(summary.table),
        **({"concordance": glm.concordance} if isinstance(glm, JointGLM) and not glm.outputs else {}),
        "diagnoses": list(map(in_command_terms, summary.findings)),
    }
