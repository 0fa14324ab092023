"""Exact, fast ridge, lasso and elastic-net regression, and generalised linear models with inference."""

from riata import theory
from riata.conversions import Penalty
from riata.errors import AliasingWarning, ConvergenceWarning, InputError, SeparationError
from riata.families import NegativeBinomial, Tweedie
from riata.inference import GLM, Test
from riata.results import CV, Curve, Model, Path, Table
from riata.saving import load
from riata.verbs import fit, fit_cv, fit_glm, fit_path
from riata.version import __version__

__all__ = [
    "CV",
    "GLM",
    "AliasingWarning",
    "ConvergenceWarning",
    "Curve",
    "InputError",
    "Model",
    "NegativeBinomial",
    "Path",
    "Penalty",
    "SeparationError",
    "Table",
    "Test",
    "Tweedie",
    "__version__",
    "fit",
    "fit_cv",
    "fit_glm",
    "fit_path",
    "load",
    "theory",
]
