"""Serves an executor factory over gRPC."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import os
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from fedlab.executors.base import Executor, ExecutorValue
from fedlab.executors.factory import ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.language.errors import ClientError, RetryableError
from fedlab.language.interrupts import Interrupt
from fedlab.language.structure import Struct
from fedlab.proto import executor_pb2 as pb
from fedlab.proto import executor_pb2_grpc
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.remote.stubs import DEFAULT_MAX_VALUE_BYTES
from fedlab.tracing import looking, scopes, transcript
from fedlab.tracing.looking import Look
from fedlab.tracing.recorder import Recorder, describe_error
from fedlab.tracing.sites import Site, working_at
from fedlab.wire import captures, reports
from fedlab.wire.types import deserialize_placement
from fedlab.wire.values import decode_value, encode_value

_Status = grpc.StatusCode
_Context = grpc.ServicerContext


@dataclasses.dataclass
class _Session:
    """What one `GetExecutor` gave a driver."""

    executor: Executor
    lease: contextlib.ExitStack
    values: dict[str, ExecutorValue] = dataclasses.field(default_factory=dict)

    def find(self, reference: pb.ValueRef, context: _Context) -> ExecutorValue:
        value = self.values.get(reference.id)
        if value is None:
            context.abort(_Status.NOT_FOUND, f"There is no value with the id {reference.id!r}.")
        return value


class ExecutorService(executor_pb2_grpc.ExecutorGroupServicer):
    """The `ExecutorGroup` protocol over the stacks of `factory`.

    It runs whatever graph it is sent, so whoever can reach it can act as its process can.
    """

    def __init__(
        self,
        factory: ExecutorFactory,
        *,
        share_values: bool = False,
        share_datasets: bool = True,
        max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
        log: RunLog | None = None,
    ) -> None:
        self._share_values, self._share_datasets = share_values, share_datasets
        self._log = log
        self._factory = factory
        self._sessions: dict[str, _Session] = {}
        self._value_ids = itertools.count(1)
        self._thread = LoopThread("fedlab-service")

    def add_to_server(self, server: grpc.Server) -> None:
        executor_pb2_grpc.add_ExecutorGroupServicer_to_server(self, server)
        handlers: dict[str, Any] = {
            method.name: grpc.unary_unary_rpc_method_handler(
                getattr(self, method.name),
                getattr(pb, method.input_type.name).FromString,
                getattr(pb, method.output_type.name).SerializeToString,
            )
            for method in pb.DESCRIPTOR.services_by_name["ExecutorGroup"].methods
        }
        alias = "tensorflow_federated.v0.ExecutorGroup"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(alias, handlers)])

    def Status(self, request: pb.StatusRequest, context: _Context) -> Any:
        held = [len(session.values) for session in list(self._sessions.values())]
        return pb.StatusResponse(live_values=sum(held), executors=len(held), pid=os.getpid())

    def close(self) -> None:
        """Frees all values, and ends its thread. The factory stays open."""
        self._thread.close()
        while self._sessions:
            self._sessions.popitem()[1].lease.close()

    def GetExecutor(self, request: pb.GetExecutorRequest, context: _Context) -> Any:
        lease = contextlib.ExitStack()
        try:
            cardinalities = {
                deserialize_placement(entry.placement): entry.cardinality
                for entry in request.cardinalities
            }
            executor = lease.enter_context(self._factory._lease(cardinalities))
        except Exception as error:
            context.abort(_status_of(error), describe_error(error))
        session_id = uuid.uuid4().hex  # Never one from before a restart.
        self._sessions[session_id] = _Session(executor, lease)
        return pb.GetExecutorResponse(executor=pb.ExecutorId(id=session_id))

    def CreateValue(self, request: pb.CreateValueRequest, context: _Context) -> Any:
        executor = self._session(request, context).executor
        return self._create(
            lambda: executor.create_value(*decode_value(request.value)),
            request,
            pb.CreateValueResponse(),
            context,
        )

    def CreateCall(self, request: pb.CreateCallRequest, context: _Context) -> Any:
        session = self._session(request, context)
        operands = [session.find(request.function_ref, context)]
        if request.argument_ref.id:
            operands.append(session.find(request.argument_ref, context))
        return self._create(
            lambda: session.executor.create_call(*operands),
            request,
            pb.CreateCallResponse(),
            context,
        )

    def CreateStruct(self, request: pb.CreateStructRequest, context: _Context) -> Any:
        session = self._session(request, context)
        elements = [(e.name or None, session.find(e.value_ref, context)) for e in request.element]
        return self._create(
            lambda: session.executor.create_struct(Struct(elements)),
            request,
            pb.CreateStructResponse(),
            context,
        )

    def CreateSelection(self, request: pb.CreateSelectionRequest, context: _Context) -> Any:
        session = self._session(request, context)
        source = session.find(request.source_ref, context)
        return self._create(
            lambda: session.executor.create_selection(source, request.index),
            request,
            pb.CreateSelectionResponse(),
            context,
        )

    def Compute(self, request: pb.ComputeRequest, context: _Context) -> Any:
        value = self._session(request, context).find(request.value_ref, context)
        response = pb.ComputeResponse()

        async def compute() -> None:
            response.value.CopyFrom(encode_value(await value.compute(), value.type_signature))

        async def look() -> None:
            asked = Look(request.look.room, tuple(request.look.wanted))
            series, _ = await looking.series_of(value, asked)
            if not self._share_values:
                series = [captures.withheld(one, request.look.worker) for one in series]
            captures.write_series(series, response.captured, self._share_datasets)

        return self._serve(
            look if request.HasField("look") else compute, request, response, context
        )

    def Dispose(self, request: pb.DisposeRequest, context: _Context) -> Any:
        session = self._session(request, context)
        for reference in request.value_ref:
            session.values.pop(reference.id, None)
        return pb.DisposeResponse()

    def DisposeExecutor(self, request: pb.DisposeExecutorRequest, context: _Context) -> Any:
        if session := self._sessions.pop(request.executor.id, None):
            session.lease.close()
        return pb.DisposeExecutorResponse()

    def _session(self, request: Any, context: _Context) -> _Session:
        session = self._sessions.get(request.executor.id)
        if session is None:
            message = f"There is no executor with the id {request.executor.id!r}."
            context.abort(_Status.FAILED_PRECONDITION, message)
        return session

    def _create(
        self,
        operation: Callable[[], Awaitable[ExecutorValue]],
        request: Any,
        response: Any,
        context: _Context,
    ) -> Any:
        session = self._session(request, context)

        def keep(value: ExecutorValue) -> None:
            response.value_ref.id = str(next(self._value_ids))
            session.values[response.value_ref.id] = value

        async def create() -> None:
            try:
                keep(await operation())
            except ClientError as error:
                if request.caller.record and isinstance(error._partial, ExecutorValue):
                    keep(error._partial)
                raise

        return self._serve(create, request, response, context)

    def _serve(
        self, work: Callable[[], Awaitable[None]], request: Any, response: Any, context: _Context
    ) -> Any:
        """Runs `work`, which fills in `response`, and adds the report."""
        first = request.caller.first_client
        held = range(first, first + (self._session(request, context).executor.num_clients or 0))
        recorder = Recorder(Run("request")) if request.caller.record or self._log else None
        interrupt, heard = Interrupt(), transcript.Transcript()

        async def in_scope() -> None:
            interrupt.install()
            transcript.current.set(heard)
            with (
                scopes.entered(scopes.Scope(recorder)),
                working_at(Site(None, held, held, is_root=False)),
            ):
                await work()

        context.add_callback(interrupt.fire)  # When the request ends, also by being cancelled.
        try:
            self._thread.submit(in_scope()).result()
        except concurrent.futures.CancelledError:
            context.abort(_Status.UNAVAILABLE, "The request was interrupted.")
        except Exception as error:
            if not request.HasField("caller"):
                context.abort(_status_of(error), describe_error(error)[:2000])
            reports.write_failure(error, response.report)
        finally:
            if not (request.HasField("caller") and self._share_values):
                heard.show(ended=True)
        reports.write_printed(heard.take(), response.report)
        if recorder:
            run = recorder.finish()
            if request.caller.record:
                reports.write_records(run, response.report)
            if self._log and run.events:
                run.start, run.clients = run.events[0].start, range(held.stop)
                self._log.add(run)
        return response


def _status_of(error: Exception) -> grpc.StatusCode:
    if isinstance(error, TypeError | ValueError | LookupError):
        return _Status.INVALID_ARGUMENT
    return _Status.UNAVAILABLE if isinstance(error, RetryableError) else _Status.INTERNAL
