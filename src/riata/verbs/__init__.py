"""The public functions."""

from riata.verbs.discovering import debias, sample_split, stability
from riata.verbs.evaluating import compare, nested_cv, validate
from riata.verbs.penalised import fit, fit_cv, fit_path
from riata.verbs.unpenalised import fit_glm, fit_stepwise

__all__ = [
    "compare",
    "debias",
    "fit",
    "fit_cv",
    "fit_glm",
    "fit_path",
    "fit_stepwise",
    "nested_cv",
    "sample_split",
    "stability",
    "validate",
]
