"""Exact, fast ridge, lasso and elastic-net regression."""

from riata.errors import AliasingWarning, ConvergenceWarning, InputError, SeparationError
from riata.results import CV, Curve, Model, Path
from riata.verbs import fit, fit_cv, fit_path

__version__ = "0.1.0"

__all__ = [
    "CV",
    "AliasingWarning",
    "ConvergenceWarning",
    "Curve",
    "InputError",
    "Model",
    "Path",
    "SeparationError",
    "fit",
    "fit_cv",
    "fit_path",
]
