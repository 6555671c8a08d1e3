"""Conversion between `datetime` and the time value of a JavaScript `Date`, in milliseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

MAX_TIME_VALUE = 8_640_000_000_000_000

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True)
class TimeValue:
    """An instant that becomes a `Date`. Its range is wider than that of `datetime`."""

    milliseconds: int


def decode_date(milliseconds: int) -> datetime:
    try:
        return _EPOCH + timedelta(milliseconds=milliseconds)
    except OverflowError:
        raise ValueError(f"new Date({milliseconds}) is outside datetime's years 1 to 9999") from None


def get_time_value(value: datetime) -> int:
    """Round down to milliseconds. A naive `value` is in local time, as for `datetime.timestamp`."""
    truncated = value.replace(microsecond=0)
    seconds = truncated.timestamp()
    # A subclass may define another zone: a naive pandas Timestamp is in UTC.
    is_local = value.utcoffset() is None and type(value).timestamp is datetime.timestamp
    if is_local and datetime.fromtimestamp(seconds) != truncated:  # noqa: DTZ006
        raise ValueError(f"the naive datetime {value} does not exist in the local time zone. Set its tzinfo.")
    return round(seconds * 1000) + value.microsecond // 1000
