"""Requirements resolve against Pyodide's distribution, on loopback or in a directory, and a package index."""

import shutil
import socket
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Thread

import pytest
from packaging.utils import canonicalize_name
from pyodide_lock import PackageSpec

from harness.packages import create_lock_entry, read_stock_lock, write_pyodide_directory, write_wheel
from offmain._cli.archives import create_zip, read_zip
from offmain._cli.distribution import PyodideDistribution
from offmain._cli.errors import CommandError
from offmain._cli.lock_file import restrict_dependencies
from offmain._cli.packages import Package
from offmain._cli.pyodide_core import read_core
from offmain._cli.requirements import RequirementSet
from offmain._cli.resolver import resolve_packages
from offmain._cli.serve import RequestHandler, Server

WASM_TAG = "cp314-cp314-pyemscripten_2026_0_wasm32"
NATIVE_TAG = "cp314-cp314-manylinux_2_28_x86_64"


class Project:
    """A distribution that is served on loopback, and a directory of wheels in place of a package index."""

    def __init__(self, root: Path, url: str) -> None:
        self.root, self.url = root, url
        self.index = root / "index"
        self.entries: list[dict] = []
        self.index.mkdir()

    def add_to_distribution(self, name: str, *requirements: str, depends: tuple = (), **options: str) -> Path:
        wheel = write_wheel(self.root / "distribution", name, *requirements, **options)
        self.entries.append(create_lock_entry(wheel, *depends))
        return wheel

    def resolve(self, *lines: str) -> dict[str, Package]:
        """Resolve a requirements file with `lines`."""
        shutil.rmtree(self.root / "pyodide", ignore_errors=True)
        lock = read_core(write_pyodide_directory(self.root / "pyodide", self.entries)).lock
        path = self.root / "requirements.txt"
        path.write_text("\n".join(["--no-index", f"--find-links {self.index}", *lines]))
        provided = [
            read_wheel(write_wheel(self.root, "offmain", "cloudpickle>=2")),
            read_wheel(write_wheel(self.root, "cloudpickle", version="3.0")),
        ]
        packages = resolve_packages(
            RequirementSet([], [path], lock), PyodideDistribution(lock, self.url), provided
        )
        return {package.spec.name: package for package in packages if package not in provided}

    def resolve_versions(self, *lines: str) -> dict[str, str]:
        return {name: package.spec.version for name, package in self.resolve(*lines).items()}


def read_wheel(path: Path) -> Package:
    return Package(PackageSpec(**create_lock_entry(path)), read_zip(path.read_bytes()))


