# Brings .venv and node_modules up to date. A copy of each manifest records what was last installed.
set -eu
. build/apt.sh

if [ ! -x .venv/bin/python ]; then
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    # The system's Python may be older than .python-version; uv finds or fetches the right one.
    python3 -m venv .cache/bootstrap
    .cache/bootstrap/bin/pip install --quiet uv
    .cache/bootstrap/bin/uv venv --quiet --clear .venv
    .cache/bootstrap/bin/uv pip install --quiet --python .venv pip uv
fi

if ! cmp -s pyproject.toml .venv/installed.toml; then
    .venv/bin/uv pip install --quiet --python .venv --requirements pyproject.toml --group dev
    cp pyproject.toml .venv/installed.toml
fi

if ! cmp -s package-lock.json node_modules/.installed.json; then
    command -v npm >/dev/null || apt_install npm
    npm ci --no-audit --no-fund --loglevel=error
    cp package-lock.json node_modules/.installed.json
fi
