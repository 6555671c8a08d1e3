"""Estimates a function's duration, from which batch and chunk sizes are derived."""

MAX_BATCHABLE_DURATION = 0.001
MIN_SAMPLE_COUNT = 3
TARGET_BATCH_DURATION = 0.008
MAX_BATCH_SIZE = 1024
DECAY_FACTOR = 0.8
MAX_SAMPLE_DURATION = 0.05
MAX_GROWTH_FACTOR = 16


class FunctionProfile:
    """Exponentially decaying totals for all tasks that call one function."""

    def __init__(self, name: str, *, is_async: bool = False) -> None:
        self.name = name
        self.is_async = is_async
        # Browsers round their clocks to as much as 1 ms, so only totals over many calls are accurate.
        self._call_count = 0.0
        self._duration = 0.0
        self.is_short = False
        """Enough calls have been sampled, and they took less than MAX_BATCHABLE_DURATION on average."""

    def add_sample(self, call_count: int, duration: float) -> None:
        """Record that `call_count` calls took `duration` seconds in total."""
        if duration > MAX_SAMPLE_DURATION:
            # The cap makes an outlier, such as a first import, decay quickly.
            self._call_count, self._duration = call_count, min(duration, MAX_SAMPLE_DURATION * call_count)
        else:
            self._call_count = self._call_count * DECAY_FACTOR + call_count
            self._duration = self._duration * DECAY_FACTOR + duration
        has_samples = self._call_count >= MIN_SAMPLE_COUNT * DECAY_FACTOR
        self.is_short = has_samples and self._duration < MAX_BATCHABLE_DURATION * self._call_count

    def get_batch_size(self) -> int:
        """Return how many tasks may be sent in one message. It is 1 until the calls are known to be short."""
        return min(MAX_BATCH_SIZE, self.estimate_call_count(TARGET_BATCH_DURATION)) if self.is_short else 1

    def estimate_call_count(self, duration: float) -> int:
        """Return how many calls fit in `duration`: from 1 to MAX_GROWTH_FACTOR times the sampled count."""
        call_count = self._call_count * MAX_GROWTH_FACTOR
        if self._duration:
            call_count = min(call_count, duration * self._call_count / self._duration)
        return max(1, int(call_count))
