"""Keeps the file systems of the page and its workers equal."""
