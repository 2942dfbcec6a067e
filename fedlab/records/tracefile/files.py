"""Saves a log as a `.fedtrace` file, and opens a file of any version."""

import contextlib
import dataclasses
import io
import json
import numbers
import os
import zipfile
from pathlib import Path
from typing import BinaryIO

from fedlab.records.budget import Dropped
from fedlab.records.captured import evidence
from fedlab.records.captured.packing import Json
from fedlab.records.captured.series import Series
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.tracefile import codecs, reading, refusals, schema, version_1
from fedlab.records.tracefile.archive import Archive
from fedlab.records.tracefile.refusals import TraceFileError as TraceFileError
from fedlab.records.tracefile.writing import TraceWriter

MAX_BYTES = 2**31

_MAX_MANIFEST = 2**16
_SMALL_FILE = 32 * 2**20  # One is read whole, so that it need not stay open.


def without_values(log: RunLog) -> RunLog:
    """A copy with no value, norm or printed line. Sizes, errors and the places of NaNs stay."""

    def bare(run: Run) -> Run:
        steps = [dataclasses.replace(step, printed=()) for step in run.steps]
        run = evidence.without_values(run, Series.bare)
        return dataclasses.replace(run, steps=steps, summary=None)

    return RunLog.of(map(bare, log.runs), log.dropped)


def write(log: RunLog, stream: BinaryIO) -> None:
    runs = log.runs
    rosters = (labels for run in runs for labels in (run.clients, run.dropped_out))
    writer = TraceWriter(Archive(stream, "", owns=False), False, rosters)
    for run in runs:
        writer.add(run)
    writer.finish(log.dropped)


def read(path: str | os.PathLike[str], max_bytes: int = MAX_BYTES) -> RunLog:
    """Raises a `TraceFileError` unless the file is a sound trace that fits in `max_bytes`."""
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, numbers.Real):
        raise TypeError(f"`max_bytes` must be a number such as 2**32, got {max_bytes!r}.")
    if not max_bytes > 0:
        raise ValueError(f"`max_bytes` must be more than 0, got {max_bytes!r}.")
    file = Path(path).expanduser()
    name = repr(str(file))
    if file.exists() and not file.is_file():
        what = "a folder" if file.is_dir() else "a pipe or a device"
        raise TraceFileError(f"{name} is {what}, not a .fedtrace file.")
    with contextlib.ExitStack() as closing:
        stream: BinaryIO = closing.enter_context(file.open("rb", buffering=0))
        refusals.check_start(stream.read(256), name)
        size = stream.seek(0, os.SEEK_END)
        if is_small := size <= min(_SMALL_FILE, max_bytes / 4):
            stream.seek(0)
            stream = io.BytesIO(stream.read(size))
        archive = Archive(stream, name, size)
        with refusals.reading(name):
            manifest = _leading_manifest(archive)
            if manifest is None or _version(manifest, name) == 1:
                return RunLog.of(*_read_by_directory(stream, name, max_bytes))
            found = reading.read(archive, max_bytes, manifest.get("live") is True, is_small)
        if not is_small:
            closing.pop_all()  # The archive closes it, when no call refers to it any more.
        return RunLog.of(*found)


def _leading_manifest(archive: Archive) -> Json:
    """From version 2 on it comes first, so that it is found in a file with no directory yet."""
    first = next(archive.members(), None)
    if first and first.name == schema.MANIFEST and 0 < first.size <= _MAX_MANIFEST:
        return json.loads(archive.read(first))
    return None


def _read_by_directory(stream: BinaryIO, name: str, max_bytes: int) -> tuple[list[Run], Dropped]:
    try:
        archive = zipfile.ZipFile(stream)
    except refusals.DAMAGE:
        raise refusals.truncated(name) from None
    with archive:
        manifest: Json = None
        is_listed = schema.MANIFEST in archive.namelist()
        if is_listed and archive.getinfo(schema.MANIFEST).file_size <= _MAX_MANIFEST:
            manifest = json.loads(version_1.inflate(archive, schema.MANIFEST))
        if _version(manifest, name) > 1:
            raise ValueError("another program has packed it anew")
        return version_1.read(archive, name, max_bytes)


def _version(manifest: Json, name: str) -> int:
    if not isinstance(manifest, dict) or manifest.get("format") != "fedtrace":
        raise TraceFileError(
            f"{name} is not a .fedtrace file: it is a zip archive of something else."
        )
    version = codecs.checked(manifest["version"], int)
    if version > schema.VERSION:
        raise TraceFileError(
            f"{name} is from a newer fedlab: its format is version {version}, and this one reads "
            f"up to version {schema.VERSION}. Upgrade with `pip install -U fedlab-kit`."
        )
    if version < 1:
        raise ValueError(f"there is no version {version}")
    return version
