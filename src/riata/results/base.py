"""What results share, so that each prints, converts, predicts and is stored in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from riata import cluster
from riata.arrays import Array
from riata.files import File
from riata.results.new_rows import NewRows, Unseen
from riata.results.schema import Kind, Schema
from riata.results.text import Frozen


class Shown(Frozen):
    """It has a `table`, and prints as the start of any `summary`."""

    _brief_rows = 20

    def to_frame(self: Any, library: str = "pandas") -> Any:
        """The whole `table` as a "pandas", "polars" or "pyarrow" data frame."""
        return self.table().to_frame(library)

    def __repr__(self: Any) -> str:
        return str(self.summary(self._brief_rows))


class Reported(Shown):
    """Its `summary` is a `Report`, which also shows as HTML."""

    def to_frame(self: Any, library: str = "pandas") -> Any:
        """The whole table of the `summary` as a "pandas", "polars" or "pyarrow" data frame."""
        return self.summary().to_frame(library)

    def _repr_html_(self: Any) -> str:
        return self.summary(self._brief_rows)._repr_html_()


class Fitted(Shown):
    """It knows its data's columns, and predicts new rows."""

    if TYPE_CHECKING:  # a field in some results, and a property in others

        @property
        def schema(self) -> Schema: ...

    @property
    def family(self) -> str:
        """The family's name, such as "binomial"."""
        return self.schema.family.name

    @property
    def feature_names(self) -> Sequence[str]:
        """The names of the columns that have coefficients."""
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

    def predict(
        self,
        X: object,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Kind = "response",
        unseen: Unseen = "error",
    ) -> Array:
        """For each row, the mean ("response"), the linear predictor ("link") or the likeliest label ("class").

        Several classes or responses have a column each, and a `Path` adds a last axis for the λ. A `CV` predicts with
        `one_se`, and other searches with `best`. A Cox model's "response" is the hazard over the baseline's.
        A table's columns are matched by name. A level that the fit never saw is an error, unless `unseen="average"`.
        """
        if cluster.is_dask(X):
            return cluster.predictions(self._predictor, X, offset, exposure, kind=kind, unseen=unseen)
        rows = NewRows.read(self.schema, X, offset, exposure, unseen)
        return rows.padded(self._predictor._predictions(rows, kind))

    @property
    def _predictor(self) -> Any:
        """The `Model` or `Path` whose `_predictions` these are."""
        return self


class Searched(Fitted):
    """The outcome of a search, which predicts with a model that it chose."""

    @property
    def schema(self) -> Schema:
        """What the fit fixed about its data."""
        return self._predictor.schema

    @property
    def _predictor(self: Any) -> Any:
        return self.best


class Stored:
    """These parts know every kind of result, so they lie above the results and are imported late."""

    def save(self: Any, file: File) -> None:
        """Writes a file that `riata.load` reads. It holds no training row, and replaces an older file atomically."""
        from riata import saving

        saving.save(self, file)

    def report(self: Any, file: File) -> None:
        """Writes one self-contained HTML page: the data, the choice, plots, coefficients, diagnoses and the call."""
        from riata import report

        report.write(self, file)
