"""Moves a call's tensors, datasets, events and summaries to temporary files."""

import concurrent.futures
import dataclasses
import functools
import json
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from fedlab.records import footprint, on_demand
from fedlab.records.captured.arrays import Block, StoredArray
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import HeldDataset, OwnedDatasets, Row, Series, StoredStack
from fedlab.records.captured.values import all_series, map_series
from fedlab.records.model import Event, Run
from fedlab.records.store import moved_series
from fedlab.records.store.moved_series import MovedSeries
from fedlab.records.store.temporary_file import TemporaryFile
from fedlab.records.tracefile import codecs, schema
from fedlab.records.tracefile.archive import PIECE_BYTES, RECENTLY_READ, Archive, Member, Pieces
from fedlab.records.tracefile.labels import LabelWriter
from fedlab.records.tracefile.writing import as_text

_SUMMARIZED_BYTES = 2**20
"""A smaller series is measured only if someone asks, since reading it back costs little."""


def note_written(originals: Sequence[Series], stored: Sequence[Series]) -> None:
    for original, copy in zip(originals, stored, strict=True):
        if copy is not original:
            original.written = weakref.ref(copy)


def archives_of(run: Run) -> set[Archive]:
    """The files in which its values are."""
    return _archives(all_series(run.step_values))


def _archives(every: Iterable[Series]) -> set[Archive]:
    arrays: list[StoredArray] = []
    for series in every:
        if type(series) is StoredStack:
            arrays.append(series.array)
        elif series.rows and type(series.rows) is not OwnedDatasets:
            copies = (row.get for row in series.rows.values() if type(row) is HeldDataset)
            arrays += [one for copy in copies if type(copy) is _DatasetCopy for one in copy.arrays]
            arrays += series.stored_arrays
    places = (getattr(source, "written", None) for source in {array.source for array in arrays})
    return {place.archive for place in places if isinstance(place, Pieces)}


@dataclasses.dataclass(frozen=True, eq=False)
class _DatasetCopy:
    original: Callable[[], Any]
    arrays: Sequence[StoredArray]
    rebuild: Callable[[Sequence[Array]], Any]

    def __call__(self) -> Any:
        dataset = self.original()
        return self.rebuild([array.read() for array in self.arrays]) if dataset is None else dataset


