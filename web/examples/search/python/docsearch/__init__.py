"""A full-text index of lines."""
