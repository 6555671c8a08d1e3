"""The packed npm package under TypeScript, Node, webpack, esbuild and Vite."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.artifacts import ROOT, STOCK_PYODIDE
from harness.npm_package import TOOL_DIRECTORY, run_command, write_tooling_examples
from harness.packages import write_wheel
from harness.sites import CREATE_POOL, TASKS, WORKER_SCOPE, make_html, read_first_output

TYPESCRIPT_OPTIONS = ["--ignoreConfig", "--noEmit", "--strict", "--target", "es2022"]
WEBPACK_BUILD = f"""
import webpack from {json.dumps((ROOT / "node_modules/webpack/lib/index.js").as_uri())};

webpack({{ mode: "production", entry: "./main.js" }}, (error, stats) => {{
  if (error || stats.hasErrors() || stats.hasWarnings()) throw error ?? new Error(stats.toString());
}});
"""
BUILD_COMMANDS = {
    "webpack": ["node", "--input-type=module", "--eval", WEBPACK_BUILD],
    "esbuild": [TOOL_DIRECTORY / "esbuild", "main.js", "--bundle", "--minify", "--outdir=dist"],
}


@pytest.fixture
def project(npm_project: Path) -> Path:
    directory = npm_project / f"project-{len([*npm_project.iterdir()])}"
    directory.mkdir()
    return directory


@pytest.mark.parametrize("options", [[], ["--exactOptionalPropertyTypes"]], ids=["strict", "exact-optional"])
def test_typescript_accepts_valid_calls_and_rejects_invalid_ones(project, options):
    shutil.copy(Path(__file__).parent / "typescript" / "usage.ts", project)
    options = [*TYPESCRIPT_OPTIONS, "--module", "nodenext", *options]
    run_command(TOOL_DIRECTORY / "tsc", *options, "usage.ts", cwd=project)


def test_node_imports_the_package_exits_and_cannot_create_a_pool(project):
    script = """
        const listGlobals = () => Object.getOwnPropertyNames(globalThis).join();
        const globalNames = listGlobals();
        const { createPool } = await import("offmain");
        const { code, retryable, message } = await createPool({ imports: ["a"] }).catch((error) => error);
        console.log(JSON.stringify([globalNames === listGlobals(), code, retryable]));
        console.log(message);
    """
    summary, message = run_command("node", "--input-type=module", "--eval", script, cwd=project).splitlines()
    assert json.loads(summary) == [True, "BOOT_FAILED", False]
    assert "needs a browser" in message


@pytest.fixture(scope="session", params=BUILD_COMMANDS)
def bundled_site(npm_project: Path, request: pytest.FixtureRequest) -> Path:
    directory = npm_project / request.param
    shutil.rmtree(directory, ignore_errors=True)  # pytest sets this up again if the parameter alternates.
    shutil.copytree(npm_project / "node_modules/offmain/dist/offmain", directory / "dist/offmain")
    main = f"async function main() {{ {CREATE_POOL.format(options='')} }}\nmain();"
    (directory / "main.js").write_text(f'import {{ createPool }} from "offmain";\n{main}')
    (directory / "dist/index.html").write_text(make_html())
    (directory / "dist/tasks.py").write_text(TASKS)
    run_command(*BUILD_COMMANDS[request.param], cwd=directory)
    return directory / "dist"


@pytest.mark.parametrize("engine", ["chromium"], indirect=True, scope="session")
def test_a_bundled_app_works_with_the_default_bundle_url(page, server, npm_project, bundled_site):
    """A bundler's output does not depend on the engine."""
    assert npm_project.name not in (bundled_site / "main.js").read_text()
    assert (read_first_output(page, "/strict-csp" + server.mount(bundled_site)), page.errors) == (
        WORKER_SCOPE,
        [],
    )


def test_the_manuals_project_compiles_and_builds(project):
    write_tooling_examples(project)
    (project / "index.html").write_text(make_html("./src/use-pool.ts"))
    options = [*TYPESCRIPT_OPTIONS, "--module", "preserve", "--exactOptionalPropertyTypes"]
    run_command(TOOL_DIRECTORY / "tsc", *options, "src/use-pool.ts", cwd=project)
    (project / "python/.env").write_text("private")
    run_command(TOOL_DIRECTORY / "vite", "build", cwd=project)
    contents = [path.read_bytes() for path in (project / "dist/assets").iterdir()]
    assert (project / "python/tasks.py").read_bytes() in contents
    assert b"private" not in contents
    assert (project / "dist/offmain/pyodide/pyodide-lock.json").is_file()


def build_with_plugin(project: Path, options: dict) -> subprocess.CompletedProcess[str]:
    (project / "index.html").write_text(make_html("./main.js"))
    (project / "main.js").write_text('import { createPool } from "offmain";\ncreatePool({ imports: ["a"] });')
    config = f"export default {{ plugins: [offmain({json.dumps(options)})] }};"
    (project / "vite.config.js").write_text(f'import offmain from "offmain/vite";\n{config}')
    command = [TOOL_DIRECTORY / "vite", "build"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=300, check=False)


def test_the_plugin_bundles_requirements_once(project, installation):
    wheel = write_wheel(project, "doctool")
    options = {
        "requirements": [f"./{wheel.name}"],
        "pyodideDirectory": str(STOCK_PYODIDE),
        "command": [str(installation.program)],
    }
    builds = [build_with_plugin(project, options) for _ in range(2)]
    assert [(build.returncode, "building the bundle" in build.stdout) for build in builds] == [
        (0, True),
        (0, False),
    ]
    assert (
        "doctool" in json.loads((project / "dist/offmain/pyodide/pyodide-lock.json").read_text())["packages"]
    )


@pytest.mark.parametrize(
    ("options", "message_part"),
    [
        ({"source": "python"}, 'unknown option "source"'),
        ({"requirements": "numpy"}, "requirements must be an array of strings"),
        ({"sourceDirectory": "absent"}, "sourceDirectory must be a directory"),
        ({"requirements": ["numpy"], "command": ["./absent"]}, "Install offmain's wheel"),
    ],
    ids=["name", "type", "directory", "command"],
)
def test_the_plugin_names_an_invalid_option(project, options, message_part):
    build = build_with_plugin(project, options)
    assert build.returncode != 0
    assert message_part in build.stderr
