"""Assembles a bundle.

offmain.js, worker.js, page.js   entry points
pyodide/pyodide.mjs              entry point for pages that call `loadPyodide` themselves
pyodide/pyodide-lock.json        the manifest: the bundled packages, and in `tool.offmain` the other assets
worker.HASH.js                   the worker script that pools start
assets/HASH/                     everything else that a browser loads
licenses/
"""

from concurrent.futures import ThreadPoolExecutor
from copy import replace
from dataclasses import dataclass
from datetime import timedelta
from importlib import metadata
from pathlib import Path

from attrs import evolve

from .archives import Files, add_prefix, compute_sha256, extract_subtree
from .assets import AssetStore
from .bytecode import add_bytecode_cache, archive_modules, replace_sources_with_bytecode
from .distribution import DEFAULT_URL_TEMPLATE, PyodideDistribution
from .errors import CommandError
from .lock_file import restrict_dependencies, serialize_lock
from .output_directory import update_output_directory
from .packages import Package
from .pyodide_core import LOCK_FILE_NAME, PYTHON_VERSION, STDLIB_FILE_NAME, download_core, read_core
from .requirements import RequirementSet
from .resolver import resolve_packages
from .stdlib import precompile_stdlib

SITE_PACKAGES = f"/lib/python{PYTHON_VERSION}/site-packages/"
PROVIDED_PACKAGE_NAMES = ("offmain", "cloudpickle", "micropip")
UNUSED_PATHS = ("offmain/_cli/", "offmain/_web/api.", "offmain/_web/offmain.")
"""The prefixes of the files in offmain's wheel that Python never reads in a browser."""
PYODIDE_ENTRY_TEMPLATE = """\
import {{ loadPyodide as load }} from "{runtime_url}pyodide.mjs";
export * from "{runtime_url}pyodide.mjs";
const resolve = (path) => new URL(path, import.meta.url).href;
export const indexURL = resolve("{runtime_url}");
export function loadPyodide(options = {{}}) {{
  const lockFileURL = options.lockFileContents ? undefined : (options.lockFileURL ?? resolve("{lock_name}"));
  return load({{ ...options, lockFileURL, indexURL }});
}}
"""


@dataclass(frozen=True)
class BundleOptions:
    output_directory: Path
    pyodide_directory: Path | None
    distribution_url: str | None
    requirements: list[str]
    requirement_files: list[Path]
    keep_days: int


def write_bundle(options: BundleOptions) -> None:
    output_directory = options.output_directory
    if output_directory.exists() and not output_directory.is_dir():
        raise CommandError(f"{output_directory} is not a directory. Choose another output directory.")
    provided = [_read_installed_package(name) for name in PROVIDED_PACKAGE_NAMES]
    web_files = extract_subtree("offmain/_web/", provided[0].files)
    if not web_files:
        raise CommandError("an editable install of offmain has no web files. Install it without -e.")
    core = read_core(options.pyodide_directory) if options.pyodide_directory else download_core()
    public_url = options.distribution_url or DEFAULT_URL_TEMPLATE.format(version=core.version)
    source_url = public_url
    if options.pyodide_directory and not options.distribution_url:
        source_url = f"{options.pyodide_directory.resolve().as_uri()}/"
    requirements = RequirementSet(options.requirements, options.requirement_files, core.lock)
    packages = resolve_packages(requirements, PyodideDistribution(core.lock, source_url), provided)

    with ThreadPoolExecutor() as executor:
        stdlib_future = executor.submit(precompile_stdlib, core.runtime_files[STDLIB_FILE_NAME])
        archives = list(executor.map(_create_compiled_archive, packages))
    assets = AssetStore()
    specs = [
        evolve(
            package.spec, file_name=assets.add_file(package.spec.file_name, data), sha256=compute_sha256(data)
        )
        for package, data in zip(packages, archives, strict=True)
    ]
    runtime_url = assets.add_directory(core.runtime_files | {STDLIB_FILE_NAME: stdlib_future.result()})
    # Only a worker with `packages` needs the distribution's entries, so they are not in the manifest.
    distribution_lock = serialize_lock(core.lock, PyodideDistribution(core.lock, public_url).specs.values())
    manifest = serialize_lock(
        core.lock,
        restrict_dependencies(specs),
        runtime=runtime_url,
        worker=assets.add_worker_script("worker", web_files["worker.js"]),
        distribution_lock=assets.add_file("distribution-lock.json", distribution_lock),
    )
    pyodide_entry = PYODIDE_ENTRY_TEMPLATE.format(runtime_url=runtime_url, lock_name=LOCK_FILE_NAME)
    entry_points = web_files | add_prefix(
        "pyodide/", {"pyodide.mjs": pyodide_entry.encode(), LOCK_FILE_NAME: manifest}
    )

    # Files are written in this order, so a running server never offers an entry point before its assets.
    files = assets.files | _collect_licenses(packages) | entry_points
    update_output_directory(output_directory, files, timedelta(days=options.keep_days))
    listing = ", ".join(sorted(f"{spec.name} {spec.version}" for spec in specs))
    print(f"Wrote {output_directory}: Pyodide for Python {core.lock.info.python}, {listing}")


def _read_installed_package(name: str) -> Package:
    try:
        return Package.from_installation(metadata.distribution(name))
    except metadata.PackageNotFoundError as error:
        raise CommandError(f"{name} is not installed. Install offmain's wheel with pip.") from error


def _create_compiled_archive(package: Package) -> bytes:
    files = package.files
    match package.spec.name:
        case "offmain":
            files = archive_modules(_compile_boot_files(files))
        case "cloudpickle":
            files = _compile_boot_files(files)
        case "micropip":  # Most pages never load it.
            pass
        case _:
            files = add_bytecode_cache(files)
    return replace(package, files=files).create_archive()


def _compile_boot_files(files: Files) -> Files:
    """Every boot downloads and imports these, so they have no sources."""
    used_files = {path: data for path, data in files.items() if not path.startswith(UNUSED_PATHS)}
    return replace_sources_with_bytecode(used_files, SITE_PACKAGES)


def _collect_licenses(packages: list[Package]) -> Files:
    """`packages[0]` is offmain, which contains the licenses of Pyodide's runtime."""
    files = extract_subtree("offmain/_cli/licenses/", packages[0].files)
    for package in packages:
        files |= add_prefix(f"{package.spec.name}/", package.collect_licenses())
    return add_prefix("licenses/", files)
