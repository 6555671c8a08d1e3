"""Sets of the exact built-in types that need no pickler to copy."""

from types import NoneType

NUMBER_OR_NONE_TYPES = frozenset({NoneType, bool, int, float, complex})
TEXT_TYPES = frozenset({str, bytes})
ATOMIC_TYPES = NUMBER_OR_NONE_TYPES | TEXT_TYPES
CONTAINER_TYPES = frozenset({tuple, list, dict})
