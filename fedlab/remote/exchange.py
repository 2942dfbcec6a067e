"""A worker's end of the stream that a driver keeps open."""

import concurrent.futures
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from fedlab.proto import executor_pb2 as pb
from fedlab.remote import sessions, statuses, value_cache
from fedlab.remote.operations import OPERANDS, Answer
from fedlab.remote.sessions import Driver, Sessions
from fedlab.remote.statuses import Status, StatusError
from fedlab.tracing.recorder import now
from fedlab.wire.frames import Assembler, Outbox, Parcel
from fedlab.wire.limits import Limit

INTERRUPTED = Status.UNAVAILABLE, "The request was interrupted."


class Exchange:
    """Reads requests in order on a thread of its own, and answers each when it is done.

    `immediate` has the methods that are answered at once, and `start` begins any other.
    """

    def __init__(
        self,
        held: Sessions,
        limit: Limit,
        immediate: Mapping[str, Callable[[Any], Any]],
        start: Callable[[str, Any, Any], concurrent.futures.Future[Answer]],
    ) -> None:
        self._sessions, self._limit, self._immediate, self._start = held, limit, immediate, start
        self._outbox = Outbox()
        self._driver: Driver | None = None
        self._refusal: StatusError | None = None

    def serve(
        self, frames: Iterator[pb.Frame], context: grpc.ServicerContext
    ) -> Iterator[pb.Frame]:
        reader = threading.Thread(
            target=self._read, args=(frames,), name="fedlab-driver", daemon=True
        )
        reader.start()
        yield from self._outbox.frames()
        if self._refusal:
            context.abort(self._refusal.code(), self._refusal.details())

    def _hang_up(self, refusal: StatusError) -> None:
        self._refusal = self._refusal or refusal
        self._outbox.close()

    def _read(self, frames: Iterator[pb.Frame]) -> None:
        assembler = Assembler(self._limit)
        try:
            for frame in frames:
                if self._driver:
                    self._driver.silence = 0.0
                self._take(assembler.take(frame))
        except grpc.RpcError:  # The driver has gone.
            pass
        except Exception as error:
            self._hang_up(statuses.refusal_for(error))
        finally:
            self._outbox.close()
            driver, self._driver = self._driver, None
            if driver:
                self._sessions.detach(driver)

    def _take(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            if (parcel.method == "Hello") != (self._driver is None):
                raise ValueError("A stream must begin with a Hello request, and have only one.")
            try:
                response = self._dispatch(parcel)
            except StatusError as refusal:
                _refuse(self._outbox, parcel.number, refusal)
            else:
                if response is not None and parcel.number:
                    self._outbox.put(Parcel(parcel.number, body=response.SerializeToString()))

    def _dispatch(self, parcel: Parcel) -> Any:
        """The response, if it is there at once."""
        method, driver = parcel.method, self._driver
        if driver is None:
            return self._hello(_request_in(parcel))
        if method in self._immediate:
            return self._immediate[method](_request_in(parcel))
        if method in OPERANDS:
            future = self._start(method, _request_in(parcel), parcel.blocks)
            driver.running[parcel.number] = future.cancel
            future.add_done_callback(functools.partial(_reply, driver, parcel.number))
        elif method == "Cancel":
            driver.running.get(parcel.number, lambda: None)()
        elif method == "Forget":
            driver.cache.forget(_request_in(parcel).kept)
        else:
            raise StatusError(Status.UNIMPLEMENTED, f"{method!r} cannot be sent on a stream.")
        return None

    def _hello(self, hello: pb.HelloRequest) -> pb.HelloResponse:
        limit = self._limit
        if 0 < hello.max_value_bytes < limit.most:
            limit = Limit(hello.max_value_bytes, "the driver's stub")
        driver = Driver(hello.driver, limit, self._outbox, self._hang_up)
        self._sessions.attach(driver)
        self._driver = driver
        return pb.HelloResponse(
            max_value_bytes=self._limit.most,
            max_kept_bytes=value_cache.MAX_CACHE_BYTES,
            lease_seconds=sessions.LEASE_SECONDS,
            now=now(),
        )


def _request_in(parcel: Parcel) -> Any:
    try:
        return getattr(pb, f"{parcel.method}Request").FromString(parcel.body)
    except DecodeError:
        message = f"The message is not a valid {parcel.method}Request."
        raise StatusError(Status.INVALID_ARGUMENT, message) from None


def outcome(future: concurrent.futures.Future[Answer]) -> Answer | StatusError:
    """Waits for an operation."""
    try:
        error = future.exception()
    except concurrent.futures.CancelledError:
        return StatusError(*INTERRUPTED)
    if error is None:
        return future.result()
    return error if isinstance(error, StatusError) else statuses.refusal_for(error)


def _reply(driver: Driver, number: int, future: concurrent.futures.Future[Answer]) -> None:
    driver.running.pop(number, None)
    answer = outcome(future)
    if isinstance(answer, StatusError):
        _refuse(driver.outbox, number, answer)
    elif number:
        try:
            driver.outbox.put(Parcel(number, "", answer[0].SerializeToString(), answer[1]))
        except Exception as error:  # Such as a message past protobuf's limit.
            _refuse(driver.outbox, number, statuses.refusal_for(error))


def _refuse(outbox: Outbox, number: int, refusal: StatusError) -> None:
    if number:
        outbox.put(Parcel(number, code=refusal.code().value[0], details=refusal.details()))
