"""A package to bundle: its files and its entry in the lock file."""

import base64
import csv
import hashlib
import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath
from typing import Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from pyodide_lock import PackageSpec

from .archives import Files, create_zip, extract_subtree
from .errors import CommandError
from .pyodide_core import PYTHON_VERSION

# These describe one installation, and can contain paths of the build machine.
INSTALLER_FILES = {"INSTALLER", "RECORD", "REQUESTED", "direct_url.json", "uv_build.json", "uv_cache.json"}
SCRIPT_DIRECTORIES = {"bin", "Scripts"}
LICENSE_NAME = re.compile(r"LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)
VENDORED_LICENSE_PATH = re.compile(r"/(LICEN[CS]E|COPYING|NOTICE)[^/]*$")
BROWSER_MARKERS = {
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_system": "Emscripten",
    "python_full_version": f"{PYTHON_VERSION}.0",
    "python_version": PYTHON_VERSION,
    "sys_platform": "emscripten",
}


def applies_in_browser(requirement: Requirement, extra: str = "") -> bool:
    return not requirement.marker or requirement.marker.evaluate(BROWSER_MARKERS | {"extra": extra})


@dataclass(frozen=True)
class Package:
    """A wheel, or one of the distribution's zip archives, which have no .dist-info directory."""

    spec: PackageSpec
    """`name` and `depends` are canonical names. `sha256` does not describe `files`."""
    files: Files

    @classmethod
    def from_installation(cls, distribution: Distribution, prefix: Path | None = None) -> Self:
        """Rebuild the wheel of an installed distribution, with the data files that it has under `prefix`."""
        name, version = canonicalize_name(distribution.name), distribution.version
        if not distribution.files:
            raise CommandError(f"the installation of {name} has no RECORD file. Reinstall it with pip.")
        stem = f"{name.replace('-', '_')}-{version}"
        files = {}
        for path in distribution.files:
            if path.parts[0] != "..":
                if not _is_generated_by_installer(path):
                    files[path.as_posix()] = path.read_binary()
            elif prefix is not None:
                data_path = Path(os.path.relpath(path.locate(), prefix))
                if data_path.parts[0] not in SCRIPT_DIRECTORIES:
                    files[f"{stem}.data/data/{data_path.as_posix()}"] = path.read_binary()
        tag_lines = re.findall(r"^Tag: *(\S+)", distribution.read_text("WHEEL") or "", re.MULTILINE)
        tag = max(str(tag) for line in tag_lines for tag in parse_tag(line))
        spec = PackageSpec(name, version, f"{stem}-{tag}.whl", "site", imports=_list_import_names(files))
        package = cls(spec, files)
        spec.depends = sorted({item.name for item in package.list_requirements() if applies_in_browser(item)})
        return package

    @property
    def dist_info_directory(self) -> str | None:
        paths = (path for path in self.files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", path))
        return next((path.split("/")[0] for path in paths), None)

    def read_metadata_field(self, field_name: str) -> list[str]:
        metadata = self.files.get(f"{self.dist_info_directory}/METADATA", b"")
        return [str(value) for value in BytesHeaderParser().parsebytes(metadata).get_all(field_name, [])]

    def list_requirements(self) -> list[Requirement]:
        """Return the Requires-Dist entries of all platforms and extras, with canonical names."""
        requirements = []
        for line in self.read_metadata_field("Requires-Dist"):
            # uv accepts and installs legacy forms such as `six>=1.*`, which `packaging` rejects.
            with suppress(InvalidRequirement):
                requirement = Requirement(line)
                requirement.name = canonicalize_name(requirement.name)
                requirements.append(requirement)
        return requirements

    def collect_licenses(self) -> Files:
        """Return the package's own license files, and those of the code that it vendors."""
        metadata_prefix = f"{self.dist_info_directory}/"
        return {
            path.removeprefix("licenses/"): data
            for path, data in extract_subtree(metadata_prefix, self.files).items()
            if LICENSE_NAME.search(path) and not path.endswith("/")
        } | {
            path: data
            for path, data in self.files.items()
            if VENDORED_LICENSE_PATH.search(f"/{path}") and not path.startswith(metadata_prefix)
        }

    def create_archive(self) -> bytes:
        """Return the zip archive of `files`. A wheel gets a new RECORD file."""
        if self.dist_info_directory is None:
            return create_zip(self.files)
        record_path = f"{self.dist_info_directory}/RECORD"
        record = io.StringIO()
        writer = csv.writer(record, lineterminator="\n")
        for path, data in sorted(self.files.items()):
            if path != record_path and not path.endswith("/"):
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
                writer.writerow([path, f"sha256={digest}", len(data)])
        writer.writerow([record_path, "", ""])
        return create_zip(self.files | {record_path: record.getvalue().encode()})


def _is_generated_by_installer(path: PurePosixPath) -> bool:
    is_installer_metadata = path.parts[0].endswith(".dist-info") and path.name in INSTALLER_FILES
    return is_installer_metadata or "__pycache__" in path.parts


def _list_import_names(files: Files) -> list[str]:
    top_level_names = {path.split("/")[0] for path in files if path.endswith((".py", ".pyc", ".so"))}
    return sorted({name.split(".")[0] for name in top_level_names if not name.endswith(".data")})
