"""A driver's end of the stream that it keeps open to a worker."""

import concurrent.futures
import contextlib
import contextvars
import dataclasses
import functools
import itertools
import secrets
import threading
from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from fedlab.language.errors import WorkerError
from fedlab.proto import executor_pb2 as pb
from fedlab.remote import statuses
from fedlab.remote.clocks import ClockOffset
from fedlab.remote.heartbeat import Heartbeat
from fedlab.remote.statuses import Status, StatusError
from fedlab.remote.value_cache import CacheIndex
from fedlab.tracing.recorder import now
from fedlab.wire.blocks import Block
from fedlab.wire.frames import Assembler, Outbox, Parcel
from fedlab.wire.limits import Limit

REQUEST_HEADER = "fedlab-request"
Headers = tuple[tuple[str, str], ...]

_HEARTBEATS_IN_A_LEASE = 8
_STATUSES = {status.value[0]: status for status in Status}


@dataclasses.dataclass(frozen=True, slots=True)
class Reply:
    response: Any
    blocks: Sequence[Block]
    sent: float
    received: float


@dataclasses.dataclass(slots=True)
class _Pending:
    """Callbacks find it by its number: a cycle through it would keep large values alive."""

    future: concurrent.futures.Future[Reply]
    parcel: Parcel
    sent: float
    call: Any = None
    """Its unary call, if it did not go on the stream."""


