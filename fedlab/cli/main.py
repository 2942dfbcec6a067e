"""Parses the command line, and hands it to a subcommand.

A subcommand is a module with `NAME`, `HELP`, `add_arguments(parser)` and `run(arguments)`. It
imports what is slow inside `run`, and raises a `ValueError` or an `OSError` to refuse.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import fedlab
from fedlab.cli import tutorials, view, worker
from fedlab.language.errors import FULL_TRACEBACKS
from fedlab.views import words

COMMANDS = (tutorials, view, worker)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {words.printable(message)}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fedlab", description="Federated programs, and what the runtime did.")
    parser.add_argument("--version", action="version", version=f"fedlab {fedlab.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        subparser = commands.add_parser(command.NAME, help=command.HELP, description=command.HELP)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 for a refusal, 130 for an interrupt. Bad usage exits with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has an encoding such as cp1252, which cannot hold every file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get(FULL_TRACEBACKS, "0") not in ("", "0"):
            raise
        print(f"fedlab: {words.printable(_explain(error))}", file=sys.stderr)
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename!r}: {error.strerror}."
    if isinstance(error, ValueError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}. Set {FULL_TRACEBACKS}=1 to see where."
