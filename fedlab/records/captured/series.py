"""One tensor or dataset of a step, on every client: the values, and a summary that lasts."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np

from fedlab.records.captured.arrays import Block, StoredArray
from fedlab.records.captured.measures import Summary, join_summaries, payload_of, summarize

AbsentKind = Literal[
    "dropped", "left out", "withheld", "failed", "unreported", "uri", "dataset", "function"
]


@dataclasses.dataclass(frozen=True, slots=True)
class Absent:
    """Stands where a trace holds no value. `text` is the URI, the function's name, or the cause."""

    kind: AbsentKind
    text: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.text}>" if self.text else f"<{self.kind}>"


DROPPED = Absent("dropped")
FAILED = Absent("failed")
LEFT_OUT = Absent("left out")
UNREPORTED = Absent("unreported")
"""What a client of another framework did not send. So it took no bytes."""


Owner = weakref.ref[Any]
"""While it lives, the user's program holds a dataset's arrays too, so they cost a trace nothing."""


@dataclasses.dataclass(slots=True)  # A frozen one takes twice as long to make.
class HeldDataset:
    """A dataset, which is never iterated. `get` gives None once one that is held weakly is gone."""

    get: Callable[[], Any]
    size: int
    """Its estimated bytes."""
    keeps: Mapping[int, int]
    """The bytes that it keeps alive, by the id of what holds them, since datasets share arrays."""
    is_here: bool = True
    """False if it came from a worker as bytes, from which `get` builds it."""
    owner: Owner | None = None


Row = np.ndarray[Any, Any] | HeldDataset | Absent


class OwnedDatasets(Mapping[int, HeldDataset]):
    """Rows of a series: datasets of one owner, which share no bytes.

    Their records are made on demand, since a round may have thousands that nobody looks at.
    """

    def __init__(self, datasets: Sequence[Any], sizes: Sequence[int], owner: Owner | None) -> None:
        self._datasets, self._sizes, self.owner = datasets, sizes, owner

    def __len__(self) -> int:
        return len(self._datasets)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, at: int) -> HeldDataset:
        if at not in range(len(self)):
            raise KeyError(at)
        dataset, size = self._datasets[at], self._sizes[at]
        return HeldDataset(lambda: dataset, size, {id(dataset): size}, owner=self.owner)

    def keeps(self) -> dict[int, int]:
        return dict(zip(map(id, self._datasets), self._sizes, strict=True))


