"""Starts or joins a Dask cluster, and checks its workers."""
