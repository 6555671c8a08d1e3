"""Calls, maps, streams, coalescers and actors, which both the Python and the JavaScript API wrap."""
