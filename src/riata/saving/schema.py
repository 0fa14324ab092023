"""The part of a model file that says how rows become predictions: the family, the names and the table's layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from riata import families
from riata.arrays import Array, Indices, read_only
from riata.design import MOST_COLUMNS
from riata.errors import InputError, listing
from riata.families import MOST_OUTPUTS, Binomial, CustomFamily, Family, Multinomial, SeveralGaussian, Tweedie
from riata.names import NumberedNames
from riata.penalties import CONCAVITIES, Form
from riata.recipe import Recipe
from riata.results import Schema
from riata.saving.archive import Record
from riata.tables import POLICIES, Encoding, Layout, Term
from riata.tables.expressions import Expression
from riata.tables.factors import Coding, Factor
from riata.tables.frame import Level
from riata.tables.missing import Fills
from riata.z_scores import MOST_PRODUCTS, Expansion

_FAMILIES = {name: type(family) for name, family in families.BY_NAME.items()} | {
    "tweedie": Tweedie,
    "custom": CustomFamily,
}
_SETTINGS = {
    **dict.fromkeys(("link", "ties", "label"), str),
    **dict.fromkeys(("power", "shape", "threshold"), float),
    **dict.fromkeys(("is_learnt", "grouped"), bool),
    "n_outputs": int,
}


def schema_record(schema: Schema, used: Indices) -> dict[str, Any]:
    """`used` are the columns that have a coefficient. Nothing is kept of the others but their names."""
    names, expansion = schema.input_names, schema.expansion
    return {
        "family": _family_record(schema.family),
        "n_columns": len(names),
        "names": None if isinstance(names, NumberedNames) or schema.layout else list(names),
        "used": used,
        "scales": schema.feature_scales[used],
        "classes": None if schema.classes is None else labels_record(schema.classes, "y"),
        "n_rows": schema.n_rows,
        "n_dropped": schema.n_dropped,
        "has_offset": schema.has_offset,
        "has_exposure": schema.has_exposure,
        "aliased": schema.aliased,
        "call": schema.call,
        "missing_spellings": schema.missing_spellings,
        "folds_case": schema.folds_case,
        "layout": schema.layout and _layout_record(schema.layout),
        "expansion": expansion
        and {name: getattr(expansion, name) for name in ("columns", "is_squared", "centre", "scale")},
        "n_outliers": schema.n_outliers,
        "recipe": vars(schema.recipe)
        | {
            "form": {
                name: getattr(schema.recipe.form, name) for name in ("concave", "concavity", "labels", "lasso_share")
            }
        },
    }


def read_schema(record: Record) -> tuple[Schema, Indices]:
    count, family = record.get("n_columns", int), _read_family(record.record("family"))
    record.require(0 <= count <= MOST_COLUMNS, "n_columns")
    layout = _read_layout(record.record("layout")) if record.has("layout") else None
    record.require(layout is None or layout.encoding.width == count, "layout")
    names = (
        layout.encoding.column_names()
        if layout
        else record.items("names", str)
        if record.has("names")
        else NumberedNames(count)
    )
    record.require(len(names) == count, "names")
    expansion = _read_expansion(record.record("expansion"), names) if record.has("expansion") else None
    names = expansion.names() if expansion else names
    count = len(names)
    classes = read_labels(record.record("classes")) if record.has("classes") else None
    n_classes = family.n_outputs if isinstance(family, Multinomial) else 2 * isinstance(family, Binomial)
    record.require((0 if classes is None else len(classes)) == n_classes, "classes")
    used, scales = record.positions("used", count), np.zeros(count)
    scales[used] = record.array("scales", len(used), finite=True)
    schema = Schema(
        family=family,
        feature_names=names,
        feature_scales=scales,
        classes=classes,
        n_rows=record.get("n_rows", int),
        has_offset=record.get("has_offset", bool),
        has_exposure=record.get("has_exposure", bool),
        aliased=record.items("aliased", str),
        recipe=_read_recipe(record.record("recipe"), family, count),
        layout=layout,
        expansion=expansion,
        n_outliers=record.get("n_outliers", int),
        n_dropped=record.get("n_dropped", int),
        call=record.get("call", str),
        missing_spellings=record.items("missing_spellings", str) if record.has("missing_spellings") else None,
        folds_case=record.get("folds_case", bool),
    )
    return schema, used


def _read_expansion(record: Record, names: Sequence[str]) -> Expansion:
    count = len(columns := record.positions("columns", len(names)))
    record.require(count * (count + 1) // 2 <= MOST_PRODUCTS, "columns")
    centre, scale = (record.array(name, count, finite=True) for name in ("centre", "scale"))
    record.require((scale > 0).all(), "scale")
    return Expansion(names, columns, record.array("is_squared", count, kind="b"), centre, scale)


def _read_recipe(record: Record, family: Family, count: int) -> Recipe:
    values: dict[str, Any] = {"form": _read_form(record.record("form"), family, count)}
    for field in fields(Recipe):
        name, kind = field.name, str(field.type)
        if kind == "bool":
            values[name] = record.get(name, bool)
        elif name != "form" and (record.has(name) or not kind.endswith("None")):
            values[name] = read_only(record.array(name, count)) if "Floats" in kind else float(record.number(name))
            record.require(not np.isnan(values[name]).any(), name)
    return Recipe(**values)


def _read_form(record: Record, family: Family, count: int) -> Form:
    concave, labels = record.get("concave", str | None), None
    record.require(concave is None or record.number("concavity") > CONCAVITIES[concave][1], "concavity")
    if record.has("labels"):
        labels = record.array("labels", count, kind="i")
        record.require(((labels >= 0) & (labels < count)).all(), "labels")
    record.require(0 <= (share := float(record.number("lasso_share"))) <= 1, "lasso_share")
    concavity = float(record.number("concavity")) if concave else None
    return Form(concave, concavity, labels, share, family.n_outputs, family.groups_outputs)


def _family_record(family: Family) -> dict[str, Any]:
    """A custom family's function is code, so it stays out."""
    return {"name": family.name} | {f.name: getattr(family, f.name) for f in fields(family) if f.name in _SETTINGS}


