"""Looking into one model, given its rows: a proof of optimality, and its correlated columns."""

from riata.scrutiny.certificate import Certificate, certify
from riata.scrutiny.clusters import Grouping, grouping

__all__ = ["Certificate", "Grouping", "certify", "grouping"]