class Connection:
    """The worker holds this driver's executors and values for as long as it is open.

    If it `is_streaming`, requests go on it, in order, except for `GetExecutor`, which may block. If
    not, each is a unary call, and only what is too large for one goes on the stream.
    """

    def __init__(
        self,
        service: Any,
        headers: Headers,
        name: str,
        heartbeat: Heartbeat,
        limit: Limit,
        is_streaming: bool,
    ) -> None:
        self.is_streaming = is_streaming
        self.limit = limit
        """This driver's or the worker's, whichever is less."""
        self.clock = ClockOffset()
        self.cache_index = CacheIndex(0, self._forget)
        self._service, self._headers = service, headers
        self._name, self._heartbeat = name, heartbeat
        self._id = secrets.token_hex(16)
        self._numbers = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._ended: tuple[type[Exception], tuple[Any, ...]] | None = None
        self._outbox = Outbox()
        # gRPC's threads copy the context that starts them, which would keep this call's trace.
        blank = contextvars.Context()
        self._stream = blank.run(service.Exchange, self._outbox.frames(), metadata=headers)
        self._reader = threading.Thread(
            target=self._read, args=(Assembler(limit),), name=f"fedlab-from-{name}", daemon=True
        )
        self._reader.start()

    @property
    def is_open(self) -> bool:
        return self._ended is None

    def hello(self) -> concurrent.futures.Future[Reply]:
        """The first request, whose reply is for `accept`."""
        hello = pb.HelloRequest(driver=self._id, max_value_bytes=self.limit.most)
        return self.request("Hello", hello, on_stream=True)

    def accept(self, reply: Reply) -> None:
        terms = reply.response
        if 0 < terms.max_value_bytes < self.limit.most:
            self.limit = Limit(terms.max_value_bytes, self._name)
        self.cache_index = CacheIndex(terms.max_kept_bytes, self._forget)
        self.clock.update(reply.sent, terms.now, terms.now, reply.received)
        if 0 < terms.lease_seconds < threading.TIMEOUT_MAX:
            self._outbox.heartbeat = terms.lease_seconds / _HEARTBEATS_IN_A_LEASE
            self._outbox.wake()

    def request(
        self, method: str, request: Any, blocks: Sequence[Block] = (), on_stream: bool = False
    ) -> concurrent.futures.Future[Reply]:
        """Cancelling the future stops the work in the worker."""
        number = next(self._numbers)
        parcel = Parcel(number, method, request.SerializeToString(), blocks)
        self.limit.check_message(len(parcel.body) + sum(map(len, blocks)))
        future: concurrent.futures.Future[Reply] = concurrent.futures.Future()
        self._pending[number] = pending = _Pending(future, parcel, now())
        self._heartbeat.add((self._id, number), self._give_up)
        future.add_done_callback(functools.partial(self._done, number))
        if not self.is_open:
            self._fail_all()
        elif on_stream or parcel.is_large or (self.is_streaming and method != "GetExecutor"):
            self._outbox.put(parcel)
        else:
            headers = (*self._headers, (REQUEST_HEADER, f"{self._id}/{number}"))
            try:
                pending.call = getattr(self._service, method).future(request, metadata=headers)
            except BaseException:
                future.cancel()
                raise
            pending.call.add_done_callback(functools.partial(self._unary_done, number))
        return future

    def tell(self, method: str, request: Any) -> None:
        """Sends a request that gets no reply. It takes no lock, so a `__del__` may call it."""
        self._outbox.put(Parcel(0, method, request.SerializeToString()))

    def close(self) -> None:
        self._end(statuses.LostError, f"The connection to {self._name} was closed.")
        if self._reader is not threading.current_thread():
            self._reader.join(1.0)

    def _forget(self, numbers: list[int]) -> None:
        self.tell("Forget", pb.ForgetRequest(kept=numbers))

    def _give_up(self) -> None:
        self._end(statuses.LostError, str(self._heartbeat.frozen_error()))

    def _end(self, kind: type[Exception], *arguments: Any) -> None:
        """Each request gets an error of its own, since raising one ties it to a stack."""
        self._ended = self._ended or (kind, arguments)
        self._outbox.close()
        self._stream.cancel()
        self._fail_all()

    def _fail_all(self) -> None:
        assert self._ended
        kind, arguments = self._ended
        for number in list(self._pending):
            self._fail(number, kind(*arguments))

    def _fail(self, number: int, error: BaseException) -> None:
        if pending := self._pending.get(number):
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                pending.future.set_exception(error)

    def _answer(self, number: int, response: Any, blocks: Sequence[Block]) -> None:
        if pending := self._pending.get(number):
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                pending.future.set_result(Reply(response, blocks, pending.sent, now()))

    def _done(self, number: int, future: concurrent.futures.Future[Reply]) -> None:
        pending = self._pending.pop(number)
        self._heartbeat.remove((self._id, number))
        pending.parcel.is_abandoned = True
        if future.cancelled():
            self._outbox.put(Parcel(number, "Cancel"))
        if pending.call and (future.cancelled() or not self.is_open):
            pending.call.cancel()

    def _unary_done(self, number: int, call: Any) -> None:
        if call.cancelled():
            return
        error = call.exception()
        if error and statuses.is_loss(error) and statuses.code_of(error) != Status.UNAVAILABLE:
            error = statuses.lost_connection(self._name)
        if error:
            self._fail(number, error)
            return
        self._heartbeat.heard()
        response = call.result()
        if not (hasattr(response, "report") and response.report.is_on_exchange):
            self._answer(number, response, ())

    def _read(self, assembler: Assembler) -> None:
        try:
            for frame in self._stream:
                self._heartbeat.heard()
                self._deliver(assembler.take(frame))
        except grpc.RpcError as error:
            code, details = statuses.code_of(error), statuses.details_of(error)
            if code == Status.ABORTED:
                self._end(statuses.LostError, f"{self._name} freed this driver's values: {details}")
            elif not statuses.is_loss(error) and code != Status.INTERNAL:  # A reset, or garbage.
                self._end(StatusError, code, details)
        except (ValueError, DecodeError, MemoryError) as error:
            self._end(WorkerError, f"{self._name} sent a reply that cannot be read: {error}")
        finally:
            self._end(statuses.LostError, str(statuses.lost_connection(self._name)))

    def _deliver(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            pending = self._pending.get(parcel.number)
            if parcel.code:
                code = _STATUSES.get(parcel.code, Status.UNKNOWN)
                self._fail(parcel.number, StatusError(code, parcel.details))
            elif pending:
                response = getattr(pb, f"{pending.parcel.method}Response").FromString(parcel.body)
                self._answer(parcel.number, response, parcel.blocks)
