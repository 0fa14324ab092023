"""Dask arrays and data frames. Their rows stay on the workers, and only sums travel."""

from riata.cluster.ingestion import Ingested, ingested
from riata.cluster.pieces import is_dask
from riata.cluster.prediction import predictions

__all__ = ["Ingested", "ingested", "is_dask", "predictions"]
