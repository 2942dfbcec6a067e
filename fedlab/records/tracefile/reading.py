"""Opens a file of version 2. Of a large one it reads little, and the rest when that is used."""

import collections
import dataclasses
import json
from typing import Any

from fedlab.language import source
from fedlab.language.errors import count_of
from fedlab.records import footprint, on_demand
from fedlab.records.budget import Dropped
from fedlab.records.captured.arrays import InMemory, Source
from fedlab.records.captured.packing import Json, Unpacker
from fedlab.records.model import Event, Run
from fedlab.records.tracefile import codecs, consistency, refusals, schema
from fedlab.records.tracefile.archive import Archive, Member, Pieces

_FEW_RECORDS = 4 * 2**20  # Of JSON, which takes a few tenths of a second to check.

Folder = dict[str, Member]


def read(
    archive: Archive, max_bytes: float, is_live: bool, is_small: bool
) -> tuple[list[Run], Dropped]:
    members = list(archive.members())
    is_finished = archive.directory() == [member.name for member in members]
    if not (is_finished or is_live):
        raise refusals.truncated(archive.name)
    folders: dict[str, Folder] = collections.defaultdict(dict)
    for member in members:
        folder, _, name = member.name.rpartition("/")
        folders[folder][name] = member
    count = sum("call.json" in folder for folder in folders.values())
    is_cut = members[-1].stop < archive.size
    # After a power cut a file may have its full length, with zeros for what was not yet written.
    if count and not is_finished and not _is_intact(archive, folders[str(count)], max_bytes):
        count, is_cut = count - 1, True
    records = sum(member.size for member in members if member.name.endswith(".json"))
    file = _File(archive, max_bytes, is_whole=is_small and records <= _FEW_RECORDS)
    runs = [file.call(folders[str(number)]) for number in range(1, count + 1)]
    if not is_finished:
        # Another framework does not say when its training ends, so such a file has no end.
        if runs and runs[-1].is_reported and not is_cut:
            return runs, Dropped()
        source.warn(
            f"{archive.name} is not finished: it is still being recorded, its recording was "
            f"stopped, or it was cut short. It has {count_of(count, 'whole call')}."
        )
        return runs, Dropped()
    totals, _ = file.parse(folders[""][schema.TOTALS])
    return runs, schema.DROPPED.read(totals, codecs.Reader(codecs.Pools({})))


def _is_intact(archive: Archive, folder: Folder, max_bytes: float) -> bool:
    """Its last member is enough, since the others were written before it."""
    last = folder["call.json"]
    refusals.check_size(last.size, max_bytes, archive.name)
    try:
        archive.read(last)
    except refusals.TraceFileError:
        return False
    return True


class _File:
    def __init__(self, archive: Archive, max_bytes: float, is_whole: bool) -> None:
        self._archive, self._max_bytes, self._is_whole = archive, max_bytes, is_whole
        self._pools = codecs.Pools({})
        self._cache = on_demand.Cache(max_bytes / 2)
        self._held = 0

    def call(self, folder: Folder) -> Run:
        record, block, size = self._part(folder, "call")
        self._pools.extend(record["pools"])
        head = schema.PARTS["call"].read(record["run"], codecs.Reader(self._pools, Unpacker(block)))
        consistency.check_summary(head)
        self._check_size(size + refusals.size_in_use([head]))
        self._held += size + 8 * len(head.clients)
        no_reader = codecs.Reader(self._pools)
        lengths = {n: schema.COUNT.read(record["lengths"][n], no_reader) for n in schema.ON_DEMAND}
        call = _Call(self, folder, head, lengths)
        if not self._is_whole:
            counts = codecs.optional(schema.OP_COUNTS).read(record.get("counts"), no_reader)
            marks = codecs.optional(codecs.many(schema.TEXT)).read(record.get("marks"), no_reader)
            return call.on_demand(counts, marks)
        run, size = call.read_steps()
        run.events, _ = call.read_events(run)
        self._held += size + footprint.of_events(run)
        return run

    def run_from(self, folder: Folder, part: str) -> tuple[Run, int]:
        """A call with only the fields of that part, and its bytes in memory."""
        record, block, size = self._part(folder, part)
        pools = self._pools.with_own({codecs.OF_ONE_CALL: record.get("series", [])})
        tensors = self._tensors(folder) if part == "steps" else InMemory(b"")
        reader = codecs.Reader(pools, Unpacker(block, tensors=tensors))
        run = schema.PARTS[part].read(record["run"], reader)
        size += tensors.size * self._is_whole
        self._check_size(size + refusals.size_in_use([run]))
        return run, size

    def _tensors(self, folder: Folder) -> Source:
        count = sum(name.startswith(f"{schema.TENSORS}.") for name in folder)
        members = [folder[f"{schema.TENSORS}.{number}"] for number in range(count)]
        pieces = Pieces(self._archive, members)
        return InMemory(b"".join(map(self._archive.read, members))) if self._is_whole else pieces

    def _part(self, folder: Folder, part: str) -> tuple[Json, bytes, int]:
        record, size = self.parse(folder[f"{part}.json"])
        if numbers := folder.get(f"{part}.bin"):
            self._check_size(size := size + numbers.size)
        return record, self._archive.read(numbers) if numbers else b"", size

    def parse(self, member: Member) -> tuple[Json, int]:
        self._check_size(member.size * refusals.JSON_GROWTH)
        text = self._archive.read(member)
        self._check_size(size := refusals.parsed_size(text))
        return codecs.checked(json.loads(text), dict), size

    def cached(self, member: Member, read: Any) -> Any:
        with refusals.reading(self._archive.name):
            return self._cache.get(member.header, read)

    def _check_size(self, more: int) -> None:
        refusals.check_size(self._held + more, self._max_bytes, self._archive.name)


@dataclasses.dataclass(slots=True)
class _Call:
    file: _File
    folder: Folder
    head: Run
    lengths: dict[str, int]

    def on_demand(self, counts: Json, marks: Json) -> Run:
        steps, events, lengths = self.folder["steps.json"], self.folder["events.json"], self.lengths

        def run() -> Run:
            return self.file.cached(steps, self.read_steps)

        def all_events() -> list[Event]:
            return self.file.cached(events, lambda: self.read_events(run()))

        return dataclasses.replace(
            self.head,
            steps=on_demand.as_list(lambda: run().steps, lengths["steps"]),
            executors=on_demand.as_dict(lambda: run().executors, lengths["executors"], counts),
            step_values=on_demand.as_dict(lambda: run().step_values, lengths["step_values"], marks),
            events=on_demand.as_list(all_events, lengths["events"]),
        )

    def read_steps(self) -> tuple[Run, int]:
        run, size = self._with("steps", self.head, "steps", "executors", "step_values")
        consistency.check_steps(run)
        return run, size

    def read_events(self, with_steps: Run) -> tuple[list[Event], int]:
        run, size = self._with("events", with_steps, "events")
        consistency.check_events(run)
        return run.events, size

    def _with(self, part: str, run: Run, *names: str) -> tuple[Run, int]:
        found, size = self.file.run_from(self.folder, part)
        fields = {name: getattr(found, name) for name in names}
        if any(len(value) != self.lengths[name] for name, value in fields.items()):
            raise ValueError(f"a call has other {part} than it declares")
        return dataclasses.replace(run, **fields), size