class Spill:
    """Each kind has files of its own, since a file can go only when all that it holds is old."""

    def __init__(self) -> None:
        self.file_bytes = 0
        """A file that has reached this size gets no more."""
        self._writer = concurrent.futures.ThreadPoolExecutor(1, "fedlab-trace")
        self._writing: concurrent.futures.Future[None] | None = None
        self._latest = weakref.WeakValueDictionary[str, TemporaryFile]()
        self._copies: weakref.WeakKeyDictionary[Any, weakref.ref[_DatasetCopy]] = (
            weakref.WeakKeyDictionary()
        )

    def tensors(self, run: Run, can_share: Callable[[Archive], bool]) -> Run:
        block = Block()

        def stored(series: Series) -> Series:
            copy = series.written and series.written()
            if copy and all(map(can_share, _archives([copy]))):
                return copy
            return series.stored_in(block, summarized=series.stack_bytes >= _SUMMARIZED_BYTES)

        if run.summary:  # Beside the writing it would take twice as long.
            run.summary.settle()
        values = map_series(run.step_values, stored)
        self._write("tensors", block)
        note_written(all_series(run.step_values), all_series(values))
        return dataclasses.replace(run, step_values=values)

    def uncopied_bytes(self, run: Run) -> int:
        """About how much `datasets` would write."""
        return sum(
            row.size
            for series in all_series(run.step_values)
            for row in series.rows.values()
            if isinstance(row, HeldDataset) and row.keeps
            if not (row.is_here and self._copy_of(row.get()))
        )

    def _copy_of(self, dataset: Any) -> _DatasetCopy | None:
        return self._copies[dataset]() if dataset in self._copies else None

    def datasets(self, run: Run, with_copies: bool) -> tuple[Run, bool]:
        """The call then keeps none alive. Also tells whether each has a copy to fall back on."""
        block, made = Block(), dict[Any, _DatasetCopy]()
        fields = (f for step in run.step_values.values() for s in step.sides() for f in s.fields())
        types = {id(field.series): field.type for field in fields}
        pack = run.replayer.pack_dataset if run.replayer and with_copies else None
        is_worth_copying = functools.cache(_shares_little)

        uncopied = []

        def copy_of(dataset: Any, series: Series) -> _DatasetCopy | None:
            if known := made.get(dataset) or self._copy_of(dataset):
                return known
            if pack and is_worth_copying(series) and (packed := pack(dataset, types[id(series)])):
                arrays = [block.add(array) for array in packed[0]]
                made[dataset] = _DatasetCopy(weakref.ref(dataset), arrays, packed[1])
            return made.get(dataset)

        def released(row: Row, series: Series) -> Row:
            if not isinstance(row, HeldDataset) or not row.keeps:
                return row
            if not (copy := copy_of(dataset := row.get(), series)):
                uncopied.append(row)
            return HeldDataset(copy or weakref.ref(dataset), row.size, {})

        values = map_series(run.step_values, lambda series: _with_datasets(series, released))
        self._write("datasets", block)
        self._copies.update({dataset: weakref.ref(copy) for dataset, copy in made.items()})
        return dataclasses.replace(run, step_values=values), not uncopied

    def events(self, run: Run) -> tuple[Run, Archive]:
        writer, archive = codecs.Writer(LabelWriter(())), self._archive("events")
        record = [schema.EVENTS.write(run.events, writer)]
        record.append({name: pool.new for name, pool in writer.pools.items()})
        member = archive.add("events.json", [as_text(record)], deflate=True)
        read = functools.partial(_read_events, archive, member, run.clients)
        return dataclasses.replace(run, events=on_demand.as_list(read, len(run.events))), archive

    def series(self, run: Run) -> tuple[Run, MovedSeries]:
        tensors = (series for series in all_series(run.step_values) if not series.has_datasets)
        return moved_series.move(run, self._archive("series"), _archives(tensors))

    def _write(self, kind: str, block: Block) -> None:
        """One block at most is still to be written. If that failed, this raises its error."""
        if not block.chunks:
            return
        if self._writing:
            self._writing.result()
        if block.size < PIECE_BYTES:
            self._archive(kind).add_block(kind, block)
        else:
            self._writing = self._archive(kind).begin_block(block, self._writer)

    def _archive(self, kind: str) -> TemporaryFile:
        archive = self._latest.get(kind)
        if archive is None or archive.size >= self.file_bytes:
            archive = self._latest[kind] = TemporaryFile()
        return archive


def _shares_little(series: Series) -> bool:
    """Datasets that each filter one large dataset would each be copied with all of that."""
    rows = [row for row in series.rows.values() if isinstance(row, HeldDataset)]
    distinct = {id(row.get() if row.is_here else row): row.size for row in rows if row.keeps}
    return sum(distinct.values()) <= 2 * sum(series.holdings().values())


def _with_datasets(series: Series, change: Callable[[Row, Series], Row]) -> Series:
    if not series.has_datasets:
        return series
    rows = {at: change(series.row(at), series) for at in series.rows}
    return dataclasses.replace(series, rows=rows)


def in_memory(run: Run) -> Run:
    """With its datasets read back, so that the files which hold them can go."""

    def restored(row: Row, _: Series) -> Row:
        if not (isinstance(row, HeldDataset) and isinstance(row.get, _DatasetCopy)):
            return row
        arrays = [array.read().copy() for array in row.get.arrays]
        keeps = {id(arrays): sum(array.nbytes for array in arrays)}
        return HeldDataset(functools.partial(row.get.rebuild, arrays), row.size, keeps)

    values = map_series(run.step_values, lambda series: _with_datasets(series, restored))
    return dataclasses.replace(run, step_values=values)


def _read_events(archive: Archive, member: Member, labels: Sequence[Hashable]) -> list[Event]:
    def read() -> tuple[list[Event], int]:
        record, pools = json.loads(archive.read(member))
        events = schema.EVENTS.read(record, codecs.Reader(codecs.Pools(pools)))
        served = functools.cache(lambda positions: tuple(labels[positions.start : positions.stop]))
        for event in events:  # JSON has only the text of a label of the user's own class.
            if len(served(event.positions)) == len(event.clients):
                event.clients = served(event.positions)
        return events, len(events) * footprint.EVENT_BYTES

    return RECENTLY_READ.get((archive.serial_number, member), read)
