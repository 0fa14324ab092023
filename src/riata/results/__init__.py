"""What the verbs return: immutable values that predict and print, and hold no solver state."""

from riata.results.cv import CV, Curve
from riata.results.model import Model
from riata.results.path import Path
from riata.results.schema import Rows, Schema
from riata.results.stepwise import Stepwise
from riata.results.survival import Baseline
from riata.results.table import Report, Table
from riata.results.text import Summary

__all__ = ["CV", "Baseline", "Curve", "Model", "Path", "Report", "Rows", "Schema", "Stepwise", "Summary", "Table"]
