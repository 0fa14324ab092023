"""The outcome of forward selection."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from riata import plots
from riata.arrays import Floats
from riata.lazy import lazy
from riata.results.base import Searched
from riata.results.model import Model
from riata.results.path import Path
from riata.results.table import Table
from riata.results.text import Summary, checked_rows, counted


@dataclass(frozen=True, eq=False, repr=False)
class Stepwise(Searched):
    """The result of `fit_stepwise`. `result[k]` is the model after k steps."""

    _path: Path
    criterion: str
    """What was judged at each step, in words."""
    values: Floats
    """The criterion after each number of steps."""
    se: Floats
    """The standard errors of `values`. They are NaN without cross-validation."""
    n_steps: int
    """The number of steps in `best`."""
    _n_steps_1se: int

    @lazy
    def best(self) -> Model:
        """The model with the best of the `values`, which `predict` uses."""
        return self[self.n_steps]

    @property
    def one_se(self) -> Model:
        """The smallest model within one standard error of `best`. Without cross-validation, it is `best`."""
        return self[self._n_steps_1se]

    @property
    def order(self) -> tuple[str, ...]:
        """The column that each step added."""
        sets = np.split(self._path.coefs.indices, self._path.coefs.indptr[1:-1])
        names = self._path.feature_names
        return tuple(", ".join(names[j] for j in np.setdiff1d(new, old).tolist()) for old, new in pairwise(sets))

    def __len__(self) -> int:
        return len(self._path)

    def __getitem__(self, steps: int) -> Model:
        return self._path[steps]

    def table(self, rows: int | None = None) -> Table:
        """The steps, or the first `rows` of them."""
        columns = {
            "adds": np.array(["", *self.order]),
            "deviance_explained": self._path.deviance_ratio,
            "value": self.values,
        }
        columns |= {} if np.isnan(self.se).all() else {"se": self.se}
        steps = Table("step", tuple(map(str, range(len(self)))), columns, f"The value is the {self.criterion}.")
        return steps.head(rows)

    def plot(self, axes: Any = None) -> Any:
        """Draws the criterion against the number of steps, on matplotlib `axes` or new ones; returns them."""
        return plots.steps(self.values, self.se, self.n_steps, self.criterion.split(",")[0], axes)

    def summary(self, rows: int | None = None) -> Summary:
        """The steps, then the coefficients of `best`. Each shows at most about `rows`."""
        schema, shown = self.schema, (rows := checked_rows(rows)) and min(self.n_steps + 4, rows)
        chosen = f"The best model, after {counted(self.n_steps, 'step')}:\n{self.best.coefficient_table(rows)}"
        return Summary("\n\n".join(["\n".join([schema.title(1), *schema.on_rows]), repr(self.table(shown)), chosen]))
