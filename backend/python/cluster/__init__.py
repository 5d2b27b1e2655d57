"""Runs of a program on a Dask cluster."""

from lathe.backend.cluster.isolation import cluster_runner

__all__ = ["cluster_runner"]
