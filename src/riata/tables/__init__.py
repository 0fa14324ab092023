"""Data frames and formulas: reads their columns, and turns them into a matrix by an encoding that the fit freezes."""

from riata.tables.binding import Layout, bind, require_aligned
from riata.tables.encoding import Encoding, Term
from riata.tables.frame import Frame, Labels, is_table

__all__ = ["Encoding", "Frame", "Labels", "Layout", "Term", "bind", "is_table", "require_aligned"]
