"""Runs trials on a dask.distributed cluster.

The run has one `ClusterPool`, with a `Channel` to each Dask worker. On that worker a `host` runs an ordinary `Pool`.
"""
