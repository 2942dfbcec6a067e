"""Rewrites the .out files with what real TensorFlow Federated prints.

Run it in an environment that has the release which the folder is named after:

    python tests/from_tff/record.py tests/from_tff/v0_33 [NAME ...]
"""

import tensorflow_federated as tff

import argparse
import contextlib
import io
import runpy
import sys
import traceback
from pathlib import Path


class Capture(io.StringIO):
    def fileno(self):
        """TFF 0.87 hands sys.stdout to a subprocess, whose output must not be recorded."""
        return sys.stderr.fileno()


def record(program):
    # Each program starts with a new default context, so that none depends on the one before.
    if tff.__version__.startswith("0.33."):
        tff.backends.native.set_local_python_execution_context()
    else:
        tff.backends.native.set_sync_local_cpp_execution_context()
    with contextlib.redirect_stdout(Capture()) as printed:
        runpy.run_path(str(program), run_name="__main__")
    program.with_suffix(".out").write_text(printed.getvalue(), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the programs to record; all by default")
    args = parser.parse_args()
    release = "v" + "_".join(tff.__version__.split(".")[:2])
    if args.folder.resolve().name != release:
        parser.error(f"this is TFF {tff.__version__}, so the folder must be {release}")

    programs = [args.folder / f"{name}.py" for name in args.names]
    failed = []
    for program in programs or sorted(args.folder.glob("*.py")):
        try:
            record(program)
        except Exception:
            traceback.print_exc()
            failed.append(program.stem)
    if failed:
        sys.exit(f"Not recorded: {' '.join(failed)}")


if __name__ == "__main__":
    main()
