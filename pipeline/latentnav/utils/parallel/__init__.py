"""Process pools, Dask clusters and process supervision."""
