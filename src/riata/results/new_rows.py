"""Rows to predict: reading them as the fit read its own, and their products with coefficients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from riata import checks, tables
from riata.arrays import Array, ColumnList, Floats, Indices, spans
from riata.design import Design, as_design
from riata.errors import InputError, counting_rows
from riata.names import NumberedNames
from riata.outcomes import total_offset
from riata.results.schema import Schema, padded
from riata.tables import Frame

Unseen = Literal["error", "average"]

_CACHED_ENTRIES = 1 << 19
_SPARE_PRODUCTS = 10  # with zeros, for each entry of X; more would cost more than picking out the used columns


@dataclass(frozen=True)
class NewRows:
    """The values of X are checked by `linear`, whose products show any NaN without a pass of their own."""

    schema: Schema
    matrix: Any
    design: Design
    shift: Floats | None
    column_map: Any
    """If some level is unseen, `matrix` times this sparse matrix has the fit's columns."""
    frame: Frame | None
    kept: Indices | None
    """Their places among the `n_given` rows, if others had missing values."""
    n_given: int
    strata: object

    @classmethod
    def read(
        cls, schema: Schema, X: Any, offset: object, exposure: object, unseen: Unseen, **labels: object
    ) -> NewRows:
        """`labels` may hold the strata."""
        if unseen not in ("error", "average"):
            raise InputError(f'unseen must be "error" or "average", not {unseen!r}')
        given, frame, kept, n_given = {"offset": offset, "exposure": exposure, **labels}, None, None, 0
        tables.require_aligned({"X": (X := tables.opened(X)), **given})
        with np.errstate(all="ignore"):
            if (reading := schema.reading(X)) is not None:
                layout, source, n_given = reading[0].in_bulk, reading[1], reading[1].n_rows
                frame, given, kept = layout.read(source, given, trusts_numbers=True)
            with counting_rows(kept):
                X, column_map = layout.encoding.matrix_and_map(frame, unseen == "average") if frame else (X, None)
                design = as_design(X, may_be_empty=not schema.feature_names)
                if column_map is None:
                    schema.require_width(design.n_columns)
                shift = _shift(schema, given, design.n_rows)
            rows = cls(schema, X, design, shift, column_map, frame, kept, n_given, given.get("strata"))
            return rows._expanded() if schema.expansion else rows

    def linear(self, coefs: Floats, intercepts: Floats, used: Indices | None = None) -> Floats:
        """Each row's predictors, in the shape of `intercepts`. `coefs` are those of all columns, or of the `used`."""
        coefs = coefs.reshape(len(coefs), intercepts.size)
        if self.column_map is not None:
            used, coefs = None, (self.column_map if used is None else self.column_map[:, used]) @ coefs
        with np.errstate(all="ignore"):
            eta, witness = self._products(coefs, used)
            if not np.vdot(witness, witness) <= checks.LARGEST:
                self._require_usable()
        eta += intercepts.ravel()
        if self.shift is not None:
            eta += self.shift[:, None]
        return eta.reshape(-1, *intercepts.shape)

    def padded(self, values: Array) -> Array:
        return padded(values, self.kept, self.n_given)

    def _products(self, coefs: Floats, used: Indices | None) -> tuple[Floats, Floats]:
        """Also returns some products in which every column has a part."""
        width, count = self.design.n_columns, coefs.shape[1]
        if used is not None and len(used) < width:
            if (width - len(used)) * count > _SPARE_PRODUCTS * width:
                return self.design.times(used, coefs), self._times(np.ones((width, 1)))
            given, coefs = coefs, np.zeros((width, count))
            coefs[used] = given
        return (products := self._times(coefs)), products

    def _times(self, coefs: Floats) -> Floats:
        """The usual storages are read once, where they lie."""
        X = self.matrix
        if isinstance(X, ColumnList) and (X := X.as_one()) is None:
            out = np.empty((self.design.n_rows, coefs.shape[1]))
            for rows in spans(len(out), max(_CACHED_ENTRIES // len(coefs), 16384)):
                np.matmul(np.array([column[rows] for column in self.matrix.arrays], float).T, coefs, out=out[rows])
            return out
        is_plain = type(X) is np.ndarray and X.dtype == float and X.flags.forc
        if is_plain or (sparse.issparse(X) and X.format in ("csr", "csc")):
            return X @ coefs
        return self.design.times(np.arange(len(coefs)), coefs)

    def _require_usable(self) -> None:
        if self.frame:
            tables.require_complete(self.frame)
        names = self.schema.feature_names if self.column_map is None else NumberedNames(self.design.n_columns)
        with counting_rows(self.kept):
            self.design.require_usable(names)

    def _expanded(self) -> NewRows:
        """With the terms of degree 2."""
        schema, design, column_map, values = self.schema, self.design, self.column_map, None
        assert schema.expansion is not None
        self._require_usable()
        if column_map is not None:
            values = design.times(np.arange(design.n_columns), column_map[:, schema.expansion.columns].toarray()).T
            terms = sparse.eye_array(len(schema.feature_names) - len(schema.input_names))
            column_map = sparse.block_diag([column_map, terms], "csr")
        matrix = schema.expansion.matrix(design, values)
        return replace(self, matrix=matrix, design=as_design(matrix), column_map=column_map)


def _shift(schema: Schema, given: dict[str, Any], n_rows: int) -> Floats | None:
    """The offset and the exposure, each of which may be one number for all rows."""
    for name, needed in ("offset", schema.has_offset), ("exposure", schema.has_exposure):
        if needed and given[name] is None:
            column = (schema.layout.roles or {}).get(name) if schema.layout else None
            wanted = f"{name}= too" if column is None else f"the column {column!r}, or {name}="
            raise InputError(f"the fit had an {name}, so predict needs {wanted}")
        if given[name] is not None and not needed:
            raise InputError(f"the fit had no {name}, so predict cannot take one")
    pair = given["offset"], given["exposure"]
    return total_offset(n_rows, *(np.full(n_rows, x) if isinstance(x, int | float | np.number) else x for x in pair))
