"""Dask arrays and data frames. Their rows stay on the workers, and only sums travel."""

from riata.cluster.ingestion import Ingested, ingested
from riata.cluster.pieces import is_dask
from riata.cluster.prediction import by_blocks

__all__ = ["Ingested", "by_blocks", "ingested", "is_dask"]
