"""Resolves an app's requirements against Pyodide's distribution and the package index.

uv does the resolution because, unlike pip, it evaluates markers for the target platform. It runs on a
prefix in which each package of the distribution is installed as a metadata-only stub. uv prefers installed
versions, replaces a stub that a requirement rules out, and with `--exact` removes those that nothing
requires. The stubs that remain are downloaded. The lock file has no version bounds and no extras, so the
resolution repeats with the downloaded metadata until it selects nothing new.
"""

import re
import sysconfig
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.utils import canonicalize_name
from packaging.version import Version
from pyodide_lock import PackageSpec

from .archives import add_prefix, write_files
from .backtracking import check_backtracking
from .distribution import DistributionUnreachableError, PyodideDistribution
from .errors import CommandError, print_diagnostic
from .packages import Package, applies_in_browser
from .requirements import RequirementSet


def resolve_packages(
    requirements: RequirementSet, distribution: PyodideDistribution, provided: list[Package]
) -> list[Package]:
    """Return `provided` and the packages that `requirements` needs.

    `provided[0]` is offmain. A requirement may select another version of the others, within offmain's bounds.
    """
    if not requirements.specifiers and not requirements.file_paths:
        return provided
    while True:
        stub_names, index_packages = _run_resolution(requirements, distribution, provided)
        pending_names = sorted(stub_names - distribution.downloaded.keys())
        if not pending_names:
            break
        try:
            distribution.download(pending_names)
        except DistributionUnreachableError as error:
            print_diagnostic("warning", f"{error}. Resolving without Pyodide's distribution.")
    selected = [*provided, *(distribution.downloaded[name] for name in sorted(stub_names)), *index_packages]
    packages = [*{package.spec.name: package for package in selected}.values()]
    usable_names = {spec.name for spec in distribution.list_available()}
    try:
        check_backtracking(requirements, index_packages, packages, usable_names)
    except CommandError as error:
        raise _add_distribution_hint(error, distribution) from error
    return packages


def _run_resolution(
    requirements: RequirementSet, distribution: PyodideDistribution, provided: list[Package]
) -> tuple[set[str], list[Package]]:
    """Return the names of the selected distribution packages, and the packages that uv installed."""
    provided_specs = {package.spec.name: package.spec for package in provided}
    bounds = [item for item in provided[0].list_requirements() if item.name in provided_specs]
    with TemporaryDirectory() as prefix:
        site_directory = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        specs = {spec.name: spec for spec in distribution.list_available()} | provided_specs
        for spec in specs.values():
            _write_stub(site_directory, spec, _list_stub_metadata(spec, distribution))
        try:
            requirements.install(
                Path(prefix),
                action="find pure-Python or wasm32 wheels for the requirements",
                constraints=[f"{item.name}{item.specifier}" for item in bounds],
            )
        except CommandError as error:
            raise _add_distribution_hint(error, distribution) from error
        installed = {canonicalize_name(item.name): item for item in distributions(path=[str(site_directory)])}
        names = sorted(installed)
        stub_names: set[str] = {name for name in names if installed[name].read_text("WHEEL") is None}
        return stub_names - provided_specs.keys(), [
            Package.from_installation(installed[name], Path(prefix))
            for name in names
            if name not in stub_names
        ]


def _list_stub_metadata(spec: PackageSpec, distribution: PyodideDistribution) -> Iterable[str]:
    """Yield the dependency fields of a stub.

    The lock file overrides a wheel's own metadata, because Pyodide omits or substitutes dependencies that
    cannot run in a browser. The wheel adds its extras, and the bounds that the locked versions satisfy.
    """
    yield from (f"Requires-Dist: {name}" for name in spec.depends)
    if (package := distribution.downloaded.get(spec.name)) is None:
        return
    yield from (f"Provides-Extra: {extra}" for extra in package.read_metadata_field("Provides-Extra"))
    for requirement in package.list_requirements():
        locked = distribution.specs.get(requirement.name) if requirement.name in spec.depends else None
        is_compatible = locked and requirement.specifier.contains(locked.version, prereleases=True)
        if not applies_in_browser(requirement):
            yield f"Requires-Dist: {requirement}"
        elif is_compatible:
            yield f"Requires-Dist: {requirement.name}{requirement.specifier}"


def _write_stub(site_directory: Path, spec: PackageSpec, metadata_lines: Iterable[str]) -> None:
    try:
        version = Version(spec.version)
    except ValueError:  # The version of a shared library need not follow PEP 440.
        version = Version("0")
    prefix = f"{spec.name.replace('-', '_')}-{version}.dist-info/"
    metadata = "\n".join(
        ["Metadata-Version: 2.1", f"Name: {spec.name}", f"Version: {version}", *metadata_lines]
    )
    record = f"{prefix}METADATA,,\n{prefix}RECORD,,\n"
    write_files(
        site_directory, add_prefix(prefix, {"METADATA": metadata.encode(), "RECORD": record.encode()})
    )


def _add_distribution_hint(error: CommandError, distribution: PyodideDistribution) -> CommandError:
    """Append the distribution's version of each package that uv's explanation finds no wheel for."""
    message = " ".join(str(error).split())
    names = re.findall(r"(?<=`)[\w.-]+(?=`)|[\w.-]+(?= was not found)", message)
    for name in sorted(set(names) & distribution.specs.keys()):
        message += f". Pyodide's distribution has {name} {distribution.specs[name].version}"
        if reason := distribution.unavailable_reasons.get(name):
            message += f", but {reason}. Pass a reachable copy as --distribution-url URL or --pyodide DIR"
    return CommandError(message)
