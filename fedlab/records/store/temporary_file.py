"""A temporary file of a trace, which writes large blocks in the background.

It has no name, so no other user can open it, and it goes when the process does, however that ends.
It is closed as soon as no record refers to it.
"""

import collections
import concurrent.futures
import itertools
import os
import sys
import tempfile
import zipfile
from collections.abc import Sequence

from fedlab.records.captured.arrays import Block, Chunk
from fedlab.records.tracefile import archive
from fedlab.records.tracefile.archive import PIECE_BYTES, Archive, Member, Pieces

_MOST_CHUNKS = 2**31 // PIECE_BYTES - 1  # In one call of the system. macOS refuses 2 GiB.


class TemporaryFile(Archive):
    def __init__(self) -> None:
        stream = tempfile.TemporaryFile(buffering=0, prefix="fedlab-")  # noqa: SIM115
        super().__init__(stream, "A temporary file of the trace")
        self._unwritten: dict[Member, list[Chunk]] = {}

    def _crc(self, chunks: Sequence[Chunk]) -> int:
        """Nobody else can change the file."""
        return 0

    def begin_block(
        self, block: Block, thread: concurrent.futures.Executor
    ) -> concurrent.futures.Future[None] | None:
        """As `add_block`. Until its bytes are written, and if that fails, they stay in memory."""
        start = self.size
        if sys.platform == "linux":  # A full disk shows now, and writing is faster.
            os.posix_fallocate(self._stream.fileno(), start, block.size)
        pieces = {}
        for at, piece in zip(itertools.count(start, PIECE_BYTES), archive.in_pieces(block.chunks)):
            size = sum(map(len, piece))
            pieces[Member("", at, at, at + size, zipfile.ZIP_STORED, 0, size)] = piece
        with self._lock:
            self.size, self._is_at_end = start + block.size, False
        self._unwritten.update(pieces)
        block.written, block.chunks = Pieces(self, list(pieces)), []

        def write() -> None:
            self._write_at(start, [chunk for piece in pieces.values() for chunk in piece])
            for member in pieces:
                del self._unwritten[member]
            self._leave_page_cache(PIECE_BYTES)

        try:
            return thread.submit(write)
        except RuntimeError:  # Once the main thread ends, pools refuse work.
            write()
            return None

    def read(self, member: Member) -> bytes:
        chunks = self._unwritten.get(member)
        return super().read(member) if chunks is None else b"".join(chunks)

    def _write_at(self, at: int, chunks: Sequence[Chunk]) -> None:
        """In as few calls as possible, since after each this thread must wait for the GIL."""
        left = collections.deque(memoryview(chunk) for chunk in chunks if chunk)
        while left:
            if sys.platform == "win32":
                with self._lock:
                    self._is_at_end = False
                    self._stream.seek(at)
                    done = self._stream.write(left[0])
            else:
                some = list(itertools.islice(left, _MOST_CHUNKS))
                done = os.pwritev(self._stream.fileno(), some, at)
            at += done
            while left and done >= len(left[0]):
                done -= len(left.popleft())
            if done:
                left[0] = left[0][done:]
