"""The implementation of `offmain.debug`."""
