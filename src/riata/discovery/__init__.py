"""Inference that allows for selection: the debiased lasso, sample splitting and stability selection."""

from riata.discovery.debiasing import debias
from riata.discovery.evidence import Debiased, Evidence, SampleSplit
from riata.discovery.finding import Finding
from riata.discovery.resampling import Resampling, select_stably
from riata.discovery.splitting import split
from riata.discovery.stability import Stability

__all__ = [
    "Debiased",
    "Evidence",
    "Finding",
    "Resampling",
    "SampleSplit",
    "Stability",
    "debias",
    "select_stably",
    "split",
]
