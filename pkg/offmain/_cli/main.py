"""Parses the command line and reports failures."""

import argparse
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from .._version import __version__
from .bundle import BundleOptions, write_bundle
from .errors import CommandError, print_diagnostic
from .serve import serve_directory


def parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def parse_day_count(text: str) -> int:
    if not text.isdecimal() or int(text) > timedelta.max.days:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days, such as 0 or 30")
    return int(text)


def parse_base_url(text: str) -> str:
    """Return `text` with a trailing slash. The bundle publishes the URL, so it must not have credentials."""
    url = urlsplit(text)
    if url.username is not None:
        raise argparse.ArgumentTypeError(
            "the URL has credentials, which the bundle would publish. Remove them"
        )
    if url.scheme not in {"http", "https"} or not url.hostname or url.query or url.fragment:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not the http(s) URL of a directory. For a local directory, use --pyodide DIR"
        )
    return text.removesuffix("/") + "/"


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="offmain", description="Self-host offmain and Pyodide.")
    parser.add_argument("--version", action="version", version=f"offmain {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    bundle = commands.add_parser("bundle", help="write a directory with the loader, Pyodide and the packages")
    bundle.add_argument(
        "output_directory", metavar="DIR", type=Path, help="the output directory; other files in it are kept"
    )
    bundle.add_argument(
        "--with",
        dest="requirements",
        metavar="REQUIREMENT",
        action="extend",
        nargs="+",
        default=[],
        help="add a package or a wheel file, with its dependencies",
    )
    bundle.add_argument(
        "-r",
        "--requirements",
        dest="requirement_files",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="add the packages that a requirements file lists",
    )
    bundle.add_argument(
        "--pyodide",
        dest="pyodide_directory",
        metavar="DIR",
        type=Path,
        help="read Pyodide and its distribution's packages from this directory instead of downloading them",
    )
    bundle.add_argument(
        "--distribution-url",
        metavar="URL",
        type=parse_base_url,
        help="download the packages of Pyodide's distribution from this URL instead of Pyodide's CDN",
    )
    bundle.add_argument(
        "--keep-days",
        metavar="N",
        type=parse_day_count,
        default=7,
        help="keep superseded assets for N days, for tabs that are still open; default 7",
    )

    serve = commands.add_parser("serve", help="serve a directory on 127.0.0.1")
    serve.add_argument("directory", metavar="DIR", type=Path, help="the directory that contains index.html")
    serve.add_argument("--port", type=parse_port, default=8000, help="default 8000; 0 selects a free port")
    return parser


def main() -> None:
    arguments = vars(create_parser().parse_args())
    try:
        if arguments.pop("command") == "serve":
            serve_directory(**arguments)
        else:
            write_bundle(BundleOptions(**arguments))
    except (CommandError, OSError) as error:
        print_diagnostic("error", error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
