"""Runs and cancels tasks in a worker."""
