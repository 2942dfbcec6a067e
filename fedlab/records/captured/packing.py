"""Series as JSON beside one block of bytes. Trace files and workers both use this."""

import math
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from fedlab.language.type_system import dtypes
from fedlab.records.captured.arrays import Block, Chunk, InMemory, Source, StoredArray
from fedlab.records.captured.measures import Array, Summary
from fedlab.records.captured.series import (
    DROPPED,
    FAILED,
    LEFT_OUT,
    Absent,
    AbsentKind,
    HeldDataset,
    Row,
    Series,
    StoredStack,
)

MAX_ROWS = 100_000_000

Json = Any
_SINGLETONS = {absent: absent for absent in (DROPPED, FAILED, LEFT_OUT)}


class Packer:
    """Describes series, and gathers in `chunks` the bytes that the descriptions point into.

    A dataset becomes a note of its size, unless `write_dataset` gives bytes for it. An array that
    is stored already is only pointed to.
    """

    def __init__(self, write_dataset: Callable[[HeldDataset], bytes | None] | None = None) -> None:
        self._block = Block()
        self._write_dataset = write_dataset

    @property
    def chunks(self) -> list[Chunk]:
        return self._block.chunks

    def series(self, series: Series) -> Json:
        packed = {"count": series.count, "shared": series.shared}
        if isinstance(series, StoredStack):
            return packed | {"stack": self.array(series.array)} | self._summary(series.summary)
        if series.stack is not None:
            return packed | {"stack": self.array(series.stack)}
        rows = [[at, self._row(row)] for at, row in series.rows.items()]
        packed |= self._summary(series.summary)
        return packed | {"rows": rows, "missing": self._row(series.missing)}

    def _summary(self, summary: Summary) -> Json:
        sizes = summary.sizes
        same_size = len(sizes) and (not sizes.strides[0] or np.ptp(sizes) == 0)
        columns = {"norms": summary.norms, "flaws": summary.flaws, "ranges": summary.ranges}
        return {"sizes": int(sizes[0]) if same_size else self.array(sizes)} | {
            name: None if column is None else self.array(column) for name, column in columns.items()
        }

    def _row(self, row: Row | StoredArray) -> Json:
        if isinstance(row, HeldDataset):
            graph = self._write_dataset(row) if self._write_dataset else None
            if graph is not None:
                return {"dataset": self._block.add_bytes(graph), "size": row.size}
            row = Absent("dataset")
        if isinstance(row, Absent):
            return {"absent": row.kind, "text": row.text}
        return self.array(row)

    def array(self, array: Array | StoredArray) -> Json:
        stored = array if isinstance(array, StoredArray) else self._block.add(array)
        place = "bytes" if stored.source is self._block else "tensors"
        packed: dict[str, Any] = {"shape": list(stored.shape), place: [stored.start, stored.stop]}
        if stored.lengths:
            return packed | {"dtype": "string", "lengths": self.array(stored.lengths)}
        return packed | {"dtype": dtypes.name_of(stored.dtype)}


class Unpacker:
    """The inverse of `Packer`. Its arrays are views of `block`, or stay in the `tensors` on disk.

    A description that is malformed raises a `ValueError`, `TypeError` or `LookupError`.
    """

    def __init__(
        self,
        block: Chunk = b"",
        read_dataset: Callable[[bytes, int], HeldDataset] | None = None,
        tensors: Source | None = None,
    ) -> None:
        self._block = InMemory(block)
        self._tensors = tensors or InMemory(b"")
        self._read_dataset = read_dataset

    def series(self, packed: Json) -> Series:
        count, shared = _whole(packed["count"], MAX_ROWS), bool(packed["shared"])
        if shared and count != 1:
            raise ValueError(f"a shared series must have one row, got {count}")
        if "stack" not in packed:
            rows = {_whole(at, count - 1): self._row(row) for at, row in packed["rows"]}
            missing = _absent(packed["missing"])
            return Series(count, shared, None, rows, missing, self._summary(packed, count))
        stack = self._at_hand_or_stored(packed["stack"])
        if stack.shape[:1] != (count,):
            raise ValueError(f"a series of {count} rows has the shape {stack.shape}")
        summary = self._summary(packed, count) if "sizes" in packed else None
        if isinstance(stack, StoredArray):
            return StoredStack(shared, stack, summary)
        return Series(count, shared, stack, saved_summary=summary)

    def _summary(self, packed: Json, count: int) -> Summary:
        sizes = packed["sizes"]
        if type(sizes) is int:
            sizes = np.broadcast_to(np.int64(_whole(sizes + 1, 2**62) - 1), count)
        else:
            sizes = self._column(sizes, np.int64, count).read()
        norms, flaws, ranges = (
            None if packed.get(name) is None else self._column(packed[name], *layout).read()
            for name, layout in (
                ("norms", (np.float64, count)),
                ("flaws", (np.int8, count)),
                ("ranges", (np.float64, count, 3)),
            )
        )
        if flaws is not None and not (flaws.any() and np.isin(flaws, (0, 1, 2)).all()):
            raise ValueError("flaws must be 0, 1 or 2, and not all 0")
        return Summary(sizes, norms, flaws, ranges)

    def _column(self, packed: Json, dtype: Any, *shape: Any) -> StoredArray:
        column = self._stored(packed)
        if column.shape != shape or column.dtype != dtype:
            raise ValueError(f"a summary of {shape[0]} rows is {column.dtype}{list(column.shape)}")
        return column

    def _row(self, packed: Json) -> Row | StoredArray:
        if "absent" in packed:
            return _absent(packed)
        if "dataset" in packed and self._read_dataset:
            graph = bytes(self._block.read(*_span(packed["dataset"], self._block)))
            return self._read_dataset(graph, _whole(packed["size"], 2**62))
        return self._at_hand_or_stored(packed)

    def array(self, packed: Json) -> Array:
        return self._stored(packed).read()

    def _at_hand_or_stored(self, packed: Json) -> Array | StoredArray:
        stored = self._stored(packed)
        return stored.read() if isinstance(stored.source, InMemory) else stored

    def _stored(self, packed: Json) -> StoredArray:
        shape = tuple(_whole(size, 2**40) for size in packed["shape"])
        place, source = ("bytes", self._block) if "bytes" in packed else ("tensors", self._tensors)
        start, stop = _span(packed[place], source)
        if packed["dtype"] == "string":
            lengths = self._column(packed["lengths"], np.int64, math.prod(shape))
            return StoredArray(source, start, stop, np.dtype(object), shape, lengths)
        dtype = _numeric_dtype(packed["dtype"])
        if stop - start != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{stop - start} bytes are no array of the shape {list(shape)}")
        return StoredArray(source, start, stop, dtype, shape)


def _span(packed: Json, source: Source) -> tuple[int, int]:
    start, stop = packed
    return _whole(start, stop), _whole(stop, source.size)


def _absent(packed: Json) -> Absent:
    kind, text = packed["absent"], packed["text"]
    if kind not in get_args(AbsentKind) or not isinstance(text, str):
        raise ValueError(f"unknown kind of absent value: {kind!r}")
    absent = Absent(kind, text)
    return _SINGLETONS.get(absent, absent)


def _numeric_dtype(name: Any) -> Any:
    if not isinstance(name, str):
        raise ValueError(f"unknown dtype: {name!r}")
    return dtypes.to_dtype(name)  # Looked up, since NumPy would parse any text as a layout.


def _whole(number: Any, most: int) -> int:
    if type(number) is not int or not 0 <= number <= most:
        raise ValueError(f"expected a whole number from 0 to {most}, got {number!r}")
    return number
