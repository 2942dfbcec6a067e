"""Reads a file of version 1, whole: one member has all the records, and one all the bytes."""

import json
import zipfile

from fedlab.records.budget import Dropped
from fedlab.records.captured.packing import Unpacker
from fedlab.records.model import Run
from fedlab.records.tracefile import codecs, consistency, refusals, schema

_RECORDS, _VALUES = "records.json", "values.bin"


def read(archive: zipfile.ZipFile, name: str, max_bytes: float) -> tuple[list[Run], Dropped]:
    sizes = {member: _find(archive, member).file_size for member in (_RECORDS, _VALUES)}
    refusals.check_size(sizes[_RECORDS] * refusals.JSON_GROWTH + sizes[_VALUES], max_bytes, name)
    text = inflate(archive, _RECORDS)
    refusals.check_size(refusals.parsed_size(text) + sizes[_VALUES], max_bytes, name)
    records = codecs.checked(json.loads(text), dict)
    reader = codecs.Reader(codecs.Pools(records["pools"]), Unpacker(inflate(archive, _VALUES)))
    runs = codecs.many(schema.RUN).read(records["runs"], reader)
    for run in runs:
        consistency.check_summary(run)
        consistency.check_steps(run)
        consistency.check_events(run)
    refusals.check_size(sizes[_VALUES] + refusals.size_in_use(runs), max_bytes, name)
    return runs, schema.DROPPED.read(records.get("dropped", {}), reader)


def _find(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    if name not in archive.namelist():
        raise KeyError(name)
    return archive.getinfo(name)


def inflate(archive: zipfile.ZipFile, name: str) -> bytes:
    member = _find(archive, name)
    # Other methods inflate without a bound, however little is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # No more than it declares, which was checked.
