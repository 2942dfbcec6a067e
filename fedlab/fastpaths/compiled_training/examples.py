"""A client's dataset as arrays."""

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.fastpaths.compiled_training.program import Program
from fedlab.graphs.data import arrays, dataset_sizes, datasets, values
from fedlab.graphs.data.arrays import TableRows
from fedlab.language import structure
from fedlab.language.errors import ComputationError

MAX_CLIENT_BYTES = 64 * 2**20
MAX_KEPT_BYTES = 256 * 2**20  # Of copies. The other datasets are read again in each round.
_READ_TOGETHER = 1024

# What these give may have changed by the next round.
_CHANGING = ("Variable", "LookupTable", "ReadFile", "Record", "TextLine", "CSV", "Load", "Snapshot")


_TOO_LARGE = f"a client's data has over {MAX_CLIENT_BYTES // 2**20} MiB"


class Examples(NamedTuple):
    columns: Sequence[np.ndarray]
    """One for each tensor of the dataset's element type."""
    rows: np.ndarray
    batch_sizes: tuple[int, ...]


_NONE = Examples((), np.arange(0), ())


class AllExamples(NamedTuple):
    """The fields of `Examples`, for each client. One who has a reason has no rows."""

    columns: Sequence[Sequence[np.ndarray]]
    rows: Sequence[np.ndarray]
    batch_sizes: tuple[tuple[int, ...], ...]
    reasons: dict[int, str]
    """By a client's index: why tf.data has to read its data."""


class _Copies:
    """What was read of each dataset, for as long as the dataset lives."""

    def __init__(self) -> None:
        self.found: weakref.WeakKeyDictionary[Any, dict[Any, Examples | str]] = (
            weakref.WeakKeyDictionary()
        )
        self._bytes = 0

    def keep(self, dataset: Any, key: Any, read: Examples | str) -> None:
        size = 0 if isinstance(read, str) else sum(column.nbytes for column in read.columns)
        if self._bytes + size <= MAX_KEPT_BYTES:
            self.found.setdefault(dataset, {})[key] = read
            self._count(size)
            weakref.finalize(dataset, self._count, -size)

    def _count(self, size: int) -> None:
        self._bytes += size


_copies = _Copies()


def read(sequences: Sequence[Any], program: Program, may_run: bool = True) -> AllExamples:
    """It `may_run` each dataset's pipeline once."""
    size, table = program.loop.size, arrays.common_table(sequences)
    if table and bool(size) != bool(own_size := sequences[0].batch_size):
        rows = [one.rows for one in sequences]
        counts = list(map(len, rows))
        if max(counts) * table.row_bytes <= MAX_CLIENT_BYTES:
            sizes = tuple(map(_cut, counts, itertools.repeat(size or own_size)))
            return AllExamples([table.in_order_of(program.element)] * len(rows), rows, sizes, {})
    each = [_read(one, program, may_run) for one in sequences]
    reasons = {at: one for at, one in enumerate(each) if isinstance(one, str)}
    found = [_NONE if isinstance(one, str) else one for one in each]
    sizes = tuple(one.batch_sizes for one in found)
    return AllExamples([one.columns for one in found], [one.rows for one in found], sizes, reasons)


def _read(dataset: Any, program: Program, may_run: bool) -> Examples | str:
    """Its examples, or why tf.data has to read it for the client."""
    size = program.loop.size
    if isinstance(dataset, TableRows) and bool(size) != bool(dataset.batch_size):
        table, rows = dataset.table, dataset.rows
        if len(rows) * table.row_bytes > MAX_CLIENT_BYTES:
            return _TOO_LARGE
        sizes = _cut(len(rows), size or dataset.batch_size)
        return Examples(table.in_order_of(program.element), rows, sizes)
    if not datasets.is_sequence(dataset):
        return "a client's data has not been loaded"
    key = size, program.loop.columns, str(program.element)
    if (found := _copies.found.get(dataset, {}).get(key)) is None:
        if not may_run:
            return "a client's dataset has not been read yet"
        _copies.keep(dataset, key, found := _copy(dataset, program))
    return found


@functools.lru_cache(4096)
def _cut(count: int, size: int) -> tuple[int, ...]:
    return (size,) * (count // size) + (count % size,) * bool(count % size)


def _copy(dataset: Any, program: Program) -> Examples | str:
    estimate, size = dataset_sizes.estimate(dataset), program.loop.size
    if not estimate or not dataset_sizes.is_repeatable(dataset):
        return "a client's dataset shuffles, draws random numbers, prints or calls Python"
    if any(word in op for op in estimate.ops for word in _CHANGING):
        return "a client's dataset reads a file, a variable or a table"
    if estimate.size > MAX_CLIENT_BYTES:
        return _TOO_LARGE
    parts, held = [], 0
    try:
        for batch in datasets.iterate(
            datasets.in_tensorflow(dataset).batch(_READ_TOGETHER) if size else dataset,
            program.element,
        ):
            parts.append(list(map(values.view, structure.flatten(batch))))
            if (held := held + sum(column.nbytes for column in parts[-1])) > MAX_CLIENT_BYTES:
                return _TOO_LARGE
        lengths = [{len(part[at]) for at in program.loop.columns} for part in parts]
        sizes = tuple(length for (length,) in lengths)
        used = set(program.loop.columns)
        columns = [
            np.concatenate(column) if at in used else np.empty(0)
            for at, column in enumerate(zip(*parts, strict=True))
        ]
    except (ComputationError, ValueError):  # The plain path says what is wrong.
        return "a client's dataset could not be read as arrays"
    count = sum(sizes)
    return Examples(columns, np.arange(count), _cut(count, size) if size else sizes)
