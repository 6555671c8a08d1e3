# Fills the directory $1 with a hostable site: the demo, the examples in examples/, and a bundle for each.
set -eu

# write_bundle DIRECTORY REQUIREMENT... runs the built wheel's command, unless the bundle is up to date.
write_bundle() (
    directory=$1
    shift
    expected_stamp="$(cat .cache/dist.sha256) $*"
    [ -d "$directory/offmain" ] && [ "$(cat "$directory/.built" 2>/dev/null)" = "$expected_stamp" ] && exit
    site_directory=$(mktemp -d)
    trap 'rm -rf "$site_directory"' EXIT
    .venv/bin/python -m zipfile --extract dist/offmain-*.whl "$site_directory"
    PYTHONPATH=$site_directory .venv/bin/python -m offmain._cli bundle "$directory/offmain" \
        --pyodide node_modules/pyodide --keep-days 0 --with "$@"
    echo "$expected_stamp" > "$directory/.built"
)

mkdir -p "$1/examples"
find "$1" "$1/examples" -maxdepth 1 -type l -delete
ln -s "$PWD"/web/demo/*.* "$1"
ln -s "$PWD"/web/examples/* "$1/examples"

write_bundle "$1" numpy &
trap wait EXIT
write_bundle "$1/examples" markdown-it-py pygments
wait $!
