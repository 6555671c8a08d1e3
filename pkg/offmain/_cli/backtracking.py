"""Reports packages for which the resolver fell back to an old release.

If a dependency has no usable wheel, a resolver tries ever older releases until one lacks that dependency.
Such a result is an error. A release that only version bounds held back gets a warning.
"""

import re
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.version import Version

from .errors import CommandError, print_diagnostic
from .packages import Package, applies_in_browser
from .requirements import RequirementSet

PIN_PATTERN = re.compile(r"[\w.-]+==")


def check_backtracking(
    requirements: RequirementSet,
    index_packages: list[Package],
    packages: list[Package],
    usable_names: set[str],
) -> None:
    """Compare each pure-Python wheel in `index_packages` with the newest release that its dependents allow.

    `packages` is the whole resolution. `usable_names` are further packages that have a usable wheel.
    A wasm32 wheel is not checked: it cannot be older than Pyodide's ABI.
    """
    versions = {
        package.spec.name: package.spec.version
        for package in index_packages
        if package.spec.file_name.endswith("-any.whl")
    }
    if not versions:
        return
    usable_names = usable_names | {package.spec.name for package in packages}
    requirements = replace(
        requirements, specifiers=[*requirements.specifiers, *_list_bounds(packages, versions)]
    )
    try:
        pins = requirements.pin_newest_releases(
            action="check for outdated releases", excluded_names=usable_names - versions.keys()
        )
    except CommandError as error:  # A requirement for another platform has no wheel at all.
        print_diagnostic("warning", error)
        return
    for pin in (Requirement(line) for line in pins if PIN_PATTERN.match(line)):
        name, newest_version = pin.name, next(iter(pin.specifier)).version
        if name not in versions or not applies_in_browser(pin):
            continue
        if Version(newest_version) <= Version(versions[name]):
            continue
        remedy = f"To accept {name} {versions[name]}, require {name}=={versions[name]}"
        try:
            with TemporaryDirectory() as prefix:
                requirements.install(
                    Path(prefix),
                    action=f"use {name} {newest_version}{_describe_dependents(name, packages)}",
                    constraints=[f"{name}=={newest_version}"],
                    excluded_names=usable_names - {name},
                )
        except CommandError as error:
            raise CommandError(f"{error}. {remedy}") from error
        print_diagnostic(
            "warning", f"{name} {newest_version} conflicts with other packages' versions. {remedy}."
        )


def _list_bounds(packages: list[Package], versions: dict[str, str]) -> Iterator[str]:
    """Yield the requirements that `packages` have on the names in `versions`, without markers."""
    for package in packages:
        extras = ["", *package.read_metadata_field("Provides-Extra")]
        for requirement in package.list_requirements():
            version = versions.get(requirement.name)
            # uv does not report which extras it selected, so this takes those that the resolution satisfies.
            is_satisfied = version is not None and requirement.specifier.contains(version, prereleases=True)
            if is_satisfied and any(applies_in_browser(requirement, extra) for extra in extras):
                if not applies_in_browser(requirement):
                    requirement.extras = set()
                requirement.marker = None
                yield str(requirement)


def _describe_dependents(name: str, packages: list[Package]) -> str:
    dependent_names = [package.spec.name for package in packages if name in package.spec.depends]
    return f" (required by {', '.join(dependent_names)})" if dependent_names else ""
