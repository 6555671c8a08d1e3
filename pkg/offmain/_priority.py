"""The priorities of tasks and of time-sliced loops."""

from typing import Literal, get_args

type Priority = Literal["user-blocking", "normal", "background"]

PRIORITIES: tuple[Priority, ...] = get_args(Priority.__value__)
"""Highest first. A priority's level is its index."""
