"""Pickle reducers for the types that `pickle` does not copy faithfully."""
