"""The nodes, and the networks that reach them: in this process, or on a Dask cluster."""
