"""Interrupts a running task without corrupting worker state."""
