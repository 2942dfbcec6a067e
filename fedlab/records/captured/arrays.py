"""Arrays whose bytes are somewhere else, such as in a file, and are read when they are wanted."""

import dataclasses
import math
from typing import Any, Protocol

import numpy as np

from fedlab.records.captured.measures import Array

Chunk = bytes | memoryview

_ALIGNMENT = 16


class Source(Protocol):
    size: int

    def read(self, start: int, stop: int) -> Chunk: ...


class InMemory:
    def __init__(self, content: Chunk) -> None:
        self._content = memoryview(content)
        self.size = len(self._content)

    def read(self, start: int, stop: int) -> Chunk:
        return self._content[start:stop]


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class StoredArray:
    source: Source
    start: int
    stop: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    lengths: "StoredArray | None" = None
    """Of its strings, if it has strings. They lie end to end."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.stop - self.start

    def read(self) -> Array:
        raw = self.source.read(self.start, self.stop)
        if self.lengths is None:
            return np.frombuffer(raw, self.dtype).reshape(self.shape)
        lengths = self.lengths.read()
        if (lengths < 0).any() or sum(lengths.tolist()) != len(raw):
            raise ValueError("the lengths of some strings do not add up to their bytes")
        strings, ends = np.empty(len(lengths), object), lengths.cumsum()
        strings[:] = [bytes(raw[end - size : end]) for end, size in zip(ends, lengths, strict=True)]
        return strings.reshape(self.shape)

    def read_row(self, index: int) -> Array:
        if self.lengths is not None:
            return self.read()[index, ...]
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        start = self.start + range(self.shape[0])[index] * size
        raw = self.source.read(start, start + size)
        return np.frombuffer(raw, self.dtype).reshape(self.shape[1:])


class Block:
    """Arrays end to end. Whoever writes its `chunks` somewhere sets `written` to that place."""

    written: Source

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.size = 0

    def add(self, array: Array) -> StoredArray:
        lengths, raw = None, b""
        if array.dtype == object:
            lengths = self.add(np.array([len(item) for item in array.flat], np.int64))
            raw = b"".join(array.flat)
        elif gap := -self.size % _ALIGNMENT:  # NumPy sums an unaligned array slowly, to other bits.
            self.add_bytes(bytes(gap))
        start, stop = self.add_bytes(
            raw if lengths else np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        )
        return StoredArray(self, start, stop, array.dtype, array.shape, lengths)

    def add_bytes(self, chunk: Chunk) -> list[int]:
        self.chunks.append(chunk)
        self.size += len(chunk)
        return [self.size - len(chunk), self.size]

    def read(self, start: int, stop: int) -> Chunk:
        return self.written.read(start, stop)
