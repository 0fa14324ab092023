"""Choosing a model: by cross-validation, a criterion, a constraint or forward steps."""

from riata.selection.constraint import solve_for_budget, solve_for_columns, tightened
from riata.selection.criteria import Criterion
from riata.selection.cross_validation import Search, cross_validate, on_folds
from riata.selection.degrees import effective_df
from riata.selection.folds import Fold, Plan, is_pairs, make_folds, shuffled
from riata.selection.measures import Measure, suited_measures
from riata.selection.ridge_left_out import ridge_left_out
from riata.selection.scoring import most_at_once, out_of_fold, summarised
from riata.selection.stepwise import select_forward
from riata.selection.together import ridge_on_folds

__all__ = [
    "Criterion",
    "Fold",
    "Measure",
    "Plan",
    "Search",
    "cross_validate",
    "effective_df",
    "is_pairs",
    "make_folds",
    "most_at_once",
    "on_folds",
    "out_of_fold",
    "ridge_left_out",
    "ridge_on_folds",
    "select_forward",
    "shuffled",
    "solve_for_budget",
    "solve_for_columns",
    "suited_measures",
    "summarised",
    "tightened",
]
