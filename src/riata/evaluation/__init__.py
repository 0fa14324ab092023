"""Honest figures for a chosen model, from rows that had no part in the choice."""

from riata.evaluation.assessment import Assessment, Comparison
from riata.evaluation.holdout import Validation, validate
from riata.evaluation.nested import METHODS, Nesting, assess, compare, tuned

__all__ = ["METHODS", "Assessment", "Comparison", "Nesting", "Validation", "assess", "compare", "tuned", "validate"]
