"""The executor whose values live in a worker."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fedlab.graphs.data import conversion
from fedlab.kernel import base, call_state, partial_results
from fedlab.kernel.base import Elements, Executor, ExecutorValue, HeldValue
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ClientError, WorkerError
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.types import FederatedType, StructType, Type, TypeSpec
from fedlab.proto import executor_pb2 as pb
from fedlab.remote.link import Link
from fedlab.remote.requests import Request
from fedlab.remote.sizes import check_size
from fedlab.remote.stubs import RemoteExecutorStub
from fedlab.remote.value_cache import CachingWriter
from fedlab.tracing import scopes, snapshot
from fedlab.tracing.snapshot import Parts, Quota
from fedlab.wire import captures, shuffles
from fedlab.wire.blocks import Block
from fedlab.wire.compact import CompactReader
from fedlab.wire.values import Writer


class RemoteValue(HeldValue):
    """A reference to a value in the worker, which frees the value soon after this is gone."""

    def __init__(
        self,
        reference: pb.ValueRef,
        type_spec: Type,
        executor: RemoteExecutor,
        _link: Link | None = None,
    ) -> None:
        # A copy: a part of a message keeps the whole response alive.
        super().__init__(pb.ValueRef(id=reference.id), type_spec)
        self._link = _link or executor._open_link()
        self._link.hold(self)

    async def compute(self) -> PythonValue:
        message = pb.ComputeRequest(value_ref=self.internal_representation)
        reply, error = await Request(self._link, "Compute", message).take_in_turn()
        if error:
            raise error
        try:
            return CompactReader(reply.blocks).read(reply.response.value)[0]
        except (TypeError, ValueError, LookupError) as fault:
            raise WorkerError(
                f"{self._link.name} sent a value that cannot be read: {fault}"
            ) from None

    def __del__(self) -> None:
        if link := vars(self).get("_link"):
            link.drop(self, self.internal_representation)


@snapshot.contents.register
async def _contents(value: RemoteValue, quota: Quota) -> list[Any]:
    asked = pb.SnapshotRequest(
        room=max(0, quota.room), wanted=quota.wanted, worker=value._link.name
    )
    message = pb.ComputeRequest(value_ref=value.internal_representation, snapshot=asked)
    with call_state.changed(scope=scopes.Scope(None)):  # It is no part of the work that is traced.
        reply, error = await Request(value._link, "Compute", message).take()
    if error:
        raise error
    series = captures.read_series(reply.response.captured, value.type_signature, reply.blocks)
    return [Parts([(one.count, one)]) if not one.shared else one for one in series]


class RemoteExecutor(Executor):
    """Forwards each operation to a worker. Call `set_cardinalities` before the first.

    Args:
        stub: The transport to the worker.
        thread_pool_executor: The threads on which a stub of your own blocks. By default, those of
            the running event loop.
        dispose_batch_size: How many dropped values the worker is told of at a time.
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
        self._link: Link | None = None
        self._num_clients: int | None = None
        self._renewing = threading.Lock()

    def describe(self) -> str:
        return f"to {self._stub.name}"

    @property
    def num_clients(self) -> int | None:
        return self._num_clients

    def set_cardinalities(self, cardinalities: Mapping[Placement, int]) -> None:
        """Has the worker make an executor for this many clients, in place of any earlier one."""
        self.close()
        self._link = Link(self._stub, cardinalities, self._pool, self._dispose_batch_size)
        self._num_clients = cardinalities.get(CLIENTS)

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> RemoteValue:
        value, type_spec = base.typed(value, type_spec)
        value = conversion.convert(value, type_spec)
        link, message = await self._fresh_link(), pb.CreateValueRequest()
        check_size(value, type_spec, link.limit)
        if link.connection is None:
            plain = Writer(shuffles.graph_for_worker, self._stub.takes_code)
            plain.write(value, type_spec, message.value)
            return await self._create(link, "CreateValue", message, type_spec)
        writer = CachingWriter(link.connection.cache_index, self._stub.takes_code)
        try:
            writer.write(value, type_spec, message.value)
        except BaseException:
            writer.release(False)
            raise
        blocks = writer.attachments.blocks
        # Blocks are views of the caller's arrays. And an error that is to be expected, from a data
        # backend or a count, belongs to this step.
        waits = bool(blocks) or writer.has_data_blocks or self._is_miscounted(value, type_spec)
        return await self._create(
            link, "CreateValue", message, type_spec, waits, blocks, writer.release
        )

    async def create_call(self, fn: ExecutorValue, arg: ExecutorValue | None = None) -> RemoteValue:
        argument = None if arg is None else self._reference(arg)
        message = pb.CreateCallRequest(function_ref=self._reference(fn), argument_ref=argument)
        result_type = base.result_type(fn, arg)
        return await self._create(self._open_link(), "CreateCall", message, result_type, waits=True)

    async def create_struct(self, elements: Elements) -> RemoteValue:
        struct, struct_type = base.own_elements(elements, RemoteValue)
        message = pb.CreateStructRequest()
        for name, element in structure.to_elements(struct):
            message.element.add(name=name, value_ref=self._reference(element))
        return await self._create(await self._fresh_link(), "CreateStruct", message, struct_type)

    async def create_selection(self, source: ExecutorValue, index: int) -> RemoteValue:
        position, element_type = base.selected(base.own(source, RemoteValue, self), index)
        message = pb.CreateSelectionRequest(source_ref=self._reference(source), index=position)
        return await self._create(self._open_link(), "CreateSelection", message, element_type)

    def _reference(self, value: Any) -> pb.ValueRef:
        return base.own(value, RemoteValue, self).internal_representation

    def _is_miscounted(self, value: Any, type_spec: Type) -> bool:
        if isinstance(type_spec, StructType) and isinstance(value, structure.Struct):
            return any(map(self._is_miscounted, value, type_spec))
        is_list = isinstance(type_spec, FederatedType) and isinstance(value, list)
        return is_list and len(value) != self._num_clients

    def _open_link(self) -> Link:
        if self._link is None:
            raise RuntimeError("This RemoteExecutor is not open: call set_cardinalities first.")
        return self._link

    async def _fresh_link(self) -> Link:
        """An executor that the worker freed while it was empty is replaced without a word."""
        if self._open_link().is_stale:
            run = contextvars.copy_context().run
            await asyncio.get_running_loop().run_in_executor(self._pool, run, self._renew)
        return self._open_link()

    def _renew(self) -> None:
        with self._renewing:
            old = self._link
            if old and old.is_stale:
                new = Link(self._stub, old.cardinalities, self._pool, self._dispose_batch_size)
                if self._link is old:  # It may have been closed meanwhile.
                    self._link, new = new, old
                new.close()

    async def _create(
        self,
        link: Link,
        method: str,
        message: Any,
        result_type: Type,
        waits: bool = False,
        blocks: Sequence[Block] = (),
        release: Callable[[bool], None] | None = None,
    ) -> RemoteValue:
        made = None
        if value_id := link.new_value_id():  # Made first, so that it is freed whatever happens.
            message.caller.value_id = value_id
            made = RemoteValue(pb.ValueRef(id=value_id), result_type, self, link)
        try:
            request = Request(link, method, message, blocks)
        except BaseException:
            if release:
                release(False)
            raise
        if release:
            request.reply.add_done_callback(functools.partial(_tell_outcome, release))
        if made and request.can_defer and not waits:
            request.defer()
            return made
        reply, error = await request.take_in_turn()
        if reply.response.value_ref.id and made is None:
            made = RemoteValue(reply.response.value_ref, result_type, self, link)
        if isinstance(error, ClientError) and reply.response.value_ref.id:
            partial_results.attach(error, made)
        if error:
            raise error
        return made or RemoteValue(reply.response.value_ref, result_type, self, link)


def _tell_outcome(release: Callable[[bool], None], reply: concurrent.futures.Future[Any]) -> None:
    is_answered = not reply.cancelled() and reply.exception() is None
    release(is_answered and not reply.result().response.report.HasField("failure"))
