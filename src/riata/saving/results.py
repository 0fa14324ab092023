"""Each kind of result as a record, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import Indices
from riata.files import File
from riata.inference import GLM
from riata.results import CV, Curve, Model, Path, Schema
from riata.saving import archive
from riata.saving.archive import Record
from riata.saving.glm import glm_record, read_glm
from riata.saving.schema import read_schema, schema_record


def save(result: Model | Path | CV, file: File) -> None:
    if isinstance(result, Model):
        used = np.arange(len(result.coef)) if isinstance(result, GLM) else result.coef.nonzero()[0]
        schema, record = result.schema, {"kind": "model", "model": _model_record(result, used)}
        if isinstance(result, GLM):
            record |= {"kind": "glm", "glm": glm_record(result)}
    else:
        path = result.path if isinstance(result, CV) else result
        schema, used = path.schema, np.unique(path.coefs.indices)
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
    return {"coef": model.coef[used], **{name: getattr(model, name) for name in scalars}}


def _read_model(record: Record, schema: Schema, used: Indices) -> Model:
    coef = np.zeros(len(schema.feature_names))
    coef[used] = record.array("coef", len(used), finite=True)
    record.require(np.isfinite(record.number("intercept")), "intercept")
    scalars = {name: float(record.number(name)) for name in ("intercept", "lam", "l1_ratio", "kkt", "deviance_ratio")}
    return Model(coef=coef, converged=record.get("converged", bool), schema=schema, **scalars)


def _path_record(path: Path) -> dict[str, Any]:
    names = "lambdas", "intercepts", "converged", "kkt", "deviance_ratio", "l1_ratio"
    coefs = {"values": path.coefs.data, "columns": path.coefs.indices, "starts": path.coefs.indptr}
    return coefs | {name: getattr(path, name) for name in names}


def _read_path(record: Record, schema: Schema) -> Path:
    count = len(lambdas := record.array("lambdas", None, finite=True))
    values, starts = record.array("values", None, finite=True), record.array("starts", count + 1, kind="i")
    columns = record.array("columns", len(values), kind="i")
    # SciPy trusts these when it multiplies.
    record.require(count and starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all(), "starts")
    record.require(((columns >= 0) & (columns < len(schema.feature_names))).all(), "columns")
    return Path(
        lambdas=lambdas,
        coefs=sparse.csr_array((values, columns, starts), (count, len(schema.feature_names))),
        intercepts=record.array("intercepts", count, finite=True),
        converged=record.array("converged", count, kind="b"),
        kkt=record.array("kkt", count),
        deviance_ratio=record.array("deviance_ratio", count),
        l1_ratio=float(record.number("l1_ratio")),
        schema=schema,
    )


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
