"""Pyodide's distribution: the prebuilt packages that its lock file lists."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, url2pathname, urlopen

from attrs import evolve
from packaging.utils import canonicalize_name
from pyodide_lock import PackageSpec, PyodideLockSpec

from .._version import __version__
from .archives import compute_sha256, read_zip
from .errors import CommandError
from .packages import Package

DEFAULT_URL_TEMPLATE = "https://cdn.jsdelivr.net/pyodide/v{version}/full/"
SOCKET_TIMEOUT_SECONDS = 20


class DistributionUnreachableError(CommandError):
    """A file of the distribution could not be downloaded."""


class PyodideDistribution:
    def __init__(self, lock: PyodideLockSpec, base_url: str) -> None:
        """`base_url` ends with a slash. It is a file: URL if the distribution is a local directory."""
        self.specs: dict[str, PackageSpec] = {}
        """The lock file's entries, with canonical names, and with an absolute URL as `file_name`."""
        for spec in lock.packages.values():
            name: str = canonicalize_name(spec.name)
            depends: list[str] = [canonicalize_name(dependency) for dependency in spec.depends]
            url = urljoin(base_url, spec.file_name)
            self.specs[name] = evolve(spec, name=name, depends=depends, file_name=url)
        self.downloaded: dict[str, Package] = {}
        self.unavailable_reasons: dict[str, str] = {}
        """Why a package cannot be taken from the distribution, by name."""
        for name, spec in self.specs.items():
            if spec.file_name.startswith("file:"):
                path = Path(url2pathname(spec.file_name, require_scheme=True))
                if not path.is_file():
                    self._mark_unavailable(name, f"{path} does not exist")

    def _mark_unavailable(self, name: str, reason: str) -> None:
        """Mark its dependents too, so that no Pyodide-only dependency is looked up on a package index."""
        self.unavailable_reasons[name] = reason
        for spec in self.specs.values():
            if name in spec.depends and spec.name not in self.unavailable_reasons:
                self._mark_unavailable(spec.name, reason)

    def list_available(self) -> list[PackageSpec]:
        return [spec for name, spec in self.specs.items() if name not in self.unavailable_reasons]

    def download(self, names: list[str]) -> None:
        """Add `names` to `downloaded`. If one is unreachable, mark all packages unavailable and raise."""
        try:
            with ThreadPoolExecutor() as executor:
                packages = executor.map(_download_package, [self.specs[name] for name in names])
                self.downloaded.update(zip(names, packages, strict=True))
        except DistributionUnreachableError as error:
            self.unavailable_reasons = dict.fromkeys(self.specs, str(error))
            raise


def _download_package(spec: PackageSpec) -> Package:
    url = spec.file_name
    try:
        request = Request(url, headers={"User-Agent": f"offmain/{__version__}"})
        with urlopen(request, timeout=SOCKET_TIMEOUT_SECONDS) as response:
            data = response.read()
    except (OSError, HTTPException) as error:
        raise DistributionUnreachableError(f"{url} cannot be downloaded ({error})") from error
    if (sha256 := compute_sha256(data)) != spec.sha256:
        raise CommandError(
            f"{url} has the SHA-256 hash {sha256}, but Pyodide's lock file expects {spec.sha256}. "
            "Use the distribution of the same Pyodide version, with --distribution-url URL or --pyodide DIR."
        )
    try:
        files = read_zip(data)
    except zipfile.BadZipFile as error:
        raise CommandError(f"{url} is not a wheel or a zip archive. Rebuild {spec.name} as one.") from error
    # Byte-compiling writes these paths to disk.
    if unsafe_paths := [path for path in files if path.startswith("/") or ".." in PurePosixPath(path).parts]:
        raise CommandError(f"{url} contains {unsafe_paths[0]}, which is outside the archive's root.")
    file_name = PurePosixPath(urlsplit(url).path).name
    return Package(evolve(spec, file_name=file_name), files)
