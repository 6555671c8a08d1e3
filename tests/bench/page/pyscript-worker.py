def increment(value: int) -> int:
    return value + 1


__export__ = ["increment"]
