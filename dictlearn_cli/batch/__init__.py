"""Planning, skipping and running any task over many files, on threads or on Dask."""
