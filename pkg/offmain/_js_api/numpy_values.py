"""Conversion of NumPy arrays and scalars to built-in values. NumPy is never imported here."""

import sys
from typing import Any

from .dates import MAX_TIME_VALUE, TimeValue

_ATTOSECONDS_PER_UNIT = {
    "W": 7 * 86_400 * 10**18,
    "D": 86_400 * 10**18,
    "h": 3_600 * 10**18,
    "m": 60 * 10**18,
} | {unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))}
_MAX_CALENDAR_UNITS = 10**9
"""A count of years or months that is outside the range of `Date`, and cannot overflow as days."""


def is_numpy_value(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def convert_numpy_value(value: Any) -> object:
    """Convert at least the outermost level. A `memoryview` stands for a typed array."""
    numpy = sys.modules["numpy"]
    if type(value).__module__.partition(".")[0] != "numpy":
        raise TypeError(
            f"its type is {type(value).__qualname__}, a NumPy subclass whose own state would be lost. "
            "Convert it with numpy.asarray()."
        )
    if isinstance(value, numpy.generic):
        return _convert_scalar(value)
    if hasattr(type(value), "mask"):
        return _convert_masked_array(value)
    array, dtype = numpy.asarray(value), value.dtype
    if dtype.kind in "iuf" and dtype.itemsize <= 8:
        return memoryview(array) if array.ndim == 1 else array.tolist()
    if dtype.kind in "bOSTU":
        return array.tolist()
    # tolist() would drop field names, and turn some units of datetime64 and timedelta64 into integers.
    return list(array) if array.ndim else array[()]


def _convert_masked_array(array: Any) -> object:
    """Each masked element becomes None."""
    if array.dtype.kind in "biufOSTU":
        return array.tolist()
    if array.ndim:
        return list(array)
    if array.dtype.names is not None:
        return {name: array[name] for name in array.dtype.names}
    return None if array.mask else array.data[()]


def _convert_scalar(scalar: Any) -> object:
    dtype = scalar.dtype
    if dtype.names is not None:
        return {name: scalar[name] for name in dtype.names}
    match dtype.kind:
        case "M":
            return _convert_datetime64(scalar)
        case "f" if float(scalar) == scalar or scalar != scalar:
            return float(scalar)
        case "f":
            raise ValueError(f"{scalar!r} has more precision than a number. Convert it with float().")
        case "m":
            raise TypeError("its type is timedelta64. Divide it by a unit, such as timedelta64(1, 'ms').")
        case "b" | "i" | "u" | "S" | "U" | "V":
            return scalar.item()
    raise TypeError(f"its type is {type(scalar).__qualname__}, which has no JavaScript equivalent")


def _convert_datetime64(scalar: Any) -> TimeValue | None:
    """Read it as UTC and round down to milliseconds, in Python integers: `astype` overflows silently."""
    numpy = sys.modules["numpy"]
    if numpy.isnat(scalar):
        return None
    unit, step = numpy.datetime_data(scalar.dtype)
    count = int(scalar.astype("int64")) * step
    if unit in {"Y", "M"}:
        count = max(-_MAX_CALENDAR_UNITS, min(count, _MAX_CALENDAR_UNITS))
        unit, count = "D", int(numpy.datetime64(count, unit).astype("datetime64[D]").astype("int64"))
    milliseconds = count * _ATTOSECONDS_PER_UNIT[unit] // _ATTOSECONDS_PER_UNIT["ms"]
    if abs(milliseconds) > MAX_TIME_VALUE:
        raise ValueError(f"{scalar!r} is outside the range of Date")
    return TimeValue(milliseconds)
