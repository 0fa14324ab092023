"""Unpenalised generalised linear models: standard errors, intervals, tests and diagnoses."""

from riata.inference.estimation import Request, fit
from riata.inference.glm import GLM
from riata.inference.joint import JointGLM
from riata.inference.significance import Test

__all__ = ["GLM", "JointGLM", "Request", "Test", "fit"]
