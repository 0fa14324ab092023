"""Pictures, drawn with matplotlib from plain arrays."""

from riata.plots import theory
from riata.plots.diagnostic import Diagnostics, diagnostics
from riata.plots.models import coefficients, criteria, error_curves, path, scores, stability, steps, survival

__all__ = [
    "Diagnostics",
    "coefficients",
    "criteria",
    "diagnostics",
    "error_curves",
    "path",
    "scores",
    "stability",
    "steps",
    "survival",
    "theory",
]
