"""Values, functions and classes to and from bytes."""
