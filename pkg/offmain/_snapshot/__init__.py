"""The Python side of memory snapshots. `web/snapshot/` captures, stores and restores them."""
