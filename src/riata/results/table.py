"""Labelled rows of numbers, and reports made of them, for a terminal, a notebook or a data frame."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from riata.arrays import Array, read_only
from riata.errors import InputError, listing
from riata.results.text import Summary, checked_rows, printable, table

_LINE_WIDTH = 100
_NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'  # or a notebook would read a name's dollar signs as TeX


def number(value: float, digits: int = 5) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e12 else f"{value:,.{digits}g}"


def probability(value: float) -> str:
    return "<1e-99" if value < 1e-99 else f"{value:.1e}" if value < 1e-3 else number(value, 2)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns with a label for each row, which print as text or HTML.

    `table["p_value"]` is a column, `table.row("age")` is a row, and `table.to_frame()` is a data frame.
    """

    heading: str
    """What the labels name, such as "term"."""
    labels: Sequence[str]
    """One for each row."""
    _columns: Mapping[str, Array]
    note: str = ""
    """The text that is printed under it."""

    @property
    def columns(self) -> Mapping[str, Array]:
        """The read-only arrays, by name."""
        return MappingProxyType({name: read_only(np.asarray(values)) for name, values in self._columns.items()})

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, column: str) -> Array:
        if column not in self._columns:
            raise KeyError(f"no column is named {column!r}; there are {listing(list(self._columns), 20)}")
        return self.columns[column]

    def row(self, label: str) -> dict[str, Any]:
        """The values of the row with this label, by column."""
        if label not in self.labels:
            raise KeyError(f"no row is named {label!r}; there are {listing(self.labels)}")
        return {name: values[self.labels.index(label)].item() for name, values in self.columns.items()}

    def head(self, rows: int | None) -> Table:
        """The first `rows`, or all for None."""
        if (rows := checked_rows(rows)) is None or rows >= len(self):
            return self
        columns = {name: values[:rows] for name, values in self._columns.items()}
        return Table(
            self.heading,
            self.labels[:rows],
            columns,
            f"{self.note} The last {len(self) - rows:,} of {len(self):,} rows are not shown.".strip(),
        )

    def to_frame(self, library: str = "pandas") -> Any:
        """A "pandas" frame indexed by the labels, or a "polars" or "pyarrow" one that has them as its first column."""
        import narwhals.stable.v2 as narwhals

        if library not in ("pandas", "polars", "pyarrow"):
            raise InputError(f'library must be "pandas", "polars" or "pyarrow", not {library!r}')
        data = {self.heading: list(self.labels), **{name: values.copy() for name, values in self.columns.items()}}
        frame: Any = narwhals.from_dict(data, backend=library).to_native()  # type: ignore[arg-type]
        return frame.set_index(self.heading) if library == "pandas" else frame

    def _cells(self) -> tuple[list[str], list[Sequence[str]]]:
        texts = [[_cell(name, value) for value in values.tolist()] for name, values in self.columns.items()]
        return [self.heading, *self._columns], list(zip(self.labels, *texts, strict=True))

    def __repr__(self) -> str:
        return table(*self._cells()) + (f"\n{_wrapped(self.note)}" if self.note else "")

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            first, *others = map(escaped, cells)
            numbers = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in others)
            return f'<tr><{tag} style="text-align:left">{first}</{tag}>{numbers}</tr>'

        header, rows = self._cells()
        body = "".join(line(row, "td") for row in rows)
        note = f"<p>{escaped(self.note)}</p>" if self.note else ""
        return f"<div {_NO_MATHS}><table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{note}</div>"


_DIGITS = {"z": 3, "t": 3, "std_error": 4, "vif": 3, "generalised_vif": 3, "decrement": 2, "deviance": 7, "aic": 7}


def _cell(column: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    return probability(value) if column.endswith("p_value") else number(value, _DIGITS.get(column, 5))


class Report(Summary):
    """Text that also shows as HTML in a notebook, and whose main table converts to a data frame."""

    heading: str
    """The title."""
    table: Table
    """All of the main table."""
    shown: Table
    """The part of it that is printed."""
    facts: Sequence[str]
    """The lines under the title."""
    findings: Sequence[str]
    """The diagnoses or conclusions, one in each item."""
    _html: str

    @classmethod
    def of(
        cls,
        title: str,
        facts: Sequence[str],
        shown: Table,
        full: Table,
        findings: Sequence[str],
        heading: str = "Findings",
    ) -> Report:
        """Lays out these parts. `heading` stands above the findings."""
        bullets = [_wrapped(finding, "- ") for finding in findings]
        parts = ["\n".join(map(_wrapped, [title, *facts])), repr(shown), "\n".join([heading, *bullets])]
        report = cls("\n\n".join(parts if findings else parts[:-1]))
        items = "".join(f"<li>{escaped(finding)}</li>" for finding in findings)
        report.table, report.shown, report.facts, report.findings = full, shown, facts, findings
        report.heading = title
        report._html = (
            f"<div {_NO_MATHS}><p><strong>{escaped(title)}</strong><br>{'<br>'.join(map(escaped, facts))}</p>"
            + shown._repr_html_()
            + (f"<p><strong>{heading}</strong></p><ul>{items}</ul></div>" if findings else "</div>")
        )
        return report

    def to_frame(self, library: str = "pandas") -> Any:
        """See `Table.to_frame`."""
        return self.table.to_frame(library)

    def _repr_html_(self) -> str:
        return self._html


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text), _LINE_WIDTH, initial_indent=bullet, subsequent_indent=" " * len(bullet), break_on_hyphens=False
    )
