"""`fedlab tutorials`: copies the notebooks of the course into a folder."""

import argparse
import json
from pathlib import Path

import fedlab
from fedlab.language.errors import count_of
from fedlab.records import atomic
from fedlab.views import words

NAME = "tutorials"
HELP = "Copy the notebooks of the course into a folder. No file is ever replaced."

SOLUTION_TAG = "solution"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder, created if needed")
    parser.add_argument("--student", action="store_true", help="leave the solutions out")


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{str(folder)!r} is a file, but DIR must be a folder.")
    notebooks = originals()
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for original in notebooks:
        content = original.read_bytes()
        copy = folder / original.name
        is_new = _create(copy, without_solutions(content) if arguments.student else content)
        print(f"{'wrote' if is_new else 'kept '} {words.printable(str(copy))}")
        if not is_new:
            kept.append(copy)
    if kept:
        print(f"Kept {count_of(len(kept), 'existing file')}. To get a new copy, move the old one.")
    if arguments.student and (solved := [copy.name for copy in kept if _has_solutions(copy)]):
        raise ValueError(
            f"The folder is not ready for students: {count_of(len(solved), 'notebook')} in it "
            f"had solutions already, such as {solved[0]}. Use an empty folder."
        )
    print(f"Start JupyterLab in that folder, and open {notebooks[0].name}.")


def originals() -> list[Path]:
    """A wheel has the notebooks inside the package, and a checkout has them beside it."""
    package = Path(fedlab.__file__).parent
    for folder in (package / "course" / "notebooks", package.parent / "notebooks"):
        if notebooks := sorted(folder.glob("[0-9][0-9]_*.ipynb")):
            return notebooks
    raise ValueError("This installation of fedlab has no notebooks. Install it again.")


def without_solutions(content: bytes) -> bytes:
    notebook = json.loads(content)
    notebook["cells"] = [
        cell for cell in notebook["cells"] if SOLUTION_TAG not in cell["metadata"].get("tags", ())
    ]
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def _has_solutions(notebook: Path) -> bool:
    try:
        content = notebook.read_bytes()
        return json.loads(without_solutions(content)) != json.loads(content)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False  # It is no notebook, whatever its name.


def _create(path: Path, content: bytes) -> bool:
    """Writes a file unless the name is taken, even by a link that leads nowhere."""
    if path.is_symlink():  # Windows would create the file that it leads to.
        return False
    try:
        stream = path.open("xb")
    except FileExistsError:
        return False
    try:
        with atomic.errors_named(path), stream:
            stream.write(content)
    except BaseException:
        path.unlink()  # Or the next run would keep half a notebook.
        raise
    return True
