"""Chooses the number of items in each slice from the duration of the previous slices."""

MAX_SLICE_SIZE = 1024
CLOCK_RESOLUTION = 0.0005
INITIAL_PROBE_INTERVAL = 16
"""The number of consecutive one-item slices after which a two-item slice is tried."""
MAX_PROBE_RATIO = 1.4
"""If two items take less than this multiple of the time of one, that time is a fixed cost."""


class SliceSizer:
    """Sizes a slice to a fraction of `budget`, so that input or slow items can trigger an early yield."""

    def __init__(self, budget: float) -> None:
        self.size = 1
        self.expected_seconds = 0.0
        """The predicted duration of the next slice, in seconds."""
        self._budget = budget
        self._fixed_cost = 0.0
        """Seconds that the loop's body takes regardless of `size`, such as for an `await` or a layout."""
        self._single_item_count = 0
        self._probe_interval = INITIAL_PROBE_INTERVAL
        self._single_cost: float | None = None

    def record_duration(self, seconds: float) -> None:
        """Update `size` and `expected_seconds`, given that the last slice took `seconds`."""
        size, single_cost, self._single_cost = self.size, self._single_cost, None
        if single_cost is not None and seconds < MAX_PROBE_RATIO * single_cost:
            self._fixed_cost, self._probe_interval = single_cost, INITIAL_PROBE_INTERVAL
        self._fixed_cost = min(self._fixed_cost, seconds)
        target_seconds = min(self._budget, max(self._budget / 3, self._fixed_cost))
        variable_cost = seconds - self._fixed_cost
        target_size = (
            size * target_seconds / variable_cost if variable_cost > CLOCK_RESOLUTION else MAX_SLICE_SIZE
        )
        self.size = max(1, int(min(target_size, 2 * size, MAX_SLICE_SIZE)))
        self._single_item_count = self._single_item_count + 1 if size == self.size == 1 else 0
        if self._single_item_count >= self._probe_interval:
            # Probe with two items, to distinguish slow items from a fixed cost per slice.
            self.size, self._single_cost, self._probe_interval = 2, seconds, 4 * self._probe_interval
        self.expected_seconds = self._fixed_cost + variable_cost * self.size / size
