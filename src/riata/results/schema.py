"""What a fit fixed about its data, and prediction for new rows under it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from riata import checks, tables
from riata.arrays import Array, Floats, Indices
from riata.design import Design, Moments, as_design
from riata.errors import InputError, counting_rows
from riata.families import Family
from riata.names import NumberedNames
from riata.outcomes import Outcomes, total_offset
from riata.preparation import Prepared
from riata.recipe import Recipe
from riata.results.text import Frozen, as_label, counted
from riata.solve import Sample
from riata.tables import Encoding, Layout, Source
from riata.z_scores import Expansion

Kind = Literal["response", "link", "class"]
Unseen = Literal["error", "average"]


class Rows(NamedTuple):
    """A reference to the training rows, as the solver read them."""

    matrix: Any
    outcomes: Outcomes
    n_jobs: int | None = None
    moments: Moments | None = None
    means: Floats | None = None
    """The columns' means at the fit, if a Cox baseline needs them."""


class NewRows(NamedTuple):
    """Checked rows to predict."""

    design: Design
    shift: Floats | None
    column_map: Any
    """If some level is unseen, `design` times this sparse matrix has the fit's columns."""
    kept: Indices | None
    """Their places among the `n_given` rows, if others had missing values."""
    n_given: int
    strata: object = None

    def times(self, used: Indices, coefs: Floats) -> Floats:
        if self.column_map is not None:
            used, coefs = np.arange(self.design.n_columns), self.column_map[:, used] @ coefs
        return self.design.times(used, coefs)

    def linear(self, used: Indices, coefs: Floats, intercepts: Floats) -> Floats:
        eta = self.times(used, coefs)
        eta += intercepts
        if self.shift is not None:
            eta += self.shift[:, None]
        return eta

    def padded(self, values: Array) -> Array:
        return padded(values, self.kept, self.n_given)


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

    def predict(self, rows: NewRows, used: Indices, coefs: Floats, intercepts: Floats, kind: Kind) -> Array:
        """Each row's predictions, in the shape of `intercepts`, which is that of each used column's `coefs` too."""
        eta = rows.linear(used, coefs.reshape(len(used), intercepts.size), intercepts.ravel())
        return rows.padded(self.on_scale(eta.reshape(-1, *intercepts.shape), kind))

    def new_rows(
        self, X: object, offset: object, exposure: object, unseen: Unseen = "error", **labels: object
    ) -> NewRows:
        """`labels` may hold the strata."""
        if unseen not in ("error", "average"):
            raise InputError(f'unseen must be "error" or "average", not {unseen!r}')
        given, kept, n_given, column_map = {"offset": offset, "exposure": exposure, **labels}, None, 0, None
        tables.require_aligned({"X": (X := tables.opened(X)), **given})
        if (reading := self.reading(X)) is not None:
            with np.errstate(all="ignore"):
                layout, source = reading
                frame, given, kept = layout.read(source, given)
        with counting_rows(kept), np.errstate(all="ignore"):
            if reading is not None:
                (X, column_map), n_given = layout.encoding.matrix_and_map(frame, unseen == "average"), source.n_rows
            design, shift = self._checked(X, given, column_map)
            design, column_map = self._expanded(design, column_map) if self.expansion else (design, column_map)
            return NewRows(design, shift, column_map, kept, n_given, given.get("strata"))

    def _expanded(self, design: Design, column_map: Any) -> tuple[Design, Any]:
        assert self.expansion is not None
        if column_map is None:
            return as_design(self.expansion.matrix(design)), None
        values = design.times(np.arange(design.n_columns), column_map[:, self.expansion.columns].toarray()).T
        terms = sparse.eye_array(len(self.feature_names) - len(self.input_names))
        return as_design(self.expansion.matrix(design, values)), sparse.block_diag([column_map, terms], "csr")

    def _checked(self, X: object, given: dict[str, Any], column_map: Any) -> tuple[Design, Floats | None]:
        for name, needed in ("offset", self.has_offset), ("exposure", self.has_exposure):
            if needed and given[name] is None:
                column = (self.layout.roles or {}).get(name) if self.layout else None
                wanted = f"{name}= too" if column is None else f"the column {column!r}, or {name}="
                raise InputError(f"the fit had an {name}, so predict needs {wanted}")
            if given[name] is not None and not needed:
                raise InputError(f"the fit had no {name}, so predict cannot take one")
        design = as_design(X, may_be_empty=not self.feature_names)
        if column_map is None:
            self.require_width(design.n_columns)
        design.require_usable(self.feature_names if column_map is None else NumberedNames(design.n_columns))
        shift = total_offset(design.n_rows, *(_per_row(given[role], design.n_rows) for role in ("offset", "exposure")))
        return design, shift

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
            warnings.warn(message, RuntimeWarning, stacklevel=4)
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


def _per_row(given: object, n_rows: int) -> object:
    return np.full(n_rows, given) if isinstance(given, int | float | np.number) else given


class Described:
    """The parts of the schema that users read from a result."""

    schema: Schema

    @property
    def family(self) -> str:
        return self.schema.family.name

    @property
    def feature_names(self) -> Sequence[str]:
        return self.schema.feature_names

    @property
    def blend(self) -> float:
        """The penalised fit's share, which is 1 unless the fit was relaxed."""
        return self.schema.recipe.blend

    @property
    def classes(self) -> Array | None:
        """The sorted labels of y. Binomial probabilities are those of the second."""
        return self.schema.classes

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the classes or responses that the coefficients' last axis stands for, if it does."""
        return self.schema.outputs

    @property
    def shape(self) -> float | None:
        """The negative binomial's θ, in its variance μ + μ²/θ."""
        return self.schema.family.settings.get("shape")

    @property
    def threshold(self) -> float | None:
        """The size of residual at which the Huber loss turns linear."""
        return self.schema.family.settings.get("threshold")
