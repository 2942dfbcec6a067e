"""One executor in a worker, from its driver's side: how requests get there, and what it holds."""

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import grpc

from fedlab.language.errors import RetryableError
from fedlab.language.placements import Placement
from fedlab.proto import computation_pb2
from fedlab.proto import executor_pb2 as pb
from fedlab.remote import statuses
from fedlab.remote.background import in_background
from fedlab.remote.clocks import ClockOffset
from fedlab.remote.connection import Reply
from fedlab.remote.stubs import RemoteExecutorStub
from fedlab.tracing.recorder import now
from fedlab.wire.blocks import Block
from fedlab.wire.limits import Limit

_IDLE_SECONDS = 60.0
_CLOSE_SECONDS = 0.5
_STUB_METHODS = {
    "CreateValue": "create_value",
    "CreateCall": "create_call",
    "CreateStruct": "create_struct",
    "CreateSelection": "create_selection",
    "Compute": "compute",
}
_value_ids = itertools.count(1)


class Link:
    """It uses the stub's `connection` if it may, and else the stub's methods, on a pool."""

    def __init__(
        self,
        stub: RemoteExecutorStub,
        cardinalities: Mapping[Placement, int],
        pool: concurrent.futures.Executor | None,
        dispose_batch_size: int,
    ) -> None:
        request = pb.GetExecutorRequest()
        for placement, count in cardinalities.items():
            place = computation_pb2.Placement(uri=placement.uri)
            request.cardinalities.add(placement=place, cardinality=count)
        with statuses.explained(stub.name):
            self.id = stub.get_executor(request).executor
        self.name, self.cardinalities = stub.name, dict(cardinalities)
        self.connection = stub._direct()
        self.clock = self.connection.clock if self.connection else ClockOffset()
        own_limit = Limit(stub.max_value_bytes, f"the stub for {stub.name}")
        self.limit = self.connection.limit if self.connection else own_limit
        self._stub, self._pool, self._batch_size = stub, pool, dispose_batch_size
        self._live: set[int] = set()
        self._dropped: collections.deque[pb.ValueRef] = collections.deque()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._last_used = time.time()  # This clock goes on while the machine sleeps.
        self._in_flight: set[int] = set()
        self._is_closed = False

    @property
    def is_stale(self) -> bool:
        """Whether the worker may have freed the executor, with nothing in it that is missed."""
        if self._live or self._in_flight:
            return False
        if self.connection:
            return not self.connection.is_open
        return time.time() - self._last_used > _IDLE_SECONDS

    def new_value_id(self) -> str | None:
        """None if it is for the worker to pick."""
        return f"d{next(_value_ids)}" if self.connection else None

    def send(self, method: str, request: Any, blocks: Sequence[Block] = ()) -> Any:
        """The future of its `Reply`."""
        request.executor.CopyFrom(self.id)
        if self.connection:
            return self.connection.request(method, request, blocks)
        self._loop, self._last_used = asyncio.get_running_loop(), time.time()
        run = contextvars.copy_context().run
        return self._loop.run_in_executor(self._pool, run, self._exchange, method, request)

    def hold(self, holder: object) -> None:
        self._live.add(id(holder))

    def drop(self, holder: object, reference: pb.ValueRef) -> None:
        """The last value to go takes its batch along, however small. A `__del__` calls this."""
        self._dropped.append(reference)
        self._live.discard(id(holder))
        if self._is_closed or (self._live and len(self._dropped) < self._batch_size):
            return
        if self.connection:
            self.connection.tell("Dispose", self._take_dropped())
        elif self._loop and not self._live:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(self._dispose_on_pool)

    def close(self) -> None:
        """Does not wait for a worker that is slow to answer."""
        self._is_closed = True
        request = pb.DisposeExecutorRequest(executor=self.id)
        if self.connection:
            self.connection.tell("DisposeExecutor", request)
            return
        with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
            closing = in_background(_unless_gone, self._stub.dispose_executor, request)
            concurrent.futures.wait([closing], _CLOSE_SECONDS)

    def _exchange(self, method: str, request: Any) -> Reply:
        self._in_flight.add(id(request))
        try:
            if len(self._dropped) >= self._batch_size:
                self._stub.dispose(self._take_dropped())
            sent = now()
            return Reply(getattr(self._stub, _STUB_METHODS[method])(request), (), sent, now())
        finally:
            self._last_used = time.time()
            self._in_flight.discard(id(request))

    def _dispose_on_pool(self) -> None:
        if self._loop and self._dropped and not self._live and not self._is_closed:
            with contextlib.suppress(RuntimeError):  # The pool has been shut down.
                dispose, request = self._stub.dispose, self._take_dropped()
                self._loop.run_in_executor(self._pool, _unless_gone, dispose, request)

    def _take_dropped(self) -> pb.DisposeRequest:
        request = pb.DisposeRequest(executor=self.id)
        with contextlib.suppress(IndexError):  # Other threads take from it too.
            while True:
                request.value_ref.append(self._dropped.popleft())
        return request


def _unless_gone(send: Any, request: Any) -> None:
    """A worker that is gone holds nothing. A closed channel raises the `ValueError`."""
    with contextlib.suppress(grpc.RpcError, RetryableError, ValueError):
        send(request)
