"""What distinguishes a worker's interpreter from the page's."""

from offmain._patching import install_import_patches

_is_worker = False


def in_worker() -> bool:
    """Return whether this interpreter is one of a pool's workers. A notebook's kernel is not."""
    return _is_worker


def enter_worker() -> None:
    """Mark this interpreter as a worker, where a nested process pool runs its calls in place."""
    global _is_worker  # noqa: PLW0603
    _is_worker = True
    install_import_patches()
