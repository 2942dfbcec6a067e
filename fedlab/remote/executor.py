"""The executor whose values live in a worker."""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import grpc

from fedlab.executors import base
from fedlab.executors.base import Executor, HeldValue
from fedlab.frontend import conversion
from fedlab.language import structure
from fedlab.language.errors import ClientError, RetryableError
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.types import Type
from fedlab.proto import computation_pb2
from fedlab.proto import executor_pb2 as pb
from fedlab.remote.stubs import RemoteExecutorStub
from fedlab.tracing import scopes, transcript
from fedlab.tracing.looking import Look, Parts
from fedlab.tracing.recorder import now
from fedlab.tracing.sites import current_site
from fedlab.wire import captures, reports
from fedlab.wire.values import decode_value, encode_value


class RemoteValue(HeldValue):
    """A reference to a value in the worker, which frees the value some time after this is gone."""

    def __init__(self, reference: pb.ValueRef, type_spec: Type, executor: RemoteExecutor) -> None:
        # A copy: a part of a message keeps the whole response alive.
        super().__init__(pb.ValueRef(id=reference.id), type_spec)
        self._executor = executor
        self._dropped = executor._dropped

    async def compute(self) -> Any:
        request = pb.ComputeRequest(value_ref=self.internal_representation)
        response = await self._executor._request(self._executor._stub.compute, request)
        return decode_value(response.value)[0]

    async def _peek(self, look: Look) -> list[Any]:
        request = pb.ComputeRequest(value_ref=self.internal_representation)
        request.look.CopyFrom(pb.Look(room=max(0, look.room), wanted=look.wanted))
        request.look.worker = self._executor._stub.name
        with scopes.entered(scopes.Scope(None)):  # It is no part of the work that is traced.
            response = await self._executor._request(self._executor._stub.compute, request)
        series = captures.read_series(response.captured, self.type_signature)
        return [Parts([(one.count, one)]) if not one.shared else one for one in series]

    def __del__(self) -> None:
        self._dropped.append(self.internal_representation)


class RemoteExecutor(Executor):
    """Forwards each operation to a worker. Call `set_cardinalities` before the first.

    Requests wait on the threads of `thread_pool_executor`, or on those of the running loop.
    The worker is told of dropped values `dispose_batch_size` at a time.
    """

    def __init__(
        self,
        stub: RemoteExecutorStub,
        thread_pool_executor: concurrent.futures.Executor | None = None,
        dispose_batch_size: int = 20,
    ) -> None:
        self._stub = stub
        self._pool = thread_pool_executor
        self._dispose_batch_size = dispose_batch_size
        self._dropped: collections.deque[pb.ValueRef] = collections.deque()
        self._remote_id: pb.ExecutorId | None = None
        self._num_clients: int | None = None

    def describe(self) -> str:
        return f"to {self._stub.name}"

    @property
    def num_clients(self) -> int | None:
        return self._num_clients

    def set_cardinalities(self, cardinalities: Mapping[Placement, int]) -> None:
        """Has the worker make an executor for this many clients, in place of any earlier one."""
        self.close()
        request = pb.GetExecutorRequest()
        for placement, count in cardinalities.items():
            place = computation_pb2.Placement(uri=placement.uri)
            request.cardinalities.add(placement=place, cardinality=count)
        with self._losses_retryable():
            self._remote_id = self._stub.get_executor(request).executor
        self._num_clients = cardinalities.get(CLIENTS)

    def close(self) -> None:
        remote_id, self._remote_id = self._remote_id, None
        self._dropped = collections.deque()
        if remote_id is not None:
            with contextlib.suppress(grpc.RpcError):  # A worker that is gone holds nothing.
                self._stub.dispose_executor(pb.DisposeExecutorRequest(executor=remote_id))

    async def create_value(self, value: Any, type_spec: Any = None) -> RemoteValue:
        value, type_spec = base.typed(value, type_spec)
        encoded = encode_value(conversion.convert(value, type_spec), type_spec)
        request = pb.CreateValueRequest(value=encoded)
        return await self._create(self._stub.create_value, request, type_spec)

    async def create_call(self, fn: Any, arg: Any = None) -> RemoteValue:
        argument = None if arg is None else self._reference(arg)
        request = pb.CreateCallRequest(function_ref=self._reference(fn), argument_ref=argument)
        return await self._create(self._stub.create_call, request, base.result_type(fn, arg))

    async def create_struct(self, elements: Any) -> RemoteValue:
        struct, struct_type = base.own_elements(elements, RemoteValue)
        request = pb.CreateStructRequest()
        for name, element in structure.to_elements(struct):
            request.element.add(name=name, value_ref=self._reference(element))
        return await self._create(self._stub.create_struct, request, struct_type)

    async def create_selection(self, source: Any, index: int) -> RemoteValue:
        position, element_type = base.selected(base.own(source, RemoteValue, self), index)
        request = pb.CreateSelectionRequest(source_ref=self._reference(source), index=position)
        return await self._create(self._stub.create_selection, request, element_type)

    def _reference(self, value: Any) -> pb.ValueRef:
        return base.own(value, RemoteValue, self).internal_representation

    async def _create(self, send: Callable[[Any], Any], request: Any, result: Type) -> RemoteValue:
        return RemoteValue((await self._request(send, request, result)).value_ref, result, self)

    async def _request(
        self, send: Callable[[Any], Any], request: Any, result: Type | None = None
    ) -> Any:
        if self._remote_id is None:
            raise RuntimeError("This RemoteExecutor is not open: call set_cardinalities first.")
        recorder, cause, *_ = scopes.current()
        site = current_site()
        request.executor.CopyFrom(self._remote_id)
        request.caller.CopyFrom(pb.Caller(record=bool(recorder), first_client=site.holds.start))
        response, interval = await asyncio.get_running_loop().run_in_executor(
            self._pool, contextvars.copy_context().run, self._exchange, send, request
        )
        if recorder and cause:
            executors, events = reports.read_records(response.report)
            recorder.adopt(
                executors, events, cause=cause, site=site, process=self._stub.name, during=interval
            )
            received = response.ByteSize() - response.report.ByteSize()
            recorder.count_bytes(cause, request.ByteSize(), received)
        if response.report.printed and (heard := transcript.current.get()):
            heard.add(reports.read_printed(response.report))
        if response.report.HasField("failure"):
            error = reports.read_failure(response.report.failure, site.label, self._stub.name)
            if isinstance(error, ClientError) and result is not None and response.value_ref.id:
                error._partial = RemoteValue(response.value_ref, result, self)
            raise error
        return response

    def _exchange(
        self, send: Callable[[Any], Any], request: Any
    ) -> tuple[Any, tuple[float, float]]:
        with self._losses_retryable():
            if len(self._dropped) >= self._dispose_batch_size:
                dropped = list(_drain(self._dropped))
                self._stub.dispose(pb.DisposeRequest(value_ref=dropped, executor=request.executor))
            sent = now()
            return send(request), (sent, now())

    @contextlib.contextmanager
    def _losses_retryable(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            status = error.code() if hasattr(error, "code") else None  # The base class has none.
            if status == grpc.StatusCode.UNAVAILABLE:
                raise RetryableError(f"The connection to {self._stub.name} was lost.") from None
            if status == grpc.StatusCode.FAILED_PRECONDITION:
                raise RetryableError(f"The values on {self._stub.name} were lost.") from None
            raise


def _drain(queue: collections.deque[pb.ValueRef]) -> Iterator[pb.ValueRef]:
    with contextlib.suppress(IndexError):  # Other threads take from it too.
        while True:
            yield queue.popleft()
