"""What the results of `debias`, `sample_split` and `stability` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from riata import report
from riata.arrays import Indices
from riata.files import File
from riata.inference.rows import Rows
from riata.results import Schema, Table
from riata.results.base import Reported
from riata.results.table import Report
from riata.results.text import checked_rows, counted


def repeated_count(rows: Rows) -> float | None:
    """The number of observations, if weights make it more than that of the rows."""
    return rows.count if rows.repeats is not None and rows.repeats.max() > 1 else None


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Reported, ABC):
    """A result with a row for each column."""

    schema: Schema
    """What the fit fixed about its data."""
    converged: bool
    """Whether all the fits behind it reached `tol`."""
    _n_repeated: float | None

    caption: ClassVar[str]
    """That of the report's plot."""

    @property
    def feature_names(self) -> Any:
        """The names of the columns."""
        return self.schema.feature_names

    @abstractmethod
    def table(self) -> Table:
        """A row for each column, in the order of X."""

    @abstractmethod
    def plot(self, axes: Any = None, *, most: int = 20) -> Any:
        """Draws the `most` notable columns on matplotlib `axes` or new ones; returns them."""

    @property
    @abstractmethod
    def _ranking(self) -> Indices:
        """The columns that are worth showing, with the strongest first."""

    @abstractmethod
    def _words(self) -> tuple[str, list[str], str, list[str]]:
        """The method's name, facts, a note for the table, and findings."""

    def summary(self, rows: int | None = None) -> Report:
        """The columns by the strength of their evidence, or the first `rows` of them."""
        (name, facts, note, findings), full, schema = self._words(), self.table(), self.schema
        order = self._ranking[: checked_rows(rows)]
        note += f" {len(full) - len(order):,} of the {len(full):,} columns are not shown." * (len(order) < len(full))
        columns = {key: values[order] for key, values in full.columns.items()}
        shown = Table(full.heading, [full.labels[j] for j in order.tolist()], columns, note)
        title = f"{name}: {schema.family.title}, on {counted(schema.n_rows, 'row')} and {counted(len(full), 'column')}"
        if self._n_repeated:
            findings.insert(
                0,
                f"The weights count as {self._n_repeated:,.0f} independent observations. If they are not counts of "
                'those, this overstates the evidence; use weight_kind="precision".',
            )
        findings += ["Some fits did NOT converge, so do not rely on these numbers."] * (not self.converged)
        return Report.of(title, [*schema.notes, *facts], shown, full, findings)

    def report(self, file: File, origin: report.Origin | None = None) -> None:
        """Writes one self-contained HTML page."""
        report.write_summary(self.summary(50), self.schema, self.plot, self.caption, file, origin)

    def _names(self, columns: Indices) -> list[str]:
        return [self.feature_names[j] for j in columns.tolist()]
