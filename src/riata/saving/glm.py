"""What a model file holds of a `GLM` beyond its `Model`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from riata.inference import GLM, JointGLM, Test
from riata.inference.covariance import KINDS, Covariance
from riata.inference.diagnoses import Findings
from riata.inference.residuals import Influence
from riata.inference.rows import Estimate
from riata.inference.summary import Inspection
from riata.results import Model, Table
from riata.saving.archive import Record
from riata.solve import Iteration

_FIGURES = ("deviance", "null_deviance", "pearson", "dispersion", "n_observations")


def _fields(value: object, *names: str) -> dict[str, Any] | None:
    return None if value is None else {name: getattr(value, name) for name in names}


def glm_record(glm: GLM) -> dict[str, Any]:
    state, findings, test_fields = glm.__getstate__(), glm.findings, ("name", "statistic", "df", "p_value")
    return {
        **{name: state[name] for name in (*_FIGURES, "weight_kind", "shape_std_error", "log_likelihood")},
        "concordance": state.get("concordance"),
        "iterations": np.array(glm._iterations).reshape(-1, 3),
        "estimate": _fields(
            glm._estimate,
            "point",
            "centre",
            "scale",
            "has_intercept",
            "kept",
            "nulls",
            "firth_weight",
            "objective",
            "blur",
        ),
        "covariance": _fields(glm._covariance, "root", "kind", "df", "n_clusters", "is_degenerate"),
        "findings": {
            "goodness_of_fit": _fields(findings.goodness_of_fit, *test_fields),
            "overdispersion": _fields(findings.overdispersion, *test_fields),
            **{name: getattr(findings, name) for name in ("withheld", "n_at_edge", "events")},
        },
        "inspection": _inspection_record(state["_inspection"]) if "_inspection" in state else None,
    }


def read_glm(record: Record, model: Model) -> GLM:
    width, iterations = 1 + len(model.coef), record.array("iterations", None, 3)
    kind: type[GLM] = GLM
    own = dict[str, Any]()
    if not model.schema.family.is_by_row:
        kind, own = (
            JointGLM,
            {"concordance": float(record.number("concordance")) if record.has("concordance") else None},
        )
        if model.outputs:
            width = 1 + (len(model.outputs) - 1) * (len(model.coef) + model.schema.recipe.fit_intercept)
    record.require(record.get("weight_kind", object) in (None, "frequency", "precision"), "weight_kind")
    glm = kind(
        **vars(model),
        **own,
        **{name: record.number(name) for name in _FIGURES},
        weight_kind=record.fields["weight_kind"],
        shape_std_error=record.get("shape_std_error", float | None),
        findings=_read_findings(record.record("findings")),
        _iterations=tuple(Iteration(*row) for row in iterations.tolist()),
        _estimate=_read_estimate(record.record("estimate"), width),
        _covariance=_read_covariance(record.record("covariance"), width),
        _rows=None,
    )
    record.require(glm.df_residual >= 0 and 0 < glm.n_observations < math.inf, "n_observations")
    vars(glm)["log_likelihood"] = record.number("log_likelihood")
    if record.has("inspection"):
        inspection = _read_inspection(record.record("inspection"), len(glm.terms))
        vars(glm).update(_inspection=inspection, vif=inspection.vif)
    return glm


def _read_estimate(record: Record, width: int) -> Estimate:
    record.require((record.array("scale", width - 1, finite=True) > 0).all(), "scale")
    return Estimate(
        point=record.array("point", width, finite=True),
        centre=record.array("centre", width - 1, finite=True),
        scale=record.array("scale", width - 1),
        has_intercept=record.get("has_intercept", bool),
        kept=record.positions("kept", width),
        nulls=record.array("nulls", None, width, finite=True),
        **{name: record.number(name) for name in ("firth_weight", "objective", "blur")},
    )


def _read_covariance(record: Record, width: int) -> Covariance:
    record.require(record.get("kind", str) in KINDS, "kind")
    extras = record.get("n_clusters", int | None), record.get("is_degenerate", bool)
    return Covariance(record.array("root", None, width), record.fields["kind"], record.number("df"), *extras)


def _read_findings(record: Record) -> Findings:
    def read_test(key: str) -> Test | None:
        if not record.has(key):
            return None
        part = record.record(key)
        return Test(part.get("name", str), *map(part.number, ("statistic", "df", "p_value")))

    return Findings(
        goodness_of_fit=read_test("goodness_of_fit"),
        withheld=record.get("withheld", str),
        overdispersion=read_test("overdispersion"),
        n_at_edge=record.get("n_at_edge", int),
        events=record.number("events"),
    )


def _inspection_record(inspection: Inspection) -> dict[str, Any]:
    return {
        "vif": {"terms": list(inspection.vif.labels), **inspection.vif.columns},
        "influence": _fields(inspection.influence, "rows", "largest", "n_decisive"),
        "profiles": inspection.profiles,
    }


def _read_inspection(record: Record, count: int) -> Inspection:
    part, influence = record.record("vif"), None
    terms = part.items("terms", str)
    columns = {
        name: part.array(name, len(terms), kind=kind)
        for name, kind in (("df", "i"), ("vif", "f"), ("generalised_vif", "f"))
    }
    if record.has("influence"):
        part = record.record("influence")
        influence = Influence(part.items("rows", int), part.number("largest"), part.get("n_decisive", int))
    return Inspection(
        Table("term", terms, columns), influence, record.array("profiles", count, 3) if record.has("profiles") else None
    )
