"""Penalties, with their factors and bounds. They know nothing of X or y."""

from riata.penalties.blockwise import Concave, GroupLasso
from riata.penalties.elastic_net import ElasticNet
from riata.penalties.form import CONCAVITIES, Form

__all__ = ["CONCAVITIES", "Concave", "ElasticNet", "Form", "GroupLasso"]
