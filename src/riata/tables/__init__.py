"""Data frames and formulas: reads their columns, and turns them into a matrix by an encoding that the fit freezes."""

from riata.tables.binding import Bound, Reading, bind, require_aligned
from riata.tables.encoding import Encoding, Term
from riata.tables.frame import Frame, Labels
from riata.tables.layout import Layout, require_complete
from riata.tables.missing import POLICIES
from riata.tables.parquet import opened
from riata.tables.source import Source, is_table, source_of, table_of

__all__ = [
    "POLICIES",
    "Bound",
    "Encoding",
    "Frame",
    "Labels",
    "Layout",
    "Reading",
    "Source",
    "Term",
    "bind",
    "is_table",
    "opened",
    "require_aligned",
    "require_complete",
    "source_of",
    "table_of",
]
