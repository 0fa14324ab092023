"""Choosing λ and the mix by cross-validation."""

from riata.selection.cross_validation import cross_validate
from riata.selection.folds import is_pairs, make_folds
from riata.selection.leave_one_out import ridge_left_out
from riata.selection.together import ridge_on_folds

__all__ = ["cross_validate", "is_pairs", "make_folds", "ridge_left_out", "ridge_on_folds"]
