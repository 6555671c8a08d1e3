"""Chooses how many items of a map go in each chunk."""

from offmain._scheduler import FunctionProfile, Scheduler

TARGET_CHUNK_DURATION = 0.02
TARGET_CHUNK_BYTES = 2**20
MAX_OVERSHOOT_FACTOR = 8
"""A chunk whose serialized size exceeds the target by this factor is split."""


class ChunkSizer:
    def __init__(self, scheduler: Scheduler, profile: FunctionProfile, fixed_length: int | None) -> None:
        self._scheduler = scheduler
        self._profile = profile
        self.total_count: int | None = None
        self.fixed_length = fixed_length
        """The user's `chunksize`, or 1 if the options or the items allow no more."""
        self.target_bytes = min(TARGET_CHUNK_BYTES, scheduler.limits.max_queued_bytes / MAX_OVERSHOOT_FACTOR)
        self.max_capture_bytes = self.target_bytes * (1 if fixed_length is None else MAX_OVERSHOOT_FACTOR / 2)
        """One read from an iterator ends with the item that exceeds this."""
        self.bytes_per_item = self.bytes_per_result = 1.0

    def get_length(self, read_ahead_limit: int, *, has_active_reader: bool) -> int:
        """Return a chunk length that gives every worker a chunk within `read_ahead_limit` items."""
        if self.fixed_length is not None:
            return min(self.fixed_length, read_ahead_limit)
        worker_count = max(1, self._scheduler.general_worker_count)
        # A reader that takes one item at a time consumes half of the limit while the workers fill the rest.
        items_per_worker = read_ahead_limit // (2 * worker_count if has_active_reader else worker_count)
        if self.total_count is not None and worker_count > 1:
            items_per_worker = min(items_per_worker, -(-self.total_count // worker_count))
        max_length = int(self.target_bytes / max(self.bytes_per_item, self.bytes_per_result))
        return max(
            1, min(self._profile.estimate_call_count(TARGET_CHUNK_DURATION), max_length, items_per_worker)
        )

    def is_oversized(self, byte_count: int) -> bool:
        return self.fixed_length is None and byte_count > MAX_OVERSHOOT_FACTOR * self.target_bytes