@dataclasses.dataclass(eq=False)
class Series:
    """A row for each of `count` clients, as one `stack` or by position. Nothing changes it.

    A value at the server, or one that all clients have, is one row that is `shared`.
    """

    count: int
    shared: bool = False
    stack: np.ndarray[Any, Any] | None = None
    rows: Mapping[int, Row | StoredArray] = dataclasses.field(default_factory=dict)
    """Read them through `row`, since some may be on disk."""
    missing: Absent = DROPPED
    """What stands for the rows that it lacks."""
    saved_summary: Summary | None = None
    is_numbers = False
    """Whether each row is one number. Those are as small as a summary, so they stay."""
    stack_bytes = 0
    """The memory that dropping its stack would free."""
    written = cast("weakref.ref[Series] | None", None)  # No field, since no file has it.
    """Its copy on disk. Nested traces hold the same series, and only one need write it."""

    def __post_init__(self) -> None:
        if (stack := self.stack) is None:
            return
        if stack.dtype.hasobject:
            self.stack_bytes = _memory_of(stack)
        elif stack.ndim > 1:
            self.stack_bytes = stack.nbytes
        else:
            self.is_numbers = True

    @classmethod
    def of_one(cls, row: Row) -> Series:
        if isinstance(row, np.ndarray):
            return cls(1, shared=True, stack=row[None])
        return cls(1, shared=True, rows={0: row})

    def index(self, position: int | None) -> int:
        """Where a client, or the server (None), is in its rows and its summary."""
        return 0 if self.shared or position is None else position

    def row(self, position: int | None) -> Row:
        index = self.index(position)
        if self.stack is not None:
            return self.stack[index, ...]
        row = self.rows.get(index, self.missing)
        return row.read() if isinstance(row, StoredArray) else row

    @functools.cached_property
    def summary(self) -> Summary:
        """Worked out when it is first asked for, which most never are."""
        if self.saved_summary is not None:
            return self.saved_summary
        if self.stack is not None:
            return summarize(self.stack)
        return join_summaries([_summarize_row(self.row(at)) for at in range(self.count)])

    @property
    def has_flaws(self) -> bool:
        """Whether it has a NaN or an Inf. A recording asks that of all, so it measures little."""
        if self.is_numbers:
            return not np.isfinite(self.stack).all()  # type: ignore[arg-type]
        return not self.has_only_datasets and self.summary.flaws is not None

    @property
    def is_complete(self) -> bool:
        return self.stack is not None or len(self.rows) == self.count

    @functools.cached_property
    def owner(self) -> Owner | None:
        """That of its datasets, if all have the same."""
        if type(self.rows) is OwnedDatasets:
            return self.rows.owner
        owners = [getattr(row, "owner", None) for row in self.rows.values()]
        return owners[0] if len(set(map(id, owners))) == 1 else None

    @functools.cached_property
    def light_rows(self) -> int:
        if self.has_only_datasets:
            return 0
        return sum(_is_light(row) or type(row) is StoredArray for row in self.rows.values())

    @property
    def has_datasets(self) -> bool:
        return bool(self.rows) and HeldDataset in map(type, self.rows.values())

    @property
    def has_only_datasets(self) -> bool:
        rows = self.rows
        return type(rows) is OwnedDatasets or set(map(type, rows.values())) == {HeldDataset}

    def holdings(self, positions: Iterable[int] | None = None) -> dict[int, int]:
        """The bytes that dropping its values would free, by the id of what holds them."""
        if self.is_numbers:
            return {}
        if positions is not None:
            return self._holdings_of(self._rows_at(positions).values())
        if self.stack is not None:
            return {id(self): self.stack_bytes}
        if type(self.rows) is OwnedDatasets:
            return self.rows.keeps() | {id(self): _ROW_BYTES * self.count}
        return self._rows_hold

    def extra_holdings(self) -> dict[int, int]:
        """The same, without the arrays that the user's program holds anyway."""
        if self.rows and self.owner and self.owner():
            return {id(self): _ROW_BYTES * len(self.rows)}
        return self.holdings()

    @functools.cached_property
    def _rows_hold(self) -> dict[int, int]:
        return self._holdings_of(self.rows.values())

    def _holdings_of(self, rows: Iterable[Row | StoredArray]) -> dict[int, int]:
        held: dict[int, int] = {}
        own = 0
        for row in rows:
            if type(row) is HeldDataset:
                held.update(row.keeps)
                own += _ROW_BYTES
            elif isinstance(row, np.ndarray) and not _is_light(row):
                own += _ROW_BYTES + _memory_of(row)
        return held | {id(self): own} if own else held

    def reduced(self, positions: Iterable[int] = ()) -> Series:
        """Its summary, with the values of only these clients."""
        positions = tuple(positions)
        if self.is_numbers or (self.shared and positions and not self.stored_arrays):
            return self
        rows = {at: row for at, row in self.rows.items() if _is_light(row)}
        rows |= {at: _copy(row) for at, row in self._rows_at(positions).items()}
        return Series(self.count, self.shared, None, rows, self.missing, self.summary)

    def stored_in(self, block: Block, summarized: bool = True) -> Series:
        """The same series, once `block` is written: its tensors are then read from there.

        Unless it is `summarized`, a stack works out its summary only when it is asked.
        """
        if self.is_numbers or self.has_datasets:
            return self
        if (stack := self.stack) is not None:
            is_due = summarized or "summary" in vars(self)
            summary = self.summary if is_due else self.saved_summary
            return StoredStack(self.shared, block.add(stack), summary)
        rows = {at: self.row(at) for at in self.rows}
        stored = {
            at: block.add(row)
            for at, row in rows.items()
            if isinstance(row, np.ndarray) and not _is_light(row)
        }
        if not stored:
            return self
        return Series(self.count, self.shared, None, rows | stored, self.missing, self.summary)

    @property
    def stored_arrays(self) -> list[StoredArray]:
        return [row for row in self.rows.values() if type(row) is StoredArray]

    def sliced(self, positions: range) -> Series:
        """For these clients alone, counted from 0. It shares its memory."""
        part = slice(positions.start, positions.stop)
        if self.stack is not None:
            return Series(len(positions), stack=self.stack[part])
        rows = {at - part.start: self.rows[at] for at in positions if at in self.rows}
        summary = self.saved_summary and self.saved_summary.of_rows(part)
        return Series(len(positions), False, None, rows, self.missing, summary)

    def bare(self) -> Series:
        """Its sizes and where it is not finite, and nothing that tells a value."""
        summary = dataclasses.replace(self.summary, norms=None, ranges=None)
        failed = {at: row for at, row in self.rows.items() if row is FAILED}
        return Series(self.count, self.shared, None, failed, LEFT_OUT, summary)

    def with_rows_of(self, other: Series) -> Series:
        """With the rows that `other`, a second look at the same value, holds."""
        if self.stack is not None or other.count != self.count:
            return self
        rows = dict(self.rows)
        for at, row in other._held():
            if isinstance(row, np.ndarray) or (isinstance(row, HeldDataset) and row.keeps):
                rows[at] = row
        return dataclasses.replace(self, rows=rows)

    def _rows_at(self, positions: Iterable[int]) -> dict[int, Row]:
        rows = {self.index(at): self.row(at) for at in positions}
        return {at: row for at, row in rows.items() if row is not self.missing}

    def _held(self) -> Iterator[tuple[int, Row]]:
        return (
            (at, self.row(at)) for at in (self.rows if self.stack is None else range(self.count))
        )


