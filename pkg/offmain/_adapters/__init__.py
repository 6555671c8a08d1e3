"""What the adapters for `concurrent.futures`, `multiprocessing`, joblib and dask are built from."""
