"""What a fit fixed about its data, and prediction for new rows under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.design import Design, as_design
from riata.errors import InputError
from riata.families import Family
from riata.outcomes import total_offset
from riata.results.text import Frozen, counted, penalty_name
from riata.tables import Layout

Kind = Literal["response", "link", "class"]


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
    layout: Layout | None = None

    def title(self, l1_ratio: float) -> str:
        shape = f"{counted(self.n_rows, 'row')} and {counted(len(self.feature_names), 'column')}"
        return f"{self.family.title} {penalty_name(l1_ratio)} on {shape}"

    def predict(
        self, X: object, used: Indices, coefs: Floats, intercepts: Floats, offset: object, exposure: object, kind: Kind
    ) -> Array:
        """Predictions (n × k) from the coefficients (len(used) × k) of the columns `used`."""
        return self.on_scale(self.linear(*self.new_rows(X, offset, exposure), used, coefs, intercepts), kind)

    def new_rows(self, X: object, offset: object, exposure: object) -> tuple[Design, Floats | None]:
        """Checked rows to predict, with their total offset."""
        if self.layout is not None:
            with np.errstate(all="ignore"):
                frame, found = self.layout.read(X, {"offset": offset, "exposure": exposure})
                X, offset, exposure = self.layout.encoding.matrix(frame), found["offset"], found["exposure"]
        for name, needed, given in ("offset", self.has_offset, offset), ("exposure", self.has_exposure, exposure):
            if needed and given is None:
                column = self.layout.roles.get(name) if self.layout else None
                source = f"{name}= too" if column is None else f"the column {column!r}, or {name}="
                raise InputError(f"the fit had an {name}, so predict needs {source}")
            if given is not None and not needed:
                raise InputError(f"the fit had no {name}, so predict cannot take one")
        design = as_design(X, may_be_empty=not self.feature_names)
        if design.n_columns != len(self.feature_names):
            raise InputError(
                f"X has {counted(design.n_columns, 'column')}, but the fit had {len(self.feature_names):,}"
            )
        design.require_usable(self.feature_names)
        return design, total_offset(design.n_rows, *(_per_row(given, design.n_rows) for given in (offset, exposure)))

    @staticmethod
    def linear(design: Design, shift: Floats | None, used: Indices, coefs: Floats, intercepts: Floats) -> Floats:
        eta = design.times(used, coefs)
        eta += intercepts
        if shift is not None:
            eta += shift[:, None]
        return eta

    def on_scale(self, eta: Floats, kind: Kind) -> Array:
        if kind not in ("response", "link", "class"):
            raise InputError(f'kind must be "response", "link" or "class", not {kind!r}')
        link = self.family.link_function
        if kind != "class":
            return eta if kind == "link" else link.mean(eta)
        if self.classes is None:
            raise InputError(f"the {self.family.name} family has no classes to predict")
        return self.classes[(eta > link.of(0.5)).astype(np.intp)]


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
    def classes(self) -> Array | None:
        """The sorted labels of a binomial y. Probabilities are those of the second."""
        return self.schema.classes
