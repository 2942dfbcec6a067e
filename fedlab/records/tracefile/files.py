"""`.fedtrace` files: a zip of a manifest, the records as JSON, and the bytes of the tensors."""

import contextlib
import dataclasses
import json
import numbers
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fedlab.records import evidence, footprint
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.packing import Json
from fedlab.records.series import Series
from fedlab.records.tracefile import codecs, consistency, schema
from fedlab.records.tracefile.labels import LabelWriter

VERSION = 1
MAX_BYTES = 2**31
MANIFEST, RECORDS, VALUES = "fedtrace.json", "records.json", "values.bin"

_MAX_MANIFEST = 2**16
_JSON_GROWTH = 8  # Python's objects take about this many times the bytes of their JSON.
_CLIENT_BYTES = 200  # What a question about a call takes for each client.
_FOREIGN: dict[bytes | tuple[bytes, ...], str] = {
    b"\x80": "a Python pickle, which fedlab never opens",
    b"<": "an HTML report or another page, which opens in a browser",
    (b"{", b"["): "JSON, such as a Chrome trace, which opens in Perfetto",
    b"\x1f\x8b": "a gzip archive, which has to be unpacked first",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the file",
}
# What zipfile and json raise on nonsense, beside our own checks.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, ArithmeticError),
)


class TraceFileError(ValueError):
    """A file cannot be opened as a trace. The message says why."""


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
    writer = codecs.Writer(LabelWriter(rosters))
    records = {
        "runs": [schema.RUN.write(run, writer) for run in runs],
        "dropped": schema.DROPPED.write(log.dropped, writer),
        "pools": writer.pools,
    }
    text = json.dumps(records, separators=(",", ":"), allow_nan=False)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_member(MANIFEST), json.dumps({"format": "fedtrace", "version": VERSION}))
        archive.writestr(_member(RECORDS), text, zipfile.ZIP_DEFLATED, compresslevel=3)
        # Floats hardly shrink, and deflating them would take most of the time.
        with archive.open(_member(VALUES), "w", force_zip64=True) as block:
            for chunk in writer.packer.chunks:
                block.write(chunk)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Undated, so that the same trace gives the same bytes.
    member.external_attr = 0o644 << 16
    return member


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
    with file.open("rb") as stream, _open_archive(stream, name) as archive, _reading(name):
        _check_version(archive, name)
        sizes = {member: _find(archive, member).file_size for member in (RECORDS, VALUES)}
        needed = sizes[RECORDS] * _JSON_GROWTH + sizes[VALUES]
        _check_size(needed, max_bytes, name)
        text = _inflate(archive, RECORDS)
        _check_size(_parsed_size(text) + sizes[VALUES], max_bytes, name)
        records = codecs.checked(json.loads(text), dict)
        reader = codecs.Reader(records["pools"], _inflate(archive, VALUES))
        runs = codecs.many(schema.RUN).read(records["runs"], reader)
        for run in runs:
            consistency.check(run)
        _check_size(sizes[VALUES] + _size_in_use(runs), max_bytes, name)
        return RunLog.of(runs, schema.DROPPED.read(records.get("dropped", {}), reader))


def _open_archive(stream: BinaryIO, name: str) -> zipfile.ZipFile:
    head = stream.read(256)
    if not head:
        raise TraceFileError(f"{name} is empty. It may not have been copied in full.")
    if not b"PK".startswith(head[:2]):
        start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        what = next(
            (f": it is {is_}" for mark, is_ in _FOREIGN.items() if start.startswith(mark)), ""
        )
        raise TraceFileError(
            f"{name} is not a .fedtrace file{what}. Make one with trace.save('run.fedtrace')."
        )
    try:
        return zipfile.ZipFile(stream)
    except _DAMAGE:
        raise TraceFileError(
            f"{name} is truncated or damaged: it starts as a zip archive, but does not end as "
            "one. Copy or save it again."
        ) from None


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except TraceFileError:
        raise
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        cause = ascii(cause[:300] or "a part of it ends too soon")[1:-1].replace("\\'", "'")
        raise TraceFileError(f"{name} is damaged ({cause}). Copy or save it again.") from None


def _check_version(archive: zipfile.ZipFile, name: str) -> None:
    manifest: Json = None
    if MANIFEST in archive.namelist() and archive.getinfo(MANIFEST).file_size <= _MAX_MANIFEST:
        manifest = json.loads(_inflate(archive, MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != "fedtrace":
        raise TraceFileError(
            f"{name} is not a .fedtrace file: it is a zip archive of something else."
        )
    version = schema.COUNT.read(manifest["version"], codecs.Reader({}, b""))
    if version > VERSION:
        raise TraceFileError(
            f"{name} is from a newer fedlab: its format is version {version}, and this one reads "
            f"up to version {VERSION}. Upgrade with `pip install -U fedlab-kit`."
        )
    if version < 1:
        raise ValueError("there is no version 0")


def _find(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    if name not in archive.namelist():
        raise KeyError(name)
    return archive.getinfo(name)


def _inflate(archive: zipfile.ZipFile, name: str) -> bytes:
    member = _find(archive, name)
    # Other methods inflate without a bound, however little is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # No more than it declares, which was checked.


def _parsed_size(text: bytes) -> int:
    """JSON of nothing but brackets grows far more than ours does."""
    return len(text) + 72 * (text.count(b"{") + text.count(b"[")) + 40 * text.count(b",")


def _size_in_use(runs: list[Run]) -> int:
    """A few bytes can claim millions of clients, which cost nothing until a question is asked."""
    most = [len(run.clients) for run in runs]
    for run in runs:
        most += [record.positions.stop for record in run.executors.values()]
        most += [event.positions.stop for event in run.events]
    held = sum(footprint.of_summaries(run) + 8 * len(run.clients) for run in runs)
    return held + _CLIENT_BYTES * max(most, default=0)


def _check_size(needed: int, max_bytes: float, name: str) -> None:
    if needed > max_bytes:
        raise TraceFileError(
            f"{name} is too large: it would take about {needed:,} bytes of memory, and the limit "
            f"is {max_bytes:,.0f}. If you trust it, raise max_bytes (--max-bytes for fedlab view)."
        )
