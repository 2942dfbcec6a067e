"""Reads what an executor's value holds, without asking any executor for an operation.

A value has `contents`: one entry for each component of its type. An entry is what the runtime holds
for one client or the server, a batch's `Column`, the `Parts` of several children, or a `Series`
that has been captured already.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.graphs.data import arrays, dataset_sizes, datasets, values
from fedlab.graphs.data.arrays import TableRows
from fedlab.graphs.data.values import Column
from fedlab.kernel.base import ExecutorValue
from fedlab.language import ir, structure, types
from fedlab.language.programs import steps
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType, StructType, Type
from fedlab.records import footprint
from fedlab.records.captured.series import Absent, HeldDataset, OwnedDatasets, Row, Series, join
from fedlab.records.captured.values import count_components

_SCALARS = np.number, np.bool_
_TINY_NUMBERS = 8
_MOST_COPIED_BYTES = 2**16


class Quota(NamedTuple):
    """Values are kept if they fit in `room` bytes, and else only those of the `wanted` clients."""

    room: int
    wanted: tuple[int, ...] = ()

    def share(self, clients: range, of: int) -> Quota:
        """For the child that holds some of the clients, and counts them from 0."""
        wanted = tuple(at - clients.start for at in self.wanted if at in clients)
        return Quota(self.room * len(clients) // of, wanted)


@dataclasses.dataclass(frozen=True, slots=True)
class Parts:
    """The entries of consecutive clients, each with how many clients it is for."""

    entries: Sequence[tuple[int, Any]]


async def read(value: Any, quota: Quota) -> list[Any]:
    own = value.observer_note
    if own is not None and own.captured is not None and not quota.wanted:
        return list(own.captured.series)
    return await contents(value, quota)


async def of_wrapped(value: Any, quota: Quota) -> list[Any]:
    """A value that wraps others is read through them."""
    wanted = value.type_signature
    for held in vars(value).values():
        if isinstance(held, ExecutorValue) and wanted.is_assignable_from(held.type_signature):
            return await read(held, quota)
        if type(held) is Struct and all(isinstance(item, ExecutorValue) for item in held):
            return [entry for item in held for entry in await read(item, quota)]
    reason = f"a {type(value).__name__} does not show what it holds."
    return [Absent("withheld", reason)] * count_components(wanted)


contents = functools.singledispatch(of_wrapped)
"""A class of values that holds more than other values registers how it is read."""


def by_component(rows: Sequence[tuple[int, list[Any]]], member: Type) -> list[Any]:
    """The entries of several children, or turns, as one entry for each component."""
    if len(rows) == 1 and all(type(entry) is Column for entry in rows[0][1]):
        return rows[0][1]
    components = range(count_components(member))
    return [
        Parts([(count, entries[component]) for count, entries in rows]) for component in components
    ]


def entries_of(value: Any, type_spec: Type) -> list[Any]:
    """Of a value in the runtime's form, in which one block of data may stand for a struct."""
    if isinstance(type_spec, FederatedType):
        if not isinstance(value, list):
            return entries_of(value, type_spec.member)
        if not isinstance(type_spec.member, StructType):
            return [Column(type_spec.member, rows=value)]
        rows = [entries_of(member, type_spec.member) for member in value]
        components = enumerate(structure.flatten(type_spec.member))
        return [
            Column(component, rows=[row[index] for row in rows]) for index, component in components
        ]
    if not isinstance(type_spec, StructType):
        return [value]
    if isinstance(value, ir.Data | Absent):
        return [value] * count_components(type_spec)
    return [entry for pair in zip(value, type_spec, strict=True) for entry in entries_of(*pair)]


async def series_of(value: Any, quota: Quota) -> tuple[list[Series], bool]:
    """A copy of a value, and whether all of it had room."""
    entries = await read(value, quota)
    if (whole := _whole_stacks(entries, quota.room)) is not None:
        return whole, True
    views = [None if isinstance(entry, Series) else _views(entry, None) for entry in entries]
    parts = [part for some in views for part in some or ()]
    fits = sum(footprint.merged(part.holdings() for part in parts).values()) <= quota.room
    series = [
        entry if some is None else join(some if fits else _squeezed(some, quota.wanted))
        for entry, some in zip(entries, views, strict=True)
    ]
    return series, fits and all(part.is_complete for part in parts)


async def rows_of(value: Any, positions: tuple[int, ...]) -> list[list[Row]]:
    """Each of these clients' rows, whatever the room. They may share the value's memory."""
    rows: dict[int, list[Row]] = {position: [] for position in positions}
    for entry in await read(value, Quota(0, positions)):
        start = 0
        for part in _views(entry, None):
            for position in positions:
                if part.shared or start <= position < start + part.count:
                    rows[position].append(part.row(position - start))
            start += part.count
    return list(rows.values())


def _whole_stacks(entries: Sequence[Any], room: int) -> list[Series] | None:
    """The usual case, quickly: tensors of numbers, at the server or stacked by batch, that fit."""
    found = []
    for entry in entries:
        if type(entry) is Series:  # It has been captured, and counted, already.
            found.append(entry)
        elif (stack := _own_stack(entry, room)) is not None:
            found.append(Series(len(stack), type(entry) not in (Column, Parts), stack))
            room -= found[-1].stack_bytes
        elif isinstance(entry, ir.Node):
            found.append(Series.of_one(_row(entry)))
        else:
            return None
    return found


