"""What a fit fixed about its data."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from riata import checks, tables
from riata.arrays import Array, Floats, Indices
from riata.design import Moments, as_design
from riata.errors import InputError
from riata.families import Family
from riata.names import NumberedNames
from riata.outcomes import Outcomes
from riata.preparation import Prepared
from riata.recipe import Recipe
from riata.results.text import Frozen, as_label, counted
from riata.solve import Sample
from riata.tables import Encoding, Layout, Source
from riata.z_scores import Expansion

Kind = Literal["response", "link", "class"]


class Rows(NamedTuple):
    """A reference to the training rows, as the solver read them."""

    matrix: Any
    outcomes: Outcomes
    n_jobs: int | None = None
    moments: Moments | None = None
    means: Floats | None = None
    """The columns' means at the fit, if a Cox baseline needs them."""


def padded(values: Array, kept: Indices | None, n_given: int) -> Array:
    """With NaN, or None among labels, in the rows that were left out."""
    if kept is None:
        return values
    out = np.full((n_given, *values.shape[1:]), np.nan if values.dtype.kind == "f" else None)
    out[kept] = values
    return out


@dataclass(frozen=True, eq=False)
class Schema(Frozen):
    family: Family
    feature_names: Sequence[str]
    feature_scales: Floats
    """The columns' standard deviations, which make their coefficients comparable."""
    classes: Array | None
    n_rows: int
    has_offset: bool
    has_exposure: bool
    aliased: tuple[str, ...]
    recipe: Recipe
    layout: Layout | None = None
    expansion: Expansion | None = None
    n_outliers: int = 0
    n_dropped: int = 0
    """The rows that were left out for a missing value."""
    call: str = ""
    missing_spellings: tuple[str, ...] | None = None
    folds_case: bool = False
    """How the command read the training file, and so reads the files to predict."""

    @classmethod
    def of(
        cls, prepared: Prepared, sample: Sample, outcomes: Outcomes, call: str, aliased: tuple[str, ...], recipe: Recipe
    ) -> Schema:
        n_rows, options = sample.design.n_rows, prepared.options
        return cls(
            family=outcomes.loss.family,
            feature_names=sample.names,
            feature_scales=sample.plain.deviation,
            classes=outcomes.classes,
            n_rows=n_rows,
            has_offset=options.offset is not None,
            has_exposure=options.exposure is not None,
            aliased=aliased,
            recipe=recipe,
            layout=prepared.layout,
            n_dropped=prepared.bound.n_given - n_rows if prepared.bound else 0,
            call=call,
        )

    def title(self, l1_ratio: float) -> str:
        shape = f"{counted(self.n_rows, 'row')} and {counted(len(self.feature_names), 'column')}"
        return f"{self.family.title} {self.recipe.name(l1_ratio)} on {shape}"

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the classes or responses, if each has coefficients of its own."""
        if not self.family.is_stacked:
            return ()
        if self.classes is not None:
            return tuple(str(as_label(label)) for label in self.classes.tolist())
        named = tuple(response.text for response in self.layout.responses) if self.layout else ()
        return named if len(named) == self.family.n_outputs else tuple(f"y{k}" for k in range(self.family.n_outputs))

    def shaped(self, coefs: Floats, intercept: Any) -> tuple[Floats, Any]:
        """A model's `coef` and `intercept`, from a flat row of its coefficients."""
        if self.family.is_stacked:
            return coefs.reshape(-1, self.family.n_outputs), np.array(intercept, float)
        return coefs, float(intercept)

    def coefficient_names(self, numbers: Indices) -> list[str]:
        """By their places in a flat row."""
        columns, lanes = np.divmod(numbers, self.family.n_outputs)
        prefixes = [f"{name}: " for name in self.outputs] or [""]
        return [prefixes[k] + self.feature_names[j] for j, k in zip(columns.tolist(), lanes.tolist(), strict=True)]

    @property
    def coefficient_scales(self) -> Floats:
        """The `feature_scales`, for a flat row."""
        return self.feature_scales.repeat(self.family.n_outputs)

    @property
    def event(self) -> str:
        """Which of two classes the model is for, in words."""
        assert self.classes is not None
        return "{1!r}, against {0!r}".format(*self.classes.tolist())

    @property
    def input_names(self) -> Sequence[str]:
        """The columns before any terms of degree 2."""
        return self.expansion.plain_names if self.expansion else self.feature_names

    @property
    def on_rows(self) -> list[str]:
        """What became of missing values and outliers."""
        notes = [f"{counted(self.n_dropped, 'row')} with missing values left out."] * bool(self.n_dropped)
        if self.recipe.z_limit is not None:
            notes.append(f"{counted(self.n_outliers, 'training row')} with |z| over {self.recipe.z_limit:g} left out.")
        return notes + ["Missing predictors are imputed."] * bool(self.layout and self.layout.fills)

    @property
    def notes(self) -> list[str]:
        """Those `on_rows`, and the family's settings."""
        origin = "estimated" if self.family.learnt_settings else "given"
        return self.on_rows + [
            f"The {name} is {value:.4g}, as {origin}." for name, value in self.family.settings.items()
        ]

    def require_width(self, count: int) -> None:
        if count != len(self.input_names):
            raise InputError(f"X has {counted(count, 'column')}, but the fit had {len(self.input_names):,}")

    def reading(self, X: object) -> tuple[Layout, Source] | None:
        """Tables are matched by name, and arrays by position."""
        layout, names = self.layout, self.input_names
        if tables.is_table(X):
            source = tables.source_of(X)
            if layout is None and isinstance(names, NumberedNames) and not all(name in source for name in names):
                self.require_width(len(names := source.names))  # the fit had no names to match
            return layout or Layout(Encoding((), (), tuple(names))), source
        if layout is not None and not layout.takes_arrays:
            raise InputError(f"the fit had factors or a formula, so X must be a table, not a {type(X).__name__}")
        if layout is None or layout.missing == "error" or sparse.issparse(X):
            return None
        self.require_width(as_design(X, may_be_empty=True).n_columns)
        return layout, Source(tables.table_of(checks.array(X, "X"), names))

    def in_range(self, eta: Floats, blur: float) -> Floats:
        """With NaN where the link gives no valid mean. Within `blur` of the edge is at the edge."""
        if not self.family.is_bounded:
            return eta
        inside = eta.clip(*self.family.linear_range)
        if (outside := np.abs(eta - inside) > blur).any():
            message = f"under the {self.family.link} link, {outside.sum():,} means are out of range, so they are NaN"
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return np.where(outside, np.nan, inside)

    def on_scale(self, eta: Floats, kind: Kind, blur: float = 0.0) -> Array:
        if kind not in ("response", "link", "class"):
            raise InputError(f'kind must be "response", "link" or "class", not {kind!r}')
        if kind != "class":
            return eta if kind == "link" else self.family.means(self.in_range(eta, blur), axis=1)
        if self.classes is None:
            raise InputError(f"the {self.family.name} family has no classes to predict")
        if self.family.is_stacked:
            return self.classes[eta.argmax(axis=1)]
        return self.classes[(eta > self.family.link_function.of(0.5)).astype(np.intp)]
