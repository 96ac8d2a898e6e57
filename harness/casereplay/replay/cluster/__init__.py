"""Running trials on a dask.distributed cluster."""