def _own_stack(entry: Any, room: int) -> Any:
    """A stack of numbers that nobody will change, or None."""
    if type(entry) is np.ndarray or isinstance(entry, _SCALARS):  # It may be the user's.
        fits = not entry.ndim or entry.nbytes <= room
        return np.asarray(entry)[None].copy() if fits and not entry.dtype.hasobject else None
    is_tensor = type(entry) is not Column and values.is_tensor(entry)
    blocks = [values.view(entry)[None]] if is_tensor else _stacks_in(entry)
    if not blocks or (first := blocks[0]).dtype.hasobject:
        return None
    if len(blocks) > 1:
        is_even = all(block.shape[1:] == first.shape[1:] for block in blocks)
        fits = first.ndim == 1 or sum(block.nbytes for block in blocks) <= room
        return np.concatenate(blocks) if is_even and fits else None
    if first.ndim > 1 and first.nbytes > room:
        return None
    # A tensor never changes, but a small copy takes less memory.
    is_lasting = is_tensor or len(first) > 1
    return first if is_lasting and first.nbytes >= _MOST_COPIED_BYTES else first.copy()


def _is_array(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) or values.is_tensor(entry)


def _stacks_in(entry: Any) -> list[Any] | None:
    if type(entry) is Parts:
        blocks = [
            [values.view(part)[None]] if count == 1 and _is_array(part) else _stacks_in(part)
            for count, part in entry.entries
        ]
        return [block for some in blocks for block in some or ()] if all(blocks) else None
    if type(entry) is not Column:
        return None
    if entry.array is not None:
        return [entry.array]
    kind = values.common_class(entry.rows)
    is_small = issubclass(kind, _SCALARS) or (kind is np.ndarray and _is_tiny(entry.type))
    return [np.array(entry.rows)] if is_small else None


def _squeezed(parts: Sequence[Series], wanted: Sequence[int]) -> list[Series]:
    squeezed, start = [], 0
    for part in parts:
        own = [at - start for at in wanted if part.shared or start <= at < start + part.count]
        reduced = part.reduced(own)
        # The user may well keep the datasets alive, and then they cost the trace nothing.
        weak = {at: _weakly(row) for at, row in part.rows.items() if isinstance(row, HeldDataset)}
        squeezed.append(dataclasses.replace(reduced, rows=weak | dict(reduced.rows)))
        start += part.count
    return squeezed


def _weakly(held: HeldDataset) -> HeldDataset:
    dataset = held.get() if held.is_here else None
    return HeldDataset(_nothing if dataset is None else weakref.ref(dataset), held.size, {})


def _nothing() -> None:
    return None


def _views(entry: Any, count: int | None) -> list[Series]:
    """Series that share the entry's memory. With no `count`, it may be one row for everyone."""
    if isinstance(entry, Parts):
        return [view for size, part in entry.entries for view in _views(part, size)]
    if isinstance(entry, Column):
        return [_column(entry)]
    if isinstance(entry, Series) and not entry.shared:
        return [entry]
    row = entry.row(0) if isinstance(entry, Series) else _row(entry)
    if count is None:
        return [Series.of_one(row)]
    if isinstance(row, np.ndarray):
        return [Series(count, stack=np.broadcast_to(row, (count, *row.shape)))]
    return [Series(count, rows=dict.fromkeys(range(count), row))]


def _column(column: Column) -> Series:
    if stacks := _stacks_in(column):
        return Series(len(column), stack=stacks[0])
    if (table := arrays.common_table(rows := column.rows)) and not table.has_text:
        return Series(len(rows), rows=_rows_of_table(rows, table))
    return Series(len(rows), rows=dict(enumerate(map(_row, rows))))


def _rows_of_table(rows: Sequence[TableRows], table: arrays.Table) -> OwnedDatasets:
    return OwnedDatasets(tuple(rows), [one.nbytes for one in rows], table.owner)


def _is_tiny(kind: Any) -> bool:
    """Whether a copy of its numbers takes less memory than the record of an array."""
    is_fixed = types.has_fixed_shape(kind) and kind.dtype.kind in "iuf"
    return is_fixed and math.prod(kind.shape) <= _TINY_NUMBERS


def _row(component: Any) -> Row:
    if isinstance(component, Absent):
        return component
    if isinstance(component, ir.Data):
        return Absent("uri", component.uri)
    if isinstance(component, ir.Node):
        return Absent("function", steps.function_name(component))
    if isinstance(component, np.ndarray) or not datasets.is_sequence(component):
        return values.view(component)
    if isinstance(component, TableRows) and not component.table.has_text:
        return _rows_of_table([component], component.table)[0]
    estimate = dataset_sizes.estimate(component)
    if estimate is None:
        return HeldDataset(weakref.ref(component), -1, {})
    return HeldDataset(lambda: component, estimate.size, estimate.data | estimate.overhead)
