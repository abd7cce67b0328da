"""Past one machine: forests under a joblib backend, and models on Dask DataFrames."""
