"""Each kind of result as a record, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import Indices
from riata.files import File
from riata.inference import GLM
from riata.results import CV, Baseline, Curve, Model, Path, Schema
from riata.saving import archive
from riata.saving.archive import Record
from riata.saving.glm import glm_record, read_glm
from riata.saving.schema import labels_record, read_labels, read_schema, schema_record


def save(result: Model | Path | CV, file: File) -> None:
    if isinstance(result, Model):
        used = np.arange(len(result.coef)) if isinstance(result, GLM) else result.used
        schema, record = result.schema, {"kind": "model", "model": _model_record(result, used)}
        if isinstance(result, GLM):
            record |= {"kind": "glm", "glm": glm_record(result)}
    else:
        path = result.path if isinstance(result, CV) else result
        schema, used = path.schema, np.unique(path.coefs.indices // path.schema.family.n_outputs)
        record = {"kind": "path", "path": _path_record(path)}
        if isinstance(result, CV):
            record |= {"kind": "cv", "cv": _cv_record(result)}
    archive.write(file, record | {"schema": schema_record(schema, used)})


def load(file: File) -> Any:
    """Reads the `Model`, `Path`, `CV` or `GLM` that `save` wrote. No code in the file is run, then or later."""
    with archive.reading(file) as record:
        kind, (schema, used) = record.get("kind", str), read_schema(record.record("schema"))
        record.require(kind in ("model", "glm", "path", "cv"), "kind")
        result: Model | Path | CV
        if kind in ("model", "glm"):
            result = _read_model(record.record("model"), schema, used)
            result = read_glm(record.record("glm"), result) if kind == "glm" else result
        else:
            result = _read_path(record.record("path"), schema)
            result = _read_cv(record.record("cv"), result) if kind == "cv" else result
        with np.errstate(all="ignore"):
            result.summary(1)  # fields that contradict each other should fail now
        return result


def _model_record(model: Model, used: Indices) -> dict[str, Any]:
    scalars = "intercept", "lam", "l1_ratio", "converged", "kkt", "deviance_ratio"
    baseline = _baseline_record(model.baseline) if model.schema.family.joins_rows else None
    return {"coef": model.coef[used], "baseline": baseline, **{name: getattr(model, name) for name in scalars}}


def _read_model(record: Record, schema: Schema, used: Indices) -> Model:
    lanes = schema.family.lanes
    coef = np.zeros((len(schema.feature_names), *lanes))
    coef[used] = record.array("coef", len(used), *lanes, finite=True)
    intercept = record.array("intercept", *lanes) if lanes else float(record.number("intercept"))
    record.require(np.isfinite(intercept).all(), "intercept")
    scalars = {name: float(record.number(name)) for name in ("lam", "l1_ratio", "kkt", "deviance_ratio")}
    baseline, converged = _read_baseline(record, schema), record.get("converged", bool)
    return Model(coef, intercept, converged=converged, schema=schema, _baseline=baseline, **scalars)


def _path_record(path: Path) -> dict[str, Any]:
    names = "lambdas", "intercepts", "converged", "kkt", "deviance_ratio", "l1_ratio"
    coefs = {"values": path.coefs.data, "columns": path.coefs.indices, "starts": path.coefs.indptr}
    baselines = path.__getstate__()["_baselines"]
    return (
        coefs | {"baseline": baselines and _baseline_record(baselines)} | {name: getattr(path, name) for name in names}
    )


def _read_path(record: Record, schema: Schema) -> Path:
    count = len(lambdas := record.array("lambdas", None, finite=True))
    values, starts = record.array("values", None, finite=True), record.array("starts", count + 1, kind="i")
    columns = record.array("columns", len(values), kind="i")
    # SciPy trusts these when it multiplies.
    record.require(count and starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all(), "starts")
    width = len(schema.feature_names) * schema.family.n_outputs
    record.require(((columns >= 0) & (columns < width)).all(), "columns")
    return Path(
        lambdas=lambdas,
        coefs=sparse.csr_array((values, columns, starts), (count, width)),
        intercepts=record.array("intercepts", count, *schema.family.lanes, finite=True),
        converged=record.array("converged", count, kind="b"),
        kkt=record.array("kkt", count),
        deviance_ratio=record.array("deviance_ratio", count),
        l1_ratio=float(record.number("l1_ratio")),
        schema=schema,
        _baselines=_read_baseline(record, schema, count),
    )


def _baseline_record(baseline: Baseline) -> dict[str, Any]:
    return vars(baseline) | {"strata": None if baseline.strata is None else labels_record(baseline.strata, "strata")}


def _read_baseline(owner: Record, schema: Schema, *models: int) -> Baseline | None:
    if not schema.family.joins_rows:
        return None
    record = owner.record("baseline")
    times, strata = record.array("times", None), read_labels(record.record("strata")) if record.has("strata") else None
    starts, hazards = times == -np.inf, record.array("log_hazards", *models, len(times))
    record.require(starts[0] and starts.sum() == (1 if strata is None else len(strata)), "strata")
    record.require((starts[1:] | (times[1:] > times[:-1])).all() and (hazards < np.inf).all(), "times")
    return Baseline(times, strata, hazards)


def _cv_record(cv: CV) -> dict[str, Any]:
    # Each fold's own errors are left out: with one row in each, they would describe the training rows.
    names = "l1_ratio", "lambdas", "mean", "se", "converged", "measure", "is_gain", "blend"
    curves = [{name: getattr(curve, name) for name in names} for curve in cv.curves]
    return {"n_folds": cv.n_folds, "scheme": cv.scheme, "chosen": cv.curves.index(cv.curve), "curves": curves}


def _read_cv(record: Record, path: Path) -> CV:
    def read_curve(part: Record) -> Curve:
        count = len(lambdas := part.array("lambdas", None, finite=True))
        errors = part.array("mean", count), part.array("se", count)
        return Curve(
            float(part.number("l1_ratio")),
            lambdas,
            *errors,
            part.array("converged", count, kind="b"),
            np.empty((0, count)),
            part.get("measure", str),
            part.get("is_gain", bool),
            float(part.number("blend")),
        )

    curves, chosen = tuple(map(read_curve, record.records("curves"))), record.get("chosen", int)
    record.require(0 <= chosen < len(curves) and np.array_equal(curves[chosen].lambdas, path.lambdas), "chosen")
    return CV(path, curves[chosen], curves, record.get("n_folds", int), record.get("scheme", str))
