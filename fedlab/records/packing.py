"""Series as JSON beside one block of bytes. Trace files and workers both use this."""

import math
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from fedlab.language.type_system import dtypes
from fedlab.records.measures import Array, Summary
from fedlab.records.series import (
    DROPPED,
    FAILED,
    LEFT_OUT,
    Absent,
    AbsentKind,
    HeldDataset,
    Row,
    Series,
)

MAX_ROWS = 100_000_000
_ALIGNMENT = 16

Json = Any
_SINGLETONS = {absent: absent for absent in (DROPPED, FAILED, LEFT_OUT)}


class Packer:
    """Describes series, and gathers in `chunks` the bytes that the descriptions point into.

    A dataset becomes a note of its size, unless `write_dataset` gives bytes for it.
    """

    def __init__(self, write_dataset: Callable[[HeldDataset], bytes | None] | None = None) -> None:
        self.chunks: list[bytes | memoryview] = []
        self._size = 0
        self._write_dataset = write_dataset

    def series(self, series: Series) -> Json:
        packed = {"count": series.count, "shared": series.shared}
        if series.stack is not None:
            return packed | {"stack": self.array(series.stack)}
        summary = series.summary
        same_size = series.count and np.ptp(summary.sizes) == 0
        return packed | {
            "rows": [[at, self._row(row)] for at, row in series.rows.items()],
            "missing": self._row(series.missing),
            "sizes": int(summary.sizes[0]) if same_size else self.array(summary.sizes),
            "norms": None if summary.norms is None else self.array(summary.norms),
            "flaws": None if summary.flaws is None else self.array(summary.flaws),
        }

    def _row(self, row: Row) -> Json:
        if isinstance(row, HeldDataset):
            graph = self._write_dataset(row) if self._write_dataset else None
            if graph is not None:
                return {"dataset": self._bytes(graph), "size": row.size}
            row = Absent("dataset")
        if isinstance(row, Absent):
            return {"absent": row.kind, "text": row.text}
        return self.array(row)

    def array(self, array: Array) -> Json:
        packed: dict[str, Any] = {"shape": list(array.shape)}
        if array.dtype == object:
            lengths = self.array(np.array([len(item) for item in array.flat], np.int64))
            text = self._bytes(b"".join(array.flat))
            return packed | {"dtype": "string", "lengths": lengths, "bytes": text}
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if gap := -self._size % _ALIGNMENT:  # NumPy sums an unaligned array slowly, to other bits.
            self._bytes(bytes(gap))
        return packed | {"dtype": dtypes.name_of(array.dtype), "bytes": self._bytes(raw)}

    def _bytes(self, chunk: bytes | memoryview) -> list[int]:
        self.chunks.append(chunk)
        self._size += len(chunk)
        return [self._size - len(chunk), self._size]


class Unpacker:
    """The inverse of `Packer`. Its arrays are views of `block`.

    A description that is malformed raises a `ValueError`, `TypeError` or `LookupError`.
    """

    def __init__(
        self, block: bytes, read_dataset: Callable[[bytes, int], HeldDataset] | None = None
    ) -> None:
        self._block = memoryview(block)
        self._read_dataset = read_dataset

    def series(self, packed: Json) -> Series:
        count, shared = _whole(packed["count"], MAX_ROWS), bool(packed["shared"])
        if shared and count != 1:
            raise ValueError(f"a shared series must have one row, got {count}")
        if "stack" in packed:
            stack = self.array(packed["stack"])
            if stack.shape[:1] != (count,):
                raise ValueError(f"a series of {count} rows has the shape {stack.shape}")
            return Series(count, shared, stack)
        rows = {_whole(at, count - 1): self._row(row) for at, row in packed["rows"]}
        sizes = packed["sizes"]
        if type(sizes) is int:
            sizes = np.broadcast_to(np.int64(_whole(sizes + 1, 2**62) - 1), count)
        else:
            sizes = self._column(sizes, count, np.int64)
        norms, flaws = (
            None if packed[name] is None else self._column(packed[name], count, dtype)
            for name, dtype in (("norms", np.float64), ("flaws", np.int8))
        )
        if flaws is not None and not (flaws.any() and np.isin(flaws, (0, 1, 2)).all()):
            raise ValueError("flaws must be 0, 1 or 2, and not all 0")
        missing = _absent(packed["missing"])
        return Series(count, shared, None, rows, missing, Summary(sizes, norms, flaws))

    def _column(self, packed: Json, count: int, dtype: type) -> Array:
        column = self.array(packed)
        if column.shape != (count,) or column.dtype != dtype:
            raise ValueError(f"a summary of {count} rows is {column.dtype}{list(column.shape)}")
        return column

    def _row(self, packed: Json) -> Row:
        if "absent" in packed:
            return _absent(packed)
        if "dataset" in packed and self._read_dataset:
            graph = bytes(self._bytes(packed["dataset"]))
            return self._read_dataset(graph, _whole(packed["size"], 2**62))
        return self.array(packed)

    def array(self, packed: Json) -> Array:
        shape = [_whole(size, 2**40) for size in packed["shape"]]
        raw = self._bytes(packed["bytes"])
        if packed["dtype"] != "string":
            return np.frombuffer(raw, _numeric_dtype(packed["dtype"])).reshape(shape)
        lengths = self._column(packed["lengths"], math.prod(shape), np.int64)
        if (lengths < 0).any() or sum(lengths.tolist()) != len(raw):
            raise ValueError("the lengths of some strings do not add up to their bytes")
        strings, ends = np.empty(len(lengths), object), lengths.cumsum()
        strings[:] = [bytes(raw[end - size : end]) for end, size in zip(ends, lengths, strict=True)]
        return strings.reshape(shape)

    def _bytes(self, span: Json) -> memoryview:
        start, stop = span
        return self._block[_whole(start, stop) : _whole(stop, len(self._block))]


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
