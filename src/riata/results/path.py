"""The models along a grid of λ."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from riata import checks, plots
from riata.arrays import Array, Flags, Floats, Indices
from riata.errors import InputError
from riata.results.model import Model
from riata.results.schema import Described, Kind, Schema, Unseen
from riata.results.storing import Stored
from riata.results.text import Frozen, Summary, counted, printable, table

_MOST_LINES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Path(Frozen, Described, Stored):
    """Each array has one entry per λ, with the meaning that it has in `Model`. `path[i]` is the i-th model."""

    lambdas: Floats
    coefs: sparse.csr_array
    intercepts: Floats
    converged: Flags
    kkt: Floats
    deviance_ratio: Floats
    l1_ratio: float
    schema: Schema

    @property
    def df(self) -> Indices:
        """The number of non-zero coefficients."""
        return np.diff(self.coefs.indptr)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __iter__(self) -> Iterator[Model]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, position: int) -> Model:
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"the path has {counted(len(self), 'model')}, so there is no model {position}")
        i = position % len(self)
        coef, entries = np.zeros(self.coefs.shape[1]), slice(*self.coefs.indptr[i : i + 2])
        coef[self.coefs.indices[entries]] = self.coefs.data[entries]
        return Model(
            coef=coef,
            intercept=float(self.intercepts[i]),
            lam=float(self.lambdas[i]),
            l1_ratio=self.l1_ratio,
            converged=bool(self.converged[i]),
            kkt=float(self.kkt[i]),
            deviance_ratio=float(self.deviance_ratio[i]),
            schema=self.schema,
        )

    def at(self, lam: float) -> Model:
        """The model at a λ of the grid. Others are refused, since interpolating would not give their solution."""
        nearest = int(np.abs(self.lambdas - lam).argmin())
        if not abs(self.lambdas[nearest] - lam) <= 1e-12 * self.lambdas[nearest]:
            raise InputError(
                f"lam={lam!r} is not on the grid, where the nearest is path[{nearest}]; "
                f"riata.fit(X, y, lam={lam!r}) solves it exactly"
            )
        return self[nearest]

    def predict(
        self,
        X: object,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Kind = "response",
        unseen: Unseen = "error",
    ) -> Array:
        """As `Model.predict`, with a column for each λ."""
        used = np.bincount(self.coefs.indices, minlength=1).nonzero()[0]
        return self.schema.predict(
            self.schema.new_rows(X, offset, exposure, unseen),
            used,
            self.coefs[:, used].toarray().T,
            self.intercepts,
            kind,
        )

    def plot(
        self, axes: Any = None, *, against: Literal["lambda", "norm", "deviance"] = "lambda", labelled: int = 10
    ) -> Any:
        """Draws each coefficient, times its column's standard deviation, on matplotlib `axes` or new ones.

        The x axis is λ, the L1 norm of those values, or the deviance explained. The largest are `labelled`.
        """
        if against not in ("lambda", "norm", "deviance"):
            raise InputError(f'against must be "lambda", "norm" or "deviance", not {against!r}')
        order, count = np.argsort(-self.lambdas, kind="stable"), checks.whole_number(labelled, "labelled", 0)
        effects = (self.coefs[order] @ sparse.diags_array(self.schema.feature_scales)).tocsc()
        sizes = abs(effects).sum(axis=0)
        drawn = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LINES)]
        x, x_name = {
            "lambda": (self.lambdas[order], None),
            "norm": (abs(effects).sum(axis=1), "L1 norm of the standardised coefficients"),
            "deviance": (self.deviance_ratio[order], "share of the deviance explained"),
        }[against]
        names = [printable(self.feature_names[j]) for j in drawn[:count].tolist()]
        return plots.path(x, x_name, effects[:, drawn].toarray().T, names, axes)

    def summary(self, rows: int | None = None) -> Summary:
        """A line for each model, or for `rows` of them spread over the grid."""
        shown = np.unique(np.linspace(0, len(self) - 1, min(rows or len(self), len(self))).round().astype(int))
        df = self.df
        cells = [(f"{i}", f"{self.lambdas[i]:.4g}", f"{df[i]:,}", f"{self.deviance_ratio[i]:.1%}") for i in shown]
        failures = np.count_nonzero(~self.converged)
        status = f"{failures:,} NOT CONVERGED" if failures else "all converged"
        return Summary(
            "\n".join([self.schema.title(self.l1_ratio), *self.schema.on_missing, ""])
            + f"{counted(len(self), 'model')}, {status} (largest kkt {self.kkt.max():.0e})\n\n"
            + table(("model", "lambda", "selected", "deviance explained"), cells)
        )

    def __repr__(self) -> str:
        return str(self.summary(12))
