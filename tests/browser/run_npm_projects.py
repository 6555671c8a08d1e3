"""The documented steps that install packages from the npm registry. `make test-npm` runs them."""

import json
import shutil

from harness.artifacts import ROOT
from harness.browsers import find_program
from harness.npm_package import install_packed_package, run_command, write_tooling_examples

NPM_INSTALL = ["npm", "install", "--no-audit", "--no-fund"]
# The manual has Playwright download a Chromium, and this uses the installed one.
VITEST_CONFIG = """
import { playwright } from "@vitest/browser-playwright";
import config from "./vitest.config.js";

config.test.browser.provider = playwright({ launchOptions: { executablePath: CHROMIUM_PATH } });
config.server = { host: "127.0.0.1" };
export default config;
"""


def test_the_manuals_vitest_example_passes(build_directory, tmp_path_factory):
    package, project = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("vitest")
    install_packed_package(build_directory / "offmain", package, project)
    run_command(*NPM_INSTALL, "--save-dev", "vitest", "@vitest/browser-playwright", "playwright", cwd=project)
    write_tooling_examples(project)
    config = VITEST_CONFIG.replace("CHROMIUM_PATH", json.dumps(str(find_program("chromium"))))
    (project / "local.config.js").write_text(config)
    run_command(
        "npx",
        "vitest",
        "run",
        "--config=local.config.js",
        "--reporter=json",
        "--outputFile=report.json",
        cwd=project,
    )
    report = json.loads((project / "report.json").read_text())
    assert (report["numPassedTests"], report["numTotalTests"]) == (1, 1)


def test_the_search_example_builds_as_its_readme_says(build_directory, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    install_packed_package(build_directory / "offmain", checkout, tmp_path_factory.mktemp("unused"))
    ignored = shutil.ignore_patterns("node_modules", "dist")
    project = shutil.copytree(ROOT / "web/examples/search", checkout / "web/examples/search", ignore=ignored)
    run_command(*NPM_INSTALL, cwd=project)
    run_command("npm", "run", "build", cwd=project)
    assert (project / "dist/offmain/offmain.js").is_file()
