"""Pictures, drawn with matplotlib from plain arrays."""

from riata.plots import theory
from riata.plots.diagnostic import Diagnostics, diagnostics
from riata.plots.models import coefficients, error_curves, path

__all__ = ["Diagnostics", "coefficients", "diagnostics", "error_curves", "path", "theory"]
