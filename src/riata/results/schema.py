"""What a fit fixed about its data, and prediction for new rows under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.design import as_design
from riata.errors import InputError
from riata.families import Family
from riata.inputs import total_offset
from riata.results.text import Frozen, counted, penalty_name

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

    def title(self, l1_ratio: float) -> str:
        shape = f"{counted(self.n_rows, 'row')} and {counted(len(self.feature_names), 'column')}"
        return f"{self.family.name.capitalize()} {penalty_name(l1_ratio)} on {shape}"

    def predict(
        self, X: object, used: Indices, coefs: Floats, intercepts: Floats, offset: object, exposure: object, kind: Kind
    ) -> Array:
        """Predictions (n × k) from the coefficients (len(used) × k) of the columns `used`."""
        if kind not in ("response", "link", "class"):
            raise InputError(f'kind must be "response", "link" or "class", not {kind!r}')
        if kind == "class" and self.classes is None:
            raise InputError(f"the {self.family.name} family has no classes to predict")
        for name, needed, given in ("offset", self.has_offset, offset), ("exposure", self.has_exposure, exposure):
            if needed and given is None:
                raise InputError(f"the fit had an {name}, so predict needs {name}= too")
            if given is not None and not needed:
                raise InputError(f"the fit had no {name}, so predict cannot take one")
        design = as_design(X)
        if design.n_columns != len(self.feature_names):
            raise InputError(
                f"X has {counted(design.n_columns, 'column')}, but the fit had {len(self.feature_names):,}"
            )
        design.require_usable(self.feature_names)
        shift = total_offset(design.n_rows, *(_per_row(given, design.n_rows) for given in (offset, exposure)))
        eta = design.times(used, coefs)
        eta += intercepts
        if shift is not None:
            eta += shift[:, None]
        if kind == "class" and self.classes is not None:
            return self.classes[(eta > 0).astype(np.intp)]
        return eta if kind == "link" else self.family.mean(eta)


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
