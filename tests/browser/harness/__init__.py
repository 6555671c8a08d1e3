"""Runs tests and benchmarks in real browsers."""
