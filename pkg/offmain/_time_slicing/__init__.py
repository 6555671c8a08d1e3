"""Splits main-thread work into slices that yield to the browser."""
