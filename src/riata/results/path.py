"""The models along a grid of λ."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from riata import checks, plots
from riata.arrays import Array, Flags, Floats, Indices, read_only
from riata.errors import InputError
from riata.lazy import lazy
from riata.results.base import Fitted, Stored
from riata.results.model import Model
from riata.results.new_rows import NewRows
from riata.results.schema import Kind, Rows, Schema
from riata.results.survival import Baseline
from riata.results.table import Table
from riata.results.text import Summary, counted, printable, spread, table

_MOST_LINES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Path(Fitted, Stored):
    """The result of `fit_path`: a model for each λ. `path[i]` is the i-th.

    Each array has one entry per λ, with the meaning that it has in `Model`.
    """

    lambdas: Floats
    """The grid of λ."""
    coefs: sparse.csr_array
    """A SciPy sparse array, λ × column. With K outputs, entry j·K + k of a row belongs to column j and output k."""
    intercepts: Floats
    """One for each λ, or a row of K."""
    converged: Flags
    """Whether each fit reached `tol`."""
    kkt: Floats
    """Each model's largest violation of the optimality conditions, as a share of its λ."""
    deviance_ratio: Floats
    """The share of the null model's deviance that each model explains, on the training rows."""
    l1_ratio: float
    """The mix, which all the models share."""
    schema: Schema
    """What the fit fixed about its data."""
    _rows: Rows | None = None
    """Only if the criteria or the baselines need them. A saved or pickled copy has none; see `with_data`."""
    _baselines: Baseline | None = None
    """Those of a Cox path that has no rows."""

    _brief_rows = 12

    @property
    def df(self) -> Indices:
        """The number of columns with a non-zero coefficient."""
        if not self.schema.family.is_stacked:
            return np.diff(self.coefs.indptr)
        columns = np.split(self.coefs.indices // self.schema.family.n_outputs, self.coefs.indptr[1:-1])
        return np.array([len(np.unique(each)) for each in columns])

    def used_coefs(self, span: slice = slice(None)) -> tuple[Indices, Floats]:
        """The columns that any of these models uses, and their coefficients: column × any output × model."""
        coefs, count = self.coefs[span] if span != slice(None) else self.coefs, self.schema.family.n_outputs
        used = np.bincount(coefs.indices // count, minlength=1).nonzero()[0]
        values = coefs[:, (count * used[:, None] + np.arange(count)).ravel()].toarray().T
        return used, values.reshape(len(used), *self.intercepts[span].T.shape)

    @lazy
    def effective_df(self) -> Floats:
        """The trace of the smoother, without the intercept. For the lasso it is the number of free coefficients."""
        from riata import selection

        return read_only(selection.effective_df(self))

    def criterion(self, name: str = "bic", *, weight: float | None = None, dispersion: float | None = None) -> Floats:
        """The value of "aic", "aicc", "bic", "ebic", "cp", "gcv" or "gic" at each λ.

        "gic" takes its `weight` for each degree of freedom, and "ebic" its gamma (1). The `dispersion`, which for the
        Gaussian family is the noise variance, is estimated unless it is given. Models that cannot be chosen get ∞.
        """
        from riata import selection

        return selection.Criterion.of(self, name, weight, dispersion).values()

    def select(self, name: str = "bic", *, weight: float | None = None, dispersion: float | None = None) -> Model:
        """The model with the least `criterion`. A tie goes to the larger λ."""
        from riata import selection

        model = self[selection.Criterion.of(self, name, weight, dispersion).best()]
        given = {"weight": weight, "dispersion": dispersion}
        arguments = [repr(name), *(f"{key}={float(value)!r}" for key, value in given.items() if value is not None)]
        call = f"{self.schema.call}.select({', '.join(arguments)})"
        return replace(model, schema=replace(self.schema, call=call))

    def plot_criterion(self, names: str | Sequence[str] = "bic", axes: Any = None, **settings: float | None) -> Any:
        """Draws a `criterion`, or several, with its choice, on matplotlib `axes` or new ones; returns them."""
        names, plain = [names] if isinstance(names, str) else names, settings | {"weight": None}
        options = {
            name: settings if len(names) == 1 or str(name).lower() in ("gic", "ebic") else plain for name in names
        }
        curves = {name: self.criterion(name, **own) for name, own in options.items()}
        choices = {name: self.select(name, **own) for name, own in options.items()}
        labelled = {
            f"{name.upper()}: λ = {model.lam:.3g}, {counted(model.df, 'column')}": (curves[name], model.lam)
            for name, model in choices.items()
        }
        return plots.criteria(self.lambdas, labelled, axes)

    def with_data(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Path:
        """This path with its training rows, given as they were to the fit. Columns that it named need no naming."""
        from riata import training

        given = {"y": y, "weights": weights, "offset": offset, "exposure": exposure, "strata": strata}
        rows = training.rows_of(self.schema, X, given)
        training.on_rows(rows, self[-1], lambda problem: None)
        return replace(self, _rows=rows)

    def __getstate__(self) -> dict[str, Any]:
        baselines = self._baselines
        if baselines is None and self.schema.family.joins_rows:
            each = [model.baseline for model in self]
            baselines = replace(each[0], log_hazards=np.array([baseline.log_hazards for baseline in each]))
        return vars(self) | {"_rows": None, "_baselines": baselines}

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
        source = self._rows if self.schema.family.joins_rows else None
        return Model(
            *self.schema.shaped(coef, self.intercepts[i]),
            lam=float(self.lambdas[i]),
            l1_ratio=self.l1_ratio,
            converged=bool(self.converged[i]),
            kkt=float(self.kkt[i]),
            deviance_ratio=float(self.deviance_ratio[i]),
            schema=self.schema,
            _baseline=replace(self._baselines, log_hazards=self._baselines.log_hazards[i])
            if self._baselines
            else source,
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

    def _predictions(self, rows: NewRows, kind: Kind) -> Array:
        used, coefs = self.used_coefs()
        return self.schema.on_scale(rows.linear(coefs, self.intercepts.T, used), kind)

    def plot(
        self, axes: Any = None, *, against: Literal["lambda", "norm", "deviance"] = "lambda", labelled: int = 10
    ) -> Any:
        """Draws each coefficient, times its column's standard deviation, on matplotlib `axes` or new ones.

        The x axis is λ, the L1 norm of those values, or the deviance explained. The largest are `labelled`.
        """
        if against not in ("lambda", "norm", "deviance"):
            raise InputError(f'against must be "lambda", "norm" or "deviance", not {against!r}')
        order, count = np.argsort(-self.lambdas, kind="stable"), checks.whole_number(labelled, "labelled", 0)
        effects = (self.coefs[order] @ sparse.diags_array(self.schema.coefficient_scales)).tocsc()
        sizes = abs(effects).sum(axis=0)
        drawn = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LINES)]
        x, x_name = {
            "lambda": (self.lambdas[order], None),
            "norm": (abs(effects).sum(axis=1), "L1 norm of the standardised coefficients"),
            "deviance": (self.deviance_ratio[order], "share of the deviance explained"),
        }[against]
        names = list(map(printable, self.schema.coefficient_names(drawn[:count])))
        return plots.path(x, x_name, effects[:, drawn].toarray().T, names, axes)

    def table(self, rows: int | None = None) -> Table:
        """A row for each model, or for `rows` of them spread over the grid."""
        shown = spread(len(self), rows)
        columns = {"lambda": self.lambdas, "selected": self.df, "deviance_explained": self.deviance_ratio}
        return Table("model", tuple(map(str, shown)), {name: values[shown] for name, values in columns.items()})

    def summary(self, rows: int | None = None) -> Summary:
        """A line for each model, or for `rows` of them spread over the grid."""
        shown = spread(len(self), rows)
        df = self.df
        cells = [(f"{i}", f"{self.lambdas[i]:.4g}", f"{df[i]:,}", f"{self.deviance_ratio[i]:.1%}") for i in shown]
        failures = np.count_nonzero(~self.converged)
        status = f"{failures:,} NOT CONVERGED" if failures else "all converged"
        return Summary(
            "\n".join([self.schema.title(self.l1_ratio), *self.schema.notes, ""])
            + f"{counted(len(self), 'model')}, {status} (largest kkt {self.kkt.max():.0e})\n\n"
            + table(("model", "lambda", "selected", "deviance explained"), cells)
        )
