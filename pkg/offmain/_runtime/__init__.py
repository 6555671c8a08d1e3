"""Carries out the scheduler's commands, and tells it what the workers and the page do."""