class StoredStack(Series):
    """A series whose stack is on disk. It is read at each use: whole by `stack`, a row by `row`."""

    array: StoredArray
    rows = types.MappingProxyType({})

    def __init__(self, shared: bool, array: StoredArray, summary: Summary | None) -> None:
        vars(self).update(count=array.shape[0], shared=shared, array=array, saved_summary=summary)

    @property
    def stack(self) -> np.ndarray[Any, Any]:  # type: ignore[override]
        return self.array.read()

    def row(self, position: int | None) -> Row:
        return self.array.read_row(self.index(position))

    @property
    def is_complete(self) -> bool:
        return True

    @property
    def stored_arrays(self) -> list[StoredArray]:
        return [self.array]

    def holdings(self, positions: Iterable[int] | None = None) -> dict[int, int]:
        return {} if positions is None else super().holdings(positions)


_ROW_BYTES = 320  # An array's or a dataset's own record, and its entry in a dict.
_STRING_BYTES = 48


def _is_light(row: Row | StoredArray) -> bool:
    """Whether it is so small that it counts as a part of the summary."""
    if isinstance(row, np.ndarray):
        return row.ndim == 0 and row.dtype != object
    return isinstance(row, Absent)


def _is_array(row: Any) -> bool:
    return isinstance(row, np.ndarray)


def _memory_of(array: Any) -> int:
    return payload_of(array) + array.size * _STRING_BYTES if array.dtype.hasobject else array.nbytes


def _copy(row: Row) -> Row:
    return row.copy() if isinstance(row, np.ndarray) else row


def _summarize_row(row: Row) -> Summary:
    if isinstance(row, np.ndarray):
        return summarize(row[None])
    size = row.size if isinstance(row, HeldDataset) else 0 if row == UNREPORTED else -1
    return Summary(np.array([size]))


def join(parts: Sequence[Series]) -> Series:
    """The series of consecutive clients as one, whose arrays share memory with nothing."""
    if len(parts) == 1 and parts[0].is_complete and parts[0].has_only_datasets:
        return parts[0]
    count, shared = sum(part.count for part in parts), len(parts) == 1 and parts[0].shared
    complete = all(part.is_complete for part in parts)
    if complete and (stack := _stacked(parts)) is not None:
        return Series(count, shared, stack)
    starts = itertools.accumulate((part.count for part in parts), initial=0)
    missing = next((part.missing for part in parts if not part.is_complete), DROPPED)
    rows: dict[int, Row] = {}
    for start, part in zip(starts, parts, strict=False):
        if not part.is_complete and part.missing != missing:
            rows |= dict.fromkeys(range(start, start + part.count), part.missing)
        rows |= {start + at: _copy(row) for at, row in part._held()}
    summarized = not complete or any(part.saved_summary for part in parts)
    summary = join_summaries([part.summary for part in parts]) if summarized else None
    return Series(count, shared, None, rows, missing, summary)


def _stacked(parts: Sequence[Series]) -> np.ndarray[Any, Any] | None:
    blocks = []
    for part in parts:
        rows: list[Any] = [part.rows[at] for at in range(len(part.rows))]
        if not all(map(_is_array, rows)):
            return None
        blocks += [row[None] for row in rows] if part.stack is None else [part.stack]
    if not blocks or any(block.shape[1:] != blocks[0].shape[1:] for block in blocks):
        return None
    return np.concatenate(blocks)
