"""Requests and replies of any size as a stream of small frames."""

import dataclasses
import queue
from collections.abc import Iterator, Sequence

from fedlab.graphs.data import buffers
from fedlab.proto.executor_pb2 import Envelope, Frame
from fedlab.wire.blocks import Block
from fedlab.wire.limits import Limit

CHUNK_BYTES = 2**20  # A frame holds less than twice this, and gRPC by default takes 4 MiB.

_ENVELOPE_BYTES = 64


@dataclasses.dataclass(slots=True)
class Parcel:
    """An `Envelope` with all its contents."""

    number: int
    method: str = ""
    body: Block = b""
    blocks: Sequence[Block] = ()
    code: int = 0
    details: str = ""
    is_abandoned: bool = False
    """Setting it spares the chunks that have not left yet."""

    @property
    def is_large(self) -> bool:
        return bool(self.blocks) or len(self.body) > CHUNK_BYTES


class Outbox:
    """Parcels on their way out, in order. `put` is safe anywhere, even in a `__del__`."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Parcel | None] = queue.SimpleQueue()
        self._is_closed = False
        self.heartbeat: float | None = None
        """After so many seconds with nothing to send, it sends an empty frame."""

    def put(self, parcel: Parcel) -> None:
        if not self._is_closed:
            self._queue.put(parcel)

    def wake(self) -> None:
        """Sends a frame now, if only an empty one."""
        self._queue.put(None)

    def close(self) -> None:
        self._is_closed = True
        self.wake()

    def frames(self) -> Iterator[Frame]:
        while not self._is_closed:
            yield from self._next_frames()

    def _next_frames(self) -> Iterator[Frame]:
        """All that is waiting shares a frame, since gRPC's cost is mostly for each message."""
        frame, size = Frame(), 0
        try:
            parcel = self._queue.get(timeout=self.heartbeat)
            while parcel is not None:
                envelope = frame.envelope.add(
                    number=parcel.number,
                    method=parcel.method,
                    code=parcel.code,
                    details=parcel.details,
                )
                if parcel.is_large:
                    envelope.size.extend(map(len, (parcel.body, *parcel.blocks)))
                    yield frame
                    yield from _chunks(parcel)
                    return
                envelope.body = bytes(parcel.body)
                size += _ENVELOPE_BYTES + len(parcel.body) + len(parcel.details)
                parcel = self._queue.get_nowait() if size < CHUNK_BYTES else None
        except queue.Empty:
            pass
        if not self._is_closed:
            yield frame


def _chunks(parcel: Parcel) -> Iterator[Frame]:
    for part in (parcel.body, *parcel.blocks):
        for start in range(0, len(part), CHUNK_BYTES):
            if parcel.is_abandoned:
                yield Frame(abandoned=True)
                return
            yield Frame(chunk=bytes(part[start : start + CHUNK_BYTES]))


class Assembler:
    """Turns frames back into parcels. It raises a `ValueError` for any that are out of order."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._parcel: Parcel | None = None
        self._unfilled: list[memoryview] = []  # The next is last.

    def take(self, frame: Frame) -> list[Parcel]:
        """The parcels that this frame completes."""
        complete = []
        if frame.abandoned:
            self._parcel, self._unfilled = None, []
        if chunk := frame.chunk:
            self._fill(chunk)
        for envelope in frame.envelope:
            if self._parcel:
                raise ValueError("A new message began before the previous one was complete.")
            parcel = Parcel(
                envelope.number, envelope.method, envelope.body, (), envelope.code, envelope.details
            )
            if envelope.size:
                self._expect(parcel, envelope)
            else:
                complete.append(parcel)
        if self._parcel and not self._unfilled:
            complete.append(self._parcel)
            self._parcel = None
        return complete

    def _expect(self, parcel: Parcel, envelope: Envelope) -> None:
        if min(envelope.size) < 0:
            raise ValueError(f"A block's size must be at least 0, got {min(envelope.size)}.")
        self._limit.check_message(sum(envelope.size))
        parts = [buffers.allocate(size) for size in envelope.size]
        parcel.body, parcel.blocks = parts[0], parts[1:]
        self._parcel, self._unfilled = parcel, [part for part in reversed(parts) if len(part)]

    def _fill(self, chunk: bytes) -> None:
        if not self._unfilled or len(chunk) > len(self._unfilled[-1]):
            raise ValueError(f"A chunk of {len(chunk):,} bytes does not fit in its block.")
        part = self._unfilled.pop()
        part[: len(chunk)] = chunk
        if len(chunk) < len(part):
            self._unfilled.append(part[len(chunk) :])
