"""One fitted model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from riata.arrays import Array, Floats
from riata.errors import listing
from riata.results.schema import Described, Kind, Schema, Unseen
from riata.results.text import Frozen, Summary, table

BRIEF_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Model(Frozen, Described):
    """The minimiser of the objective at one λ."""

    coef: Floats
    """One per column, in the units of X."""
    intercept: float
    lam: float
    l1_ratio: float
    converged: bool
    kkt: float
    """The largest violation of the optimality conditions over all columns, as a share of λ."""
    deviance_ratio: float
    """The share of the null model's deviance that is explained, on the training rows."""
    schema: Schema

    @property
    def df(self) -> int:
        """The number of non-zero coefficients."""
        return int(np.count_nonzero(self.coef))

    @property
    def selected(self) -> dict[str, float]:
        """The non-zero coefficients by name, with the largest effect per standard deviation first."""
        return self._largest(None)

    @property
    def aliased(self) -> tuple[str, ...]:
        """Unpenalised columns that the others span. Their coefficients are 0."""
        return tuple(name for name in self.schema.aliased if self.coef[self.feature_names.index(name)] == 0)

    def predict(
        self,
        X: object,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Kind = "response",
        unseen: Unseen = "error",
    ) -> Array:
        """For each row, the mean ("response"), the linear predictor ("link") or the likelier label ("class").

        A table's columns are matched by name. A level that the fit never saw is an error, unless `unseen="average"`.
        """
        used = self.coef.nonzero()[0] if 4 * self.df < len(self.coef) else np.arange(len(self.coef))
        return self.schema.predict(
            self.schema.new_rows(X, offset, exposure, unseen),
            used,
            self.coef[used, None],
            np.array([self.intercept]),
            kind,
        )[:, 0]

    def summary(self, rows: int | None = None) -> Summary:
        """The fit and its non-zero coefficients, or the `rows` with the largest effects."""
        status = "converged" if self.converged else "NOT CONVERGED"
        facts = f"lambda {self.lam:.4g}, deviance explained {self.deviance_ratio:.1%}, {status} (kkt {self.kkt:.0e})"
        return Summary(
            "\n".join(
                [self.schema.title(self.l1_ratio), *self.schema.on_missing, facts, "", self.coefficient_table(rows)]
            )
        )

    def coefficient_table(self, rows: int | None = None) -> str:
        cells = [("(intercept)", f"{self.intercept:.6g}")]
        cells += [(name, f"{value:.6g}") for name, value in self._largest(rows).items()]
        lines = [table((f"{self.df:,} of {len(self.coef):,} selected", "coefficient"), cells)]
        if rows is not None and self.df > rows:
            lines.append(f"  ... and {self.df - rows:,} smaller effects; summary() lists all")
        if self.classes is not None:
            lines.append(
                f"Coefficients are log odds of {self.classes.tolist()[1]!r} against {self.classes.tolist()[0]!r}."
            )
        if self.aliased:
            lines.append(f"Aliased, and set to 0: {listing(self.aliased)}.")
        return "\n".join(lines)

    def _largest(self, count: int | None) -> dict[str, float]:
        used = self.coef.nonzero()[0]
        order = used[np.argsort(-np.abs(self.coef * self.schema.feature_scales)[used], kind="stable")]
        return {self.feature_names[j]: float(self.coef[j]) for j in order[:count].tolist()}

    def __repr__(self) -> str:
        return str(self.summary(BRIEF_ROWS))