def _read_family(record: Record) -> Family:
    name = record.get("name", str)
    kind: Any = SeveralGaussian if name == "gaussian" and "n_outputs" in record.fields else _FAMILIES[name]
    settings = {f.name: record.get(f.name, _SETTINGS[f.name]) for f in fields(kind) if f.name in _SETTINGS}
    family: Family = kind(**settings)
    record.require(int(family.is_stacked) <= family.n_outputs - 1 < MOST_OUTPUTS, "n_outputs")
    return family


def labels_record(labels: Array, role: str) -> dict[str, Any]:
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    if labels.dtype.kind not in "biufUOT" or not all(isinstance(label, Level) for label in plain):
        raise InputError(f"the labels {listing(plain)} cannot be saved; make {role} text, numbers or booleans")
    return {"labels": plain, "kind": labels.dtype.kind}


def read_labels(record: Record) -> Array:
    dtypes = {"b": bool, "i": int, "u": np.uint64, "f": float, "U": str, "T": str, "O": object}
    record.require(record.get("kind", str) in dtypes, "kind")
    return np.array(record.items("labels", Level), dtypes[record.fields["kind"]])


def _layout_record(layout: Layout) -> dict[str, Any]:
    encoding, fills = layout.encoding, layout.fills
    number_of = {factor.expression: i for i, factor in enumerate(encoding.factors)}

    def coding_record(coding: Coding) -> dict[str, Any]:
        return {
            "factor": number_of[coding.expression],
            "names": coding.names,
            "places": coding.places,
            "contrasts": coding.contrasts,
        }

    return {
        "formula": layout.formula,
        "has_intercept": layout.has_intercept,
        "responses": [_expression_record(response) for response in layout.responses],
        "roles": [{"option": option, "column": column} for option, column in (layout.roles or {}).items()],
        "labelled": layout.labelled,
        "missing": layout.missing,
        "fills": fills
        and {"variables": list(fills.columns), "means": list(fills.columns.values()), "numbers": fills.numbers},
        "numbers": encoding.numbers,
        "factors": [
            _expression_record(factor.expression)
            | {
                "state": _state_record(factor.state),
                "levels": factor.levels,
                "shares": factor.shares,
                "width": factor.width,
            }
            for factor in encoding.factors
        ],
        "terms": [
            {
                "factors": [number_of[factor] for factor in term.factors],
                "products": [{"codings": list(map(coding_record, product))} for product in term.products],
            }
            for term in encoding.terms
        ],
    }


