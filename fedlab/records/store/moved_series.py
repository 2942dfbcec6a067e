"""The summaries of a call's tensors, moved to a temporary file. A deep model has hundreds a call.

What a file cannot hold stays in the call: its functions, its datasets and the origins of NaNs.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence

from fedlab.language.types import StructType, Type
from fedlab.records import on_demand
from fedlab.records.captured.arrays import Chunk, Source
from fedlab.records.captured.packing import Packer, Unpacker
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import Captured, StepValues, all_series, marks
from fedlab.records.model import Run
from fedlab.records.tracefile.archive import Archive, Member
from fedlab.records.tracefile.writing import as_text

_MOVED = Series(0)
_ALL_MOVED = Captured(StructType([]), ())


@dataclasses.dataclass
class _Gone:
    """Stands for tensors that were dropped, so that their file can go."""

    size: int

    def read(self, start: int, stop: int) -> Chunk:
        raise AssertionError("A series without its tensors reads none.")


@dataclasses.dataclass(frozen=True)
class MovedSeries:
    archive: Archive
    record: Member
    numbers: Member
    types: Sequence[Type]
    """Of each input and output, in order."""
    sources: Sequence[Source]
    tensor_files: frozenset[Archive]
    marks: frozenset[str]

    @property
    def size(self) -> int:
        return self.numbers.stop - self.record.header

    def without_tensors(self) -> "MovedSeries":
        sources = [_Gone(source.size) for source in self.sources]
        marks = self.marks | {"dropped"} if sources else self.marks
        return dataclasses.replace(self, sources=sources, tensor_files=frozenset(), marks=marks)

    def whole(self, rest: Run, cache: on_demand.Cache) -> Run:
        """The call as it was, with values that are read when they are used."""
        read = functools.partial(cache.get, object(), lambda: (self._read(rest), 1))
        values = on_demand.as_dict(read, len(rest.step_values), self.marks)
        return dataclasses.replace(rest, step_values=values)

    def _read(self, rest: Run) -> dict[int, StepValues]:
        packed, places = json.loads(self.archive.read(self.record))
        numbers = self.archive.read(self.numbers)

        def unpacked(record: object, at: int | None) -> Series:
            source = None if at is None else self.sources[at]
            series = Unpacker(numbers, tensors=source).series(record)
            return series.reduced() if isinstance(source, _Gone) else series

        moved = list(itertools.starmap(unpacked, packed))
        sides = zip(self.types, places, strict=True)

        def side(kept: Captured | None) -> Captured | None:
            if kept is None:
                return None
            spec, own = next(sides)
            series = (kept.series[n] if at is None else moved[at] for n, at in enumerate(own))
            return Captured(spec, tuple(series))

        return {
            key: dataclasses.replace(step, input=side(step.input), output=side(step.output))
            for key, step in rest.step_values.items()
        }


def move(run: Run, archive: Archive, tensor_files: set[Archive]) -> tuple[Run, MovedSeries]:
    """Returns the rest of the call too. Its tensors must be in those files, or dropped."""
    packer, sources = Packer(), dict[Source, int]()
    moved = [series for series in all_series(run.step_values) if not series.has_datasets]

    def source_of(series: Series) -> int | None:
        arrays = series.stored_arrays
        return sources.setdefault(arrays[0].source, len(sources)) if arrays else None

    index = {id(series): at for at, series in enumerate(moved)}
    sides = [side for step in run.step_values.values() for side in step.sides()]
    packed = [[packer.series(series), source_of(series)] for series in moved]
    places = [[index.get(id(series)) for series in side.series] for side in sides]
    record = archive.add("series.json", [as_text([packed, places])], deflate=True)
    numbers = archive.add("series.bin", packer.chunks)

    def rest_of(side: Captured | None) -> Captured | None:
        if side is None or all(id(series) in index for series in side.series):
            return side and _ALL_MOVED
        return Captured(side.type, tuple(_MOVED if id(s) in index else s for s in side.series))

    rest = {
        key: dataclasses.replace(step, input=rest_of(step.input), output=rest_of(step.output))
        for key, step in run.step_values.items()
    }
    types, files = [side.type for side in sides], frozenset(tensor_files)
    found = MovedSeries(archive, record, numbers, types, [*sources], files, marks(run.step_values))
    return dataclasses.replace(run, step_values=rest), found
