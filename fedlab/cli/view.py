"""`fedlab view`: turns a trace file into a report that needs no kernel and no network."""

import argparse
import contextlib
import os
import subprocess
import sys
from pathlib import Path

from fedlab.records.tracefile import files
from fedlab.views import export, words

NAME = "view"
HELP = "Write a .fedtrace file as one HTML page that steps through it, and open that."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="what trace.save() wrote")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help="an .html file, or a .json file for Perfetto (default: FILE's name with .html)",
    )
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")
    parser.add_argument(
        "--force", action="store_true", help="replace OUT even if fedlab did not write it"
    )
    parser.add_argument(
        "--max-bytes",
        metavar="N",
        type=int,
        default=files.MAX_BYTES,
        help="refuse a trace that would take more memory (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    source = arguments.file.expanduser()
    log = files.read(source, arguments.max_bytes)
    output = (arguments.output or _beside(source)).expanduser()
    _check_output(output, source, arguments.force)
    export.save(log, output)
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(os.fsencode(output) + b"\n")  # Exact, for a script to use.
        return
    print(words.printable(str(output)))
    if not arguments.no_open and output.suffix.lower() in export.PAGE_SUFFIXES:
        _open_in_browser(output)


def _beside(source: Path) -> Path:
    """Only `.fedtrace` is replaced, so that `lr0.1` and `lr0.2` get a report each."""
    stem = source.stem if source.suffix.lower() == ".fedtrace" else source.name
    return source.with_name(f"{stem}.html")


def _check_output(output: Path, source: Path, force: bool) -> None:
    name = repr(str(output))
    if output.suffix.lower() not in (*export.PAGE_SUFFIXES, export.CHROME_SUFFIX):
        raise ValueError(f"OUT must end in .html (a report) or .json (Perfetto), got {name}.")
    if not output.is_file():
        return
    if output.samefile(source):
        raise ValueError(f"{name} is the trace itself. Choose another file with -o.")
    if not force and output.stat().st_size and not export.is_export(output):
        raise ValueError(
            f"{name} exists and is not a fedlab report. Choose another file with -o, or replace it "
            "with --force."
        )


def _open_in_browser(page: Path) -> None:
    """In a process of its own, since `webbrowser` waits for some browsers to be closed."""
    with contextlib.suppress(OSError):  # The path is printed, which is enough.
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", page.resolve().as_uri()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "TERM": ""},  # Or a text browser would start, and never be seen.
            start_new_session=True,
        )
