"""Executes each type of request."""
