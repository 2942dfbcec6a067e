"""Installs fedlab into a virtual environment, and runs JupyterLab or the project's tools there.

It needs only Python, and is the same on Linux, macOS and Windows.
"""

# Keep the syntax old enough for the Python that macOS ships, so that it can print the refusal.
from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
EXERCISES = "tests/course/test_exercises.py"

TEST_CODE = [
    "pytest",
    "-n3",  # On two cores, since a test of a frozen worker or of a browser mostly waits.
    "--dist=loadgroup",
    "--no-loadscope-reorder",
    "-Wignore:Module already imported so cannot be rewritten; anyio",  # By Flower, before the fork.
    "tests",
    f"--ignore={EXERCISES}",
]
TEST_NOTEBOOKS = ["pytest", "-n", "2", "--dist", "worksteal", EXERCISES]
# A cache for each platform, or each run would discard that of the run before.
MYPY = [
    ["mypy", f"--platform={platform}", f"--cache-dir=.mypy_cache/{platform}"]
    for platform in ("linux", "darwin", "win32")
]
COMMANDS: dict[str, list[list[str]]] = {
    "test": [TEST_CODE, TEST_NOTEBOOKS],
    "test-code": [TEST_CODE],
    "test-notebooks": [TEST_NOTEBOOKS],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], *MYPY, ["lint-imports"]],
    "docs": [["sphinx-build", "--quiet", "--fresh-env", "docs", "build/docs"]],
    "install": [],
}
HELP = """\
commands:
  lab             open the first notebook in JupyterLab; other options go to JupyterLab
  test            test-code, then test-notebooks; other options go to pytest
  test-code       run the tests
  test-notebooks  run the notebooks, and try right and wrong answers on their exercises
  lint            run ruff, mypy for the three systems, and import-linter
  docs            build the manual and the API reference into build/docs
  install         only install what the other commands need
"""


class Environment:
    """A virtual environment with this checkout installed in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
        # As if it were activated, so that a notebook's kernel is this environment's Python.
        path = os.pathsep.join([str(self.scripts), os.environ.get("PATH", os.defpath)])
        self.variables = {**os.environ, "PATH": path}

    def program(self, name: str) -> Path:
        return self.scripts / (f"{name}.exe" if sys.platform == "win32" else name)

    def install(self, for_tests: bool) -> None:
        """Does nothing if it was done after pyproject.toml last changed."""
        stamps = [self.folder / "lab-installed"]
        stamps += [self.folder / "dev-installed"] if for_tests else []
        changed = (ROOT / "pyproject.toml").stat().st_mtime
        if all(stamp.exists() and stamp.stat().st_mtime >= changed for stamp in stamps):
            return
        if not self.program("pip").exists():
            self._create()
        self.run(
            ["python", "-m", "pip", "install", "-e", ".[all,dev]" if for_tests else ".[lab]"],
            advice="fedlab was not installed. If pip found no tensorflow for this computer or this "
            "Python, see Platforms in README.md.",
        )
        for stamp in stamps:
            stamp.touch()

    def _create(self) -> None:
        if sys.version_info < (3, 11):  # noqa: UP036
            sys.exit(
                f"fedlab needs Python 3.11 or newer, but this is {sys.version.split()[0]}. Use a "
                "newer one, as in `python3.12 run.py lab`, `py -3.12 run.py lab` on Windows, or "
                "`make lab PYTHON=python3.12`."
            )
        print(f"Creating {self.folder}. The first installation takes a few minutes.", flush=True)
        venv.main([str(self.folder)])

    def run(self, command: list[str], advice: str = "") -> None:
        """If the command fails, prints `advice` and exits with its status."""
        print(" ".join(command), flush=True)
        # Ctrl-C reaches the command too, and that decides whether to stop: JupyterLab asks first.
        signal.signal(signal.SIGINT, lambda *_: None)
        program = self.program(command[0])
        with subprocess.Popen([program, *command[1:]], cwd=ROOT, env=self.variables) as process:
            signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        if process.returncode:
            if advice:
                print(advice, file=sys.stderr)
            sys.exit(process.returncode if process.returncode > 0 else 128 - process.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("command", choices=["lab", *COMMANDS], metavar="COMMAND")
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="its folder (.venv)")
    arguments, options = parser.parse_known_args()
    if options and arguments.command in ("lint", "docs", "install"):
        parser.error(f"{arguments.command} takes no other options, got {' '.join(options)}")

    environment = Environment(arguments.venv.resolve())
    environment.install(for_tests=arguments.command != "lab")
    if arguments.command == "lab":
        # In a container one is usually root, as whom Jupyter does not start unless it is told to.
        if sys.platform != "win32" and os.geteuid() == 0:
            options.append("--allow-root")
        environment.run(["jupyter-lab", "notebooks/01_first_run.ipynb", *options])
        return
    # For the tests' own files. tests/test_encodings.py checks that the package does not need it.
    environment.variables["PYTHONUTF8"] = "1"
    if arguments.command.startswith("test"):  # Where Python caches nothing, each worker compiles.
        environment.run(["python", "-m", "compileall", "-q", "fedlab"])
    for command in COMMANDS[arguments.command]:
        environment.run([*command, *options])


if __name__ == "__main__":
    main()