def _read_layout(record: Record) -> Layout:
    factors, numbers = tuple(map(_read_factor, record.records("factors"))), record.items("numbers", str)
    encoding = Encoding(factors, tuple(_read_term(term, factors) for term in record.records("terms")), numbers)
    labelled, policy, fills = record.items("labelled", str), record.get("missing", str), None
    record.require(policy in POLICIES and record.has("fills") == (policy == "impute"), "missing")
    if record.has("fills"):
        part = record.record("fills")
        means = dict(zip(part.items("variables", str), part.items("means", float), strict=True))
        part.require(
            means.keys() == set(encoding.variables) - set(labelled) and all(map(math.isfinite, means.values())), "means"
        )
        fills = Fills(means, part.array("numbers", len(numbers), finite=True))
    return Layout(
        encoding=encoding,
        formula=record.get("formula", str | None),
        has_intercept=record.get("has_intercept", bool),
        responses=tuple(map(_read_expression, record.records("responses"))),
        roles={role.get("option", str): role.get("column", str) for role in record.records("roles")},
        labelled=labelled,
        missing=policy,
        fills=fills,
    )


def _expression_record(expression: Expression) -> dict[str, Any]:
    return {"text": expression.text, "is_name": expression.is_name}


def _read_expression(record: Record) -> Expression:
    expression = Expression(record.get("text", str), record.get("is_name", bool))
    record.require(expression.variables, "text")  # which refuses all that the interpreter does not know
    return expression


def _read_factor(record: Record) -> Factor:
    width, levels, shares = record.get("width", int), None, None
    if record.has("levels"):
        levels, shares = record.items("levels", Level), record.array("shares", width, finite=True)
        record.require(len(set(levels)) == len(levels) == width, "levels")
    return Factor(_read_expression(record), _read_state(record.get("state", dict)), levels, width, shares)


def _read_term(record: Record, factors: tuple[Factor, ...]) -> Term:
    def factor_at(number: int) -> Factor:
        record.require(0 <= number < len(factors), "factors")
        return factors[number]

    def read_coding(part: Record) -> Coding:
        factor, names = factor_at(part.get("factor", int)), part.items("names", str)
        if part.has("contrasts"):
            part.require(factor.levels, "contrasts")
            return Coding(
                factor.expression, names, None, part.array("contrasts", factor.width, len(names), finite=True)
            )
        places = part.array("places", factor.width, kind="i")
        part.require(sorted(places[places != -1].tolist()) == list(range(len(names))), "places")
        return Coding(factor.expression, names, places)

    products = tuple(tuple(map(read_coding, product.records("codings"))) for product in record.records("products"))
    record.require(all(products) and record.items("factors", int), "products")
    return Term(tuple(factor_at(number).expression for number in record.items("factors", int)), products)


def _state_record(state: Any) -> Any:
    """JSON's keys are text, and a polynomial's are numbers, so a mapping becomes a list of pairs."""
    return (
        {"pairs": [[key, _state_record(value)] for key, value in state.items()]} if isinstance(state, dict) else state
    )


def _read_state(state: Any) -> Any:
    return {key: _read_state(value) for key, value in state["pairs"]} if isinstance(state, dict) else state
