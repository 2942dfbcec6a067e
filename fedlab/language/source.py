"""Lines of the user's code, as IR nodes, trace records and errors cite them."""

import dataclasses
import functools
import inspect
import linecache
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

PACKAGE = str(Path(__file__).parents[1]) + os.sep
# Their programs are there to be debugged, so their lines are cited as a user's are.
EXERCISES = os.path.join(PACKAGE, "course", "exercises", "")
_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), ""), "<frozen "
_PACKAGES = f"-packages{os.sep}"
_LIBRARIES = tuple(
    f"-packages{os.sep}{name}{os.sep}" for name in ("tensorflow", "jax", "grpc", "tenacity")
)


@dataclasses.dataclass(frozen=True, slots=True)
class SourceLine:
    """`file` is a path, or a notebook cell such as `In[3]`; `text` is the line itself."""

    file: str
    line: int
    text: str = ""

    def __str__(self) -> str:
        owner = f" of {self.package}" if self.package else ""
        return f"{os.path.basename(self.file)}{owner}, line {self.line}"

    @property
    def package(self) -> str:
        """The installed package that it is in, such as keras. The file may be another machine's."""
        found = re.search(r"-packages[/\\](\w+)[/\\]", self.file)
        return found[1] if found else ""

    def quote(self) -> str:
        """The place and the line, for an error message."""
        return f"{self}: {self.text}" if self.text else str(self)


@functools.lru_cache(maxsize=1024)
def is_library(path: str) -> bool:
    """Whether a file belongs to fedlab, to Python, or to a library that fedlab runs on."""
    return (
        (path.startswith(PACKAGE) and not path.startswith(EXERCISES))
        or (path.startswith(_STANDARD_LIBRARY) and _PACKAGES not in path)
        or any(library in path for library in _LIBRARIES)
        or os.path.basename(path).startswith("__autograph_generated_file")
    )


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python or to any installed package, such as Keras."""
    return _PACKAGES in path or path.startswith(_STANDARD_LIBRARY)


def _is_users(path: str, names: Mapping[str, Any]) -> bool:
    """Of the installed modules, only one that imports fedlab holds the user's program."""
    if is_library(path):
        return False
    return not is_installed(path) or any(map(_is_fedlabs, list(names.values())))


def _is_fedlabs(value: Any) -> bool:
    # Not `isinstance`, which would make a library's lazy objects load.
    attribute = {ModuleType: "__name__", FunctionType: "__module__"}.get(type(value))
    return str(attribute and getattr(value, attribute)).partition(".")[0] == "fedlab"


def line_at(path: str, line: int) -> SourceLine:
    return SourceLine(_cell_name(path) or path, line, linecache.getline(path, line).strip())


def _cell_name(path: str) -> str | None:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    label = shell.compile.format_code_name(path) if shell else None
    return label[1] if label else None


def running_frames() -> Iterator[FrameType]:
    """This thread's frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def is_below(path_part: str) -> bool:
    """Whether this thread is running inside code of a library with this in its file's path."""
    paths = (frame.f_code.co_filename for frame in running_frames())
    return any(path_part in path and is_library(path) for path in paths)


def caller() -> SourceLine | None:
    """The innermost line of the user's code that is running now."""
    for frame in running_frames():
        if _is_users(path := frame.f_code.co_filename, frame.f_globals):
            return line_at(path, frame.f_lineno)
    return None


def warn(message: str, at: SourceLine | None = None) -> None:
    """Warns at a line of the user's, by default the one that is running, and does so every time."""
    at = at or caller()
    warnings.warn_explicit(message, UserWarning, *((at.file, at.line) if at else ("fedlab", 0)))


def definition_of(function: Callable[..., Any]) -> SourceLine | None:
    """The line on which the user defined a function, or handed in one of another library's."""
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if code is None:
        return caller()
    if is_library(code.co_filename):
        return None
    if not _is_users(code.co_filename, getattr(function, "__globals__", {})):
        return caller()
    line = code.co_firstlineno
    if code.co_name != "<lambda>":  # The first line of a decorated function is its decorator's.
        for offset, text in enumerate(linecache.getlines(code.co_filename)[line - 1 :]):
            if text.lstrip().startswith("def "):
                return line_at(code.co_filename, line + offset)
    return line_at(code.co_filename, line)
