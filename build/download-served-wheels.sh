# Downloads the wheels that the test server offers to micropip into the directory $1.
set -eu

if ! cmp -s pyproject.toml "$1/downloaded.toml"; then
    platform=$(node -p 'const { info } = require("pyodide/pyodide-lock.json"); `${info.abi_version}_${info.arch}`')
    rm -rf "$1"
    # PyPI has no WebAssembly wheel of PyYAML, which dask requires, so build one without its extension module.
    PYYAML_FORCE_LIBYAML=0 .venv/bin/python -m pip wheel --quiet --quiet --wheel-dir "$1" \
        --no-binary pyyaml --no-cache-dir "$(grep -o 'pyyaml==[0-9.]*' pyproject.toml)"
    .venv/bin/python -m pip download --quiet --quiet --dest "$1" --find-links "$1" --only-binary :all: \
        --platform "pyemscripten_$platform" --group served micropip
    cp pyproject.toml "$1/downloaded.toml"
fi
