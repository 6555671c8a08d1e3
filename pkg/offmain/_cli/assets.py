"""Content-addressed files. A changed file gets a new URL, so an asset can be cached indefinitely."""

import json
import re

from .archives import Files, add_prefix, compute_sha256

HASH_LENGTH = 16


def is_asset_path(path: str) -> bool:
    return bool(re.fullmatch(rf"assets/.+|[\w-]+\.[0-9a-f]{{{HASH_LENGTH}}}\.js", path))


class AssetStore:
    """Each method returns a URL that is relative to pyodide/, the directory of the manifest."""

    def __init__(self) -> None:
        self.files: Files = {}
        """Paths are relative to the bundle's root."""

    def add_directory(self, files: Files) -> str:
        """Store `files` in a directory that is named by their hash.

        The hash is not in the file names because Pyodide hard-codes its own and parses those of wheels.
        """
        listing = json.dumps({path: compute_sha256(data) for path, data in files.items()}, sort_keys=True)
        prefix = f"assets/{compute_sha256(listing.encode())[:HASH_LENGTH]}/"
        self.files |= add_prefix(prefix, files)
        return f"../{prefix}"

    def add_file(self, name: str, data: bytes) -> str:
        return self.add_directory({name: data}) + name

    def add_worker_script(self, stem: str, data: bytes) -> str:
        """Store a script beside the entry points, because a task's relative URLs resolve against it."""
        path = f"{stem}.{compute_sha256(data)[:HASH_LENGTH]}.js"
        self.files[path] = data
        return f"../{path}"
