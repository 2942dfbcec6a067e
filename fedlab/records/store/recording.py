"""The file of `fl.trace(path=...)`, which gets each call as soon as that ends."""

import contextlib
import errno
import itertools
import os
from pathlib import Path

from fedlab.language import source
from fedlab.records import atomic
from fedlab.records.budget import Dropped
from fedlab.records.model import Run
from fedlab.records.tracefile import schema
from fedlab.records.tracefile.archive import Archive
from fedlab.records.tracefile.writing import TraceWriter

_OTHER_FORMATS = (".html", ".htm", ".json")
_DIRECTORY_BYTES = 96  # For each member.


class Recording:
    """The operating system has a call when `add` returns, so it outlives this process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        file, given = checked_path(path), Path(path).expanduser()
        self.name, self.folder = repr(str(given)), file.parent
        with atomic.errors_named(given):
            _set_aside(file)
            self._stream = file.open("a+b", buffering=0)
            self._writer = TraceWriter(Archive(self._stream, self.name), is_live=True)
        self.archive = self._writer.archive
        self._has_links = self._links > 0  # Some network disks count none.

    @property
    def _links(self) -> int:
        return os.fstat(self._stream.fileno()).st_nlink

    @property
    def finished_size(self) -> int:
        return self.archive.size + _DIRECTORY_BYTES * (len(self._writer.members) + 4)

    def add(self, run: Run) -> Run:
        """All of the call, or else nothing. Returns it with series that read from the file."""
        if self._has_links and not self._links:
            raise OSError(errno.ENOENT, "The file was deleted or replaced")
        try:
            return self._writer.add(run)
        except BaseException:
            self.archive.truncate(self._writer.whole_size)
            raise

    def finish(self) -> None:
        try:
            self._writer.finish(Dropped())
        except BaseException:
            with contextlib.suppress(OSError):
                self.archive.truncate(self._writer.whole_size)
            raise


def checked_path(path: str | os.PathLike[str]) -> Path:
    """The real path of a file that a recording may take. This changes nothing on the disk."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file name such as 'run.fedtrace', got {path!r}.")
    given = Path(path).expanduser()
    if given.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(
            f"`path` must name a trace file, such as 'run.fedtrace', got {given.name!r}. "
            f"After the run, trace.save({given.name!r}) writes that format."
        )
    file = Path(os.path.realpath(given))
    with atomic.errors_named(given):
        if not file.parent.is_dir():
            raise OSError(errno.ENOENT, "The folder of this file does not exist")
        if file.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if _is_taken(file) and not (file.is_file() and _is_trace(file)):
            reason = "This file exists, and is not a trace. Choose another `path`"
            raise OSError(errno.EEXIST, reason)
    return file


def _is_taken(file: Path) -> bool:
    return file.exists() and not (file.is_file() and not file.stat().st_size)


def _set_aside(file: Path) -> None:
    """An earlier trace may be the only record of a crash, so it is never overwritten."""
    if not _is_taken(file):
        return
    names = (file.with_name(f"{file.stem}.{number}{file.suffix}") for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    try:
        file.rename(aside)
    except PermissionError as error:  # Windows refuses while a trace still reads from the file.
        advice = "An earlier trace is there, and may be in use. Choose another `path`"
        raise OSError(error.errno, f"{error.strerror}. {advice}") from None
    source.warn(f"{file.name!r} held an earlier trace, which is now {aside.name!r}.")


def _is_trace(file: Path) -> bool:
    with file.open("rb") as stream:
        first = next(Archive(stream, "", file.stat().st_size, owns=False).members(), None)
    return first is not None and first.name == schema.MANIFEST
