"""A zip archive that only grows at its end, and can be read while it does.

Each member's header is complete when it is written. So the members can be found one after another,
without the directory, which a zip archive gets only when it is finished.
"""

import dataclasses
import functools
import itertools
import os
import struct
import sys
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO

from fedlab.records.captured.arrays import Block, Chunk
from fedlab.records.on_demand import Cache
from fedlab.records.tracefile import refusals

PIECE_BYTES = 4 * 2**20
"""Tensors are cut into members of this size, so that one is checked without reading all."""

RECENTLY_READ = Cache(8 * PIECE_BYTES)

_HEADER = struct.Struct("<4s4xH4xIIIHH")
_JOINED_BYTES = 2**18
_serial_numbers = itertools.count()


@dataclasses.dataclass(frozen=True, slots=True)
class Member:
    name: str
    header: int
    start: int
    stop: int
    method: int
    crc: int
    size: int
    """When it is inflated."""


class Archive:
    """`name` is for messages. With `owns`, the stream is closed when nothing refers to this."""

    def __init__(self, stream: IO[bytes], name: str, size: int = 0, owns: bool = True) -> None:
        self.name, self.size = name, size
        self.serial_number = next(_serial_numbers)
        self._stream = stream
        self._is_at_end = not size
        self._uncached = 0 if owns else sys.maxsize
        self._lock = threading.Lock()
        if owns:
            weakref.finalize(self, stream.close).atexit = False  # An exit handler may still save.

    def add(self, name: str, chunks: Sequence[Chunk], deflate: bool = False) -> Member:
        crc, size = self._crc(chunks), sum(map(len, chunks))
        if deflate:
            chunks = [zlib.compress(b"".join(chunks), 1, -zlib.MAX_WBITS)]
        method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
        start = self.size + _HEADER.size + len(name)
        member = Member(name, self.size, start, start + sum(map(len, chunks)), method, crc, size)
        chunks = [_info(member).FileHeader(zip64=False), *chunks]
        for chunk in [b"".join(chunks)] if size < _JOINED_BYTES else chunks:
            self.write(chunk)
        self._leave_page_cache(4 * PIECE_BYTES)
        return member

    def _crc(self, chunks: Sequence[Chunk]) -> int:
        return functools.reduce(lambda so_far, chunk: zlib.crc32(chunk, so_far), chunks, 0)

    def add_block(self, name: str, block: Block) -> list[Member]:
        """From now on the block holds no memory, and reads its arrays from here."""
        pieces = enumerate(in_pieces(block.chunks))
        members = [self.add(f"{name}.{number}", piece) for number, piece in pieces]
        block.written, block.chunks = Pieces(self, members), []
        self._leave_page_cache(PIECE_BYTES)
        return members

    def finish(self, members: Sequence[Member]) -> None:
        with zipfile.ZipFile(self, "w") as directory:  # type: ignore[call-overload]
            directory.filelist.extend(map(_info, members))

    def truncate(self, size: int) -> None:
        """Takes back what was written in part."""
        with self._lock:
            self.size, self._is_at_end = size, False
            self._stream.truncate(size)

    def write(self, chunk: Chunk) -> int:
        rest = memoryview(chunk)
        with self._lock:
            if not self._is_at_end:
                self._stream.seek(self.size)
            self._is_at_end = False
            while rest:  # A stream with no buffer may take only a part.
                rest = rest[self._stream.write(rest) :]
            self.size += len(chunk)
            self._is_at_end = True
        return len(chunk)

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        self._stream.flush()

    def _leave_page_cache(self, at_least: int) -> None:
        """Gigabytes would fill the page cache, and new pages take far longer than the writing."""
        if sys.platform == "linux" and self.size - self._uncached >= at_least:
            os.posix_fadvise(self._stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._uncached = self.size

    def members(self) -> Iterator[Member]:
        """Up to the directory, or to the first that is not all there."""
        at = 0
        while at + _HEADER.size <= self.size:
            head = self._read(at, _HEADER.size + 64).ljust(_HEADER.size)
            mark, method, crc, stored, size, name, extra = _HEADER.unpack_from(head)
            start = at + _HEADER.size + name + extra
            if mark != b"PK\x03\x04" or start + stored > self.size:
                return
            text = head[_HEADER.size :][:name].decode("latin-1")
            yield Member(text, at, start, start + stored, method, crc, size)
            at = start + stored

    def directory(self) -> list[str] | None:
        """The names of the members, if the archive is finished."""
        with self._lock:
            self._is_at_end = False
            try:
                with zipfile.ZipFile(self._stream) as finished:
                    return finished.namelist()
            except refusals.DAMAGE:
                return None

    def read(self, member: Member) -> bytes:
        with refusals.reading(self.name):
            content = self._read(member.start, member.stop - member.start)
            if member.method == zipfile.ZIP_DEFLATED:
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.size + 1)
            if (len(content), self._crc([content])) != (member.size, member.crc):
                raise ValueError(f"{member.name} has changed since it was written")
            return content

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._is_at_end = False
            self._stream.seek(start)
            return self._stream.read(size)


class Pieces:
    """Consecutive members, as one source of bytes."""

    def __init__(self, archive: Archive, members: Sequence[Member]) -> None:
        self.archive, self._members = archive, members
        self.size = sum(member.size for member in members)
        is_even = all(member.size == PIECE_BYTES for member in members[:-1])
        if not is_even or any(m.size > min(PIECE_BYTES, m.stop - m.start) for m in members):
            raise ValueError("the tensors are not in stored pieces of one size")

    def read(self, start: int, stop: int) -> Chunk:
        numbers = range(start // PIECE_BYTES, -(-stop // PIECE_BYTES))
        parts = [
            self._piece(at)[max(0, start - at * PIECE_BYTES) : stop - at * PIECE_BYTES]
            for at in numbers
        ]
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def _piece(self, number: int) -> memoryview:
        member = self._members[number]
        key = self.archive.serial_number, member
        return memoryview(RECENTLY_READ.get(key, lambda: (self.archive.read(member), member.size)))


def in_pieces(chunks: Sequence[Chunk]) -> Iterator[list[Chunk]]:
    piece: list[Chunk] = []
    room = PIECE_BYTES
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            piece.append(rest[:room])
            rest, room = rest[room:], room - len(piece[-1])
            if not room:
                yield piece
                piece, room = [], PIECE_BYTES
    if piece:
        yield piece


def _info(member: Member) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(member.name)  # Undated, so that the same trace gives the same bytes.
    info.external_attr = 0o644 << 16
    info.header_offset, info.compress_type, info.CRC = member.header, member.method, member.crc
    info.compress_size, info.file_size = member.stop - member.start, member.size
    return info
