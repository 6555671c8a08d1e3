"""A task's standard streams and progress reports."""
