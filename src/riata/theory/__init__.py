"""How the penalties work, shown on your own columns."""

from riata.theory.constraint import plot_constraint
from riata.theory.paths import plot_paths
from riata.theory.ridge import plot_shrinkage, shrinkage
from riata.theory.tradeoff import BiasVariance, bias_variance

__all__ = ["BiasVariance", "bias_variance", "plot_constraint", "plot_paths", "plot_shrinkage", "shrinkage"]