@pytest.fixture
def project(tmp_path: Path) -> Iterator[Project]:
    with Server(("127.0.0.1", 0), partial(RequestHandler, directory=tmp_path / "distribution")) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield Project(tmp_path, f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()


@pytest.fixture
def refusing_url() -> Iterator[str]:
    """The URL of a port that is bound but not listening."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}/"


@pytest.fixture
def stock_project(project: Project) -> Project:
    """The real lock file's entries. Only the hashes differ, because each archive is a small substitute."""
    directory = project.root / "distribution"
    for entry in read_stock_lock()["packages"].values():
        archive = write_wheel(directory, canonicalize_name(entry["name"]).replace("-", "_"))
        archive = archive.rename(directory / entry["file_name"])
        if archive.suffix == ".zip":
            archive.write_bytes(create_zip({"data.txt": b""}))
        project.entries.append(entry | {"sha256": create_lock_entry(archive)["sha256"]})
    return project


def test_scientific_stack_resolves_at_the_real_lock_versions(stock_project: Project) -> None:
    write_wheel(stock_project.index, "numpy", version="99", tag=WASM_TAG)
    write_wheel(stock_project.index, "charts", "pandas>=3", "Pillow")
    expected_names = {"pandas", "scipy", "scikit-learn", "pillow"}
    expected_names |= {"numpy", "python-dateutil", "pytz", "six", "joblib", "threadpoolctl"}
    locked = read_stock_lock()["packages"]
    expected = {name: locked[name]["version"] for name in expected_names} | {"charts": "1.0"}
    assert stock_project.resolve_versions("pandas", "SciPy", "scikit_learn", "charts") == expected


def test_every_entry_of_the_real_lock_resolves(stock_project: Project) -> None:
    locked = {name: entry for name, entry in read_stock_lock()["packages"].items() if name != "cloudpickle"}
    packages = stock_project.resolve(*locked)
    assert {name: (item.spec.file_name, item.spec.install_dir) for name, item in packages.items()} == {
        name: (entry["file_name"], entry["install_dir"]) for name, entry in locked.items()
    }


def test_index_package_yields_to_the_locked_version_with_a_warning(project: Project, capsys) -> None:
    project.add_to_distribution("frames", tag=WASM_TAG)
    write_wheel(project.index, "charts", "frames>=1", version="1.0")
    write_wheel(project.index, "charts", "frames>=2", version="2.0")
    assert project.resolve_versions("charts") == {"charts": "1.0", "frames": "1.0"}
    assert "charts 2.0 conflicts" in capsys.readouterr().err


def test_requirement_selects_another_version_within_the_wheel_bounds(project: Project) -> None:
    project.add_to_distribution("arrays")
    project.add_to_distribution("frames", "arrays<3", depends=["arrays"], tag=WASM_TAG)
    for version in "2.0", "3.0":
        write_wheel(project.index, "arrays", version=version)
    assert project.resolve_versions("frames", "arrays>1") == {"frames": "1.0", "arrays": "2.0"}


def test_lock_file_overrides_wheel_dependencies_and_extras_apply(project: Project) -> None:
    project.add_to_distribution("arrays", version="5.0")
    requirements = "arrays<2", "native_only", "sheets; extra == 'excel'"
    project.add_to_distribution("frames", *requirements, depends=["arrays"])
    write_wheel(project.index, "sheets")
    assert project.resolve_versions("frames") == {"frames": "1.0", "arrays": "5.0"}
    assert project.resolve_versions("frames[excel]") == {"frames": "1.0", "arrays": "5.0", "sheets": "1.0"}


def test_local_wheel_replaces_the_same_version_in_the_distribution(project: Project) -> None:
    project.add_to_distribution("frames")
    wheel = write_wheel(project.root / "local", "frames", files={"patched.py": ""})
    assert "patched.py" in project.resolve(str(wheel))["frames"].files


def test_cloudpickle_is_replaced_within_the_bounds_of_offmain(project: Project) -> None:
    for version in "1.0", "2.0":
        write_wheel(project.index, "cloudpickle", version=version)
    assert project.resolve_versions("cloudpickle<3") == {"cloudpickle": "2.0"}
    with pytest.raises(CommandError, match="cloudpickle>=2"):
        project.resolve("cloudpickle<2")


@pytest.mark.parametrize("line", ["", "# comment", "offmain", "frames; sys_platform == 'win32'"])
def test_file_without_browser_requirements_adds_nothing(project: Project, line: str) -> None:
    project.add_to_distribution("frames")
    assert project.resolve(line) == {}


def test_requirements_for_other_platforms_need_no_wheel(project: Project) -> None:
    write_wheel(project.index, "charts")
    assert project.resolve_versions("charts", "absent; sys_platform == 'linux'") == {"charts": "1.0"}


def test_constraints_file_may_select_an_old_release(project: Project, capsys) -> None:
    for version in "1.0", "2.0":
        write_wheel(project.index, "charts", version=version)
    (project.root / "constraints.txt").write_text("charts<2")
    assert project.resolve_versions("-c constraints.txt", "charts") == {"charts": "1.0"}
    assert capsys.readouterr().err == ""


def test_hashes_in_a_requirements_file_are_verified(project: Project) -> None:
    sha256 = create_lock_entry(write_wheel(project.index, "charts"))["sha256"]
    assert project.resolve_versions(f"charts==1.0 --hash=sha256:{sha256}") == {"charts": "1.0"}
    with pytest.raises(CommandError, match="Hash mismatch"):
        project.resolve(f"charts==1.0 --hash=sha256:{'0' * 64}")


def test_wrong_hash_names_the_url_and_does_not_fall_back(project: Project) -> None:
    wheel = project.add_to_distribution("frames")
    wheel.write_bytes(wheel.read_bytes() + b"!")
    write_wheel(project.index, "frames")
    with pytest.raises(CommandError, match=f"{project.url}{wheel.name} has the SHA-256 hash"):
        project.resolve("frames")


def test_unreachable_distribution_falls_back_to_the_index(
    project: Project, refusing_url: str, capsys
) -> None:
    project.url = refusing_url
    project.add_to_distribution("arrays")
    project.add_to_distribution("frames")
    write_wheel(project.index, "arrays", version="2.0")
    write_wheel(project.index, "frames", tag=NATIVE_TAG)
    assert project.resolve_versions("arrays") == {"arrays": "2.0"}
    assert f"warning: {refusing_url}arrays-1.0" in capsys.readouterr().err
    with pytest.raises(CommandError, match=f"has frames 1.0, but {refusing_url}frames-1.0"):
        project.resolve("frames")


def test_directory_without_a_dependency_names_the_file(project: Project) -> None:
    project.url = f"{(project.root / 'distribution').as_uri()}/"
    library = project.add_to_distribution("library")
    project.add_to_distribution("frames", depends=["library"])
    assert project.resolve_versions("frames") == {"frames": "1.0", "library": "1.0"}
    library.unlink()
    write_wheel(project.index, "library")
    with pytest.raises(CommandError, match=f"has frames 1.0, but {library} does not exist"):
        project.resolve("frames")


def test_old_release_without_the_unusable_dependency_is_rejected(project: Project) -> None:
    write_wheel(project.index, "native", tag=NATIVE_TAG)
    write_wheel(project.index, "graphs", version="1.0")
    write_wheel(project.index, "graphs", "native; extra == 'array'", version="9.0")
    write_wheel(project.index, "app", "graphs[array]")
    with pytest.raises(CommandError, match=r"graphs 9.0 \(required by app\).*native.*require graphs==1.0"):
        project.resolve("app")
    assert project.resolve_versions("app", "graphs==1.0") == {"app": "1.0", "graphs": "1.0"}
    assert project.resolve_versions("graphs") == {"graphs": "9.0"}


def test_old_pure_release_of_a_compiled_package_is_rejected(project: Project) -> None:
    write_wheel(project.index, "parser", version="0.1")
    write_wheel(project.index, "parser", version="9.0", tag=NATIVE_TAG)
    write_wheel(project.index, "legacy_app", "parser<1")
    with pytest.raises(CommandError, match=r"parser 9.0.*wasm32.*require parser==0.1"):
        project.resolve("parser")
    assert project.resolve_versions("legacy_app") == {"legacy-app": "1.0", "parser": "0.1"}


def test_data_files_stay_data_files_and_scripts_are_dropped(project: Project) -> None:
    files = {"themed-1.0.data/data/share/theme.txt": "dark", "themed-1.0.data/scripts/run": "#!python"}
    write_wheel(project.index, "themed", files=files | {"bin/module.py": ""})
    paths = {path for path in project.resolve("themed")["themed"].files if ".dist-info/" not in path}
    assert paths == {"themed.py", "bin/module.py", "themed-1.0.data/data/share/theme.txt"}


def test_one_edge_of_each_dependency_cycle_is_removed() -> None:
    graph = {"a": ["a", "b"], "b": ["c", "unbundled"], "c": ["a", "d"], "d": []}
    specs = [PackageSpec(name, "1", "", "site", depends=depends) for name, depends in graph.items()]
    edges = {spec.name + dependency for spec in restrict_dependencies(specs) for dependency in spec.depends}
    assert len(edges) == 3
    assert {"cd"} < edges < {"ab", "bc", "ca", "cd"}
