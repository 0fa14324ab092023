"""Exact, fast ridge, lasso and elastic-net regression, and generalised linear models with inference."""

from riata import theory
from riata.conversions import Penalty
from riata.discovery import Debiased, SampleSplit, Stability
from riata.errors import AliasingWarning, ConvergenceWarning, InputError, SeparationError
from riata.evaluation import Assessment, Comparison, Validation
from riata.families import Cox, CustomFamily, Huber, Multinomial, NegativeBinomial, Tweedie
from riata.inference import GLM, Test
from riata.results import CV, Curve, Model, Path, Stepwise, Table
from riata.saving import load
from riata.scrutiny import Certificate, Grouping
from riata.verbs import (
    compare,
    debias,
    fit,
    fit_cv,
    fit_glm,
    fit_path,
    fit_stepwise,
    nested_cv,
    sample_split,
    stability,
    validate,
)
from riata.version import __version__

__all__ = [
    "CV",
    "GLM",
    "AliasingWarning",
    "Assessment",
    "Certificate",
    "Comparison",
    "ConvergenceWarning",
    "Cox",
    "Curve",
    "CustomFamily",
    "Debiased",
    "Grouping",
    "Huber",
    "InputError",
    "Model",
    "Multinomial",
    "NegativeBinomial",
    "Path",
    "Penalty",
    "SampleSplit",
    "SeparationError",
    "Stability",
    "Stepwise",
    "Table",
    "Test",
    "Tweedie",
    "Validation",
    "__version__",
    "compare",
    "debias",
    "fit",
    "fit_cv",
    "fit_glm",
    "fit_path",
    "fit_stepwise",
    "load",
    "nested_cv",
    "sample_split",
    "stability",
    "theory",
    "validate",
]
