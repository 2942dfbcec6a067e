"""Writes a trace file, one call after another."""

import dataclasses
import json
from collections.abc import Hashable, Iterable, Sequence

from fedlab.records.budget import Dropped
from fedlab.records.captured.arrays import Block
from fedlab.records.captured.packing import Json, Packer
from fedlab.records.captured.values import map_series, marks
from fedlab.records.model import Run
from fedlab.records.tracefile import codecs, schema
from fedlab.records.tracefile.archive import Archive, Member
from fedlab.records.tracefile.labels import LabelWriter


def as_text(record: Json) -> bytes:
    return json.dumps(record, separators=(",", ":"), allow_nan=False).encode()


class TraceWriter:
    """A file that `is_live` may be read before it is finished."""

    def __init__(
        self, archive: Archive, is_live: bool, rosters: Iterable[Sequence[Hashable]] = ()
    ) -> None:
        self.archive = archive
        self._writer = codecs.Writer(LabelWriter(rosters))
        self._calls = 0
        manifest = {"format": "fedtrace", "version": schema.VERSION, "live": is_live}
        self.members = [archive.add(schema.MANIFEST, [json.dumps(manifest).encode()])]

    @property
    def whole_size(self) -> int:
        """Where the last whole call ends."""
        return self.members[-1].stop

    def add(self, run: Run) -> Run:
        """Returns the call as it is in the file: with series that read their rows from there."""
        folder, writer, tensors = str(self._calls + 1), self._writer, Block()
        writer.begin_call([run.clients, run.dropped_out])
        values = map_series(run.step_values, lambda series: series.stored_in(tensors))
        run = dataclasses.replace(run, step_values=values)
        members = self.archive.add_block(f"{folder}/{schema.TENSORS}", tensors)
        for part, codec in schema.PARTS.items():
            writer.packer = Packer()
            record = {"run": codec.write(run, writer)}
            if part == "steps":
                record["series"] = writer.pools.pop(codecs.OF_ONE_CALL, codecs.Pool()).new
            if part == "call":
                record["lengths"] = {name: len(getattr(run, name)) for name in schema.ON_DEMAND}
                record["counts"] = schema.OP_COUNTS.write(run.counts, writer)
                record["marks"] = sorted(marks(values))
                record["pools"] = {name: pool.new for name, pool in writer.pools.items()}
            members += self._add_part(f"{folder}/{part}", record)
        for pool in writer.pools.values():
            pool.new = []
        self.members += members
        self._calls += 1
        return run

    def _add_part(self, name: str, record: Json) -> list[Member]:
        chunks = self._writer.packer.chunks
        members = [self.archive.add(f"{name}.bin", chunks)] if chunks else []
        return [*members, self.archive.add(f"{name}.json", [as_text(record)], deflate=True)]

    def finish(self, dropped: Dropped) -> None:
        text = as_text(schema.DROPPED.write(dropped, self._writer))
        self.archive.finish([*self.members, self.archive.add(schema.TOTALS, [text])])
