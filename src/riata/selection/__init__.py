"""Choosing λ and the mix by cross-validation."""

from riata.selection.cross_validation import cross_validate
from riata.selection.folds import make_folds

__all__ = ["cross_validate", "make_folds"]
