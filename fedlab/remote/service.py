"""Serves an executor factory over gRPC."""

import concurrent.futures
import contextlib
import functools
import importlib
import itertools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.language.placements import SERVER
from fedlab.proto import executor_pb2 as pb
from fedlab.proto import executor_pb2_grpc
from fedlab.records.log import RunLog
from fedlab.remote import exchange, statuses
from fedlab.remote.background import in_background
from fedlab.remote.connection import REQUEST_HEADER
from fedlab.remote.operations import Answer, Operation, Policy
from fedlab.remote.sessions import Driver, Session, Sessions
from fedlab.remote.statuses import StatusError
from fedlab.remote.worker_log import WorkerLog
from fedlab.tracing.recorder import describe_error
from fedlab.wire.blocks import Block
from fedlab.wire.frames import Parcel
from fedlab.wire.limits import DEFAULT_MAX_VALUE_BYTES, MAX_CLIENTS, Limit, TooLargeError
from fedlab.wire.python import Trust
from fedlab.wire.types import deserialize_placement

F = TypeVar("F", bound=Callable[..., Any])
_Context = grpc.ServicerContext
_TFF_SERVICE = "tensorflow_federated.v0.ExecutorGroup"


class _ThreadForEachCall(concurrent.futures.ThreadPoolExecutor):
    """Streams and long operations would fill the server's pool, and nothing would be answered."""

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        return in_background(functools.partial(fn, *args, **kwargs), name="fedlab-request")


def _own_thread(handler: F) -> F:
    handler.experimental_thread_pool = _ThreadForEachCall()  # type: ignore[attr-defined]
    return handler


def _operation(method: str) -> Any:
    @_own_thread
    def handler(self: "ExecutorService", request: Message, context: _Context) -> Message:
        """Runs one operation of an executor, and returns the reply. gRPC calls it."""
        return self._operate(method, request, context)

    return handler


class ExecutorService(executor_pb2_grpc.ExecutorGroupServicer):
    """The gRPC service of a worker. It runs drivers' requests on the executors of `factory`.

    It runs any graph that it is sent, so anyone who can reach it can act as its process can.

    Args:
        factory: Makes an executor for each number of clients that a driver asks for.
        share_values: Whether a driver's trace gets the clients' values and what they print.
            Otherwise the trace gets only the sizes of the values.
        share_datasets: Whether the shared values include datasets.
        max_value_bytes: The size of the largest value that it accepts or sends.
        log: Where it records its own work, for all its drivers.
        step_modules: The names of modules, which it imports, whose Python steps it runs.
        takes_code: Whether it runs the code of any Python step that it is sent. A context sets
            this for the workers that it starts.
    """

    def __init__(
        self,
        factory: ExecutorFactory,
        *,
        share_values: bool = False,
        share_datasets: bool = True,
        max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
        log: RunLog | None = None,
        step_modules: Sequence[str] = (),
        takes_code: bool = False,
    ) -> None:
        self._factory = factory
        limit, trust = (
            Limit(max_value_bytes, "the worker"),
            Trust(takes_code, _imported(step_modules)),
        )
        self._policy = Policy(share_values, share_datasets, limit, trust)
        self._log, self._log_numbers = log, itertools.count(1)
        self._sessions = Sessions()
        self._thread = LoopThread("fedlab-service")

    def add_to_server(self, server: grpc.Server) -> None:
        """Registers the service under fedlab's service name and under TFF's.

        Args:
            server: A gRPC server that has not been started yet.
        """
        executor_pb2_grpc.add_ExecutorGroupServicer_to_server(self, server)
        handlers: dict[str, Any] = {
            method.name: grpc.unary_unary_rpc_method_handler(
                getattr(self, method.name),
                getattr(pb, method.input_type.name).FromString,
                getattr(pb, method.output_type.name).SerializeToString,
            )
            for method in pb.DESCRIPTOR.services_by_name["ExecutorGroup"].methods
            if not method.client_streaming
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(_TFF_SERVICE, handlers)]
        )

    def close(self) -> None:
        """Ends its streams and its threads, and frees all values. The factory stays open."""
        self._sessions.close()
        self._thread.close()

    @_own_thread
    def GetExecutor(
        self, request: pb.GetExecutorRequest, context: _Context
    ) -> pb.GetExecutorResponse:
        with _as_status(context):
            driver, _ = self._driver_of(context)
            lease = contextlib.ExitStack()
            executor = lease.enter_context(self._factory.lease(_cardinalities(request)))
            log = None if self._log is None else WorkerLog(self._log, next(self._log_numbers))
            session_id = self._sessions.add(Session(executor, lease, driver, log))
        return pb.GetExecutorResponse(executor=pb.ExecutorId(id=session_id))

    CreateValue = _operation("CreateValue")
    CreateCall = _operation("CreateCall")
    CreateStruct = _operation("CreateStruct")
    CreateSelection = _operation("CreateSelection")
    Compute = _operation("Compute")

    @_own_thread
    def Dispose(self, request: pb.DisposeRequest, context: _Context) -> pb.DisposeResponse:
        with _as_status(context):
            return self._dispose(request)

    @_own_thread
    def DisposeExecutor(
        self, request: pb.DisposeExecutorRequest, context: _Context
    ) -> pb.DisposeExecutorResponse:
        return self._dispose_executor(request)

    @_own_thread
    def Status(self, request: pb.StatusRequest, context: _Context) -> pb.StatusResponse:
        return self._status(request)

    @_own_thread
    def Exchange(
        self, request_iterator: Iterator[pb.Frame], context: _Context
    ) -> Iterator[pb.Frame]:
        immediate: dict[str, Callable[[Any], Any]] = {
            "Dispose": self._dispose,
            "DisposeExecutor": self._dispose_executor,
            "Status": self._status,
        }
        stream = exchange.Exchange(self._sessions, self._policy.limit, immediate, self._start)
        return stream.serve(request_iterator, context)

    def _dispose(self, request: pb.DisposeRequest) -> pb.DisposeResponse:
        session = self._sessions.find(request.executor)
        for reference in request.value_ref:
            session.values.pop(reference.id, None)
        return pb.DisposeResponse()

    def _dispose_executor(self, request: pb.DisposeExecutorRequest) -> pb.DisposeExecutorResponse:
        self._sessions.remove(request.executor.id)
        return pb.DisposeExecutorResponse()

    def _status(self, request: pb.StatusRequest) -> pb.StatusResponse:
        held = [len(session.values) for session in self._sessions.all()]
        return pb.StatusResponse(live_values=sum(held), executors=len(held), pid=os.getpid())

    def _start(
        self, method: str, request: Any, blocks: Sequence[Block] = ()
    ) -> concurrent.futures.Future[Answer]:
        session = self._sessions.find(request.executor)
        return Operation(self._policy, session, method, request, blocks).start(self._thread)

    def _driver_of(self, context: _Context) -> tuple[Driver | None, int]:
        """Whose stream a unary call belongs with, if anyone's, and its number there."""
        # The context of another transport may have no headers.
        headers: Any = getattr(context, "invocation_metadata", tuple)()
        header = dict(headers or ()).get(REQUEST_HEADER)
        if header is None:
            return None, 0
        driver_id, _, number = str(header).partition("/")
        driver = self._sessions.driver(driver_id)
        if driver is None:
            raise StatusError(
                grpc.StatusCode.FAILED_PRECONDITION, "This driver has no open stream."
            )
        if int(number) not in range(1, 2**63):
            raise ValueError(f"A request number must be from 1 to 2**63 - 1, got {number}.")
        return driver, int(number)

    def _operate(self, method: str, request: Any, context: _Context) -> Any:
        with _as_status(context):
            driver, number = self._driver_of(context)
            future = self._start(method, request)
            # For when the call ends. Held weakly, or gRPC's cycles would keep the answer alive.
            if not context.add_callback(functools.partial(_cancel, weakref.ref(future))):
                future.cancel()
            answer = exchange.outcome(future)
            if isinstance(answer, StatusError):
                raise answer
            response, blocks = answer
            if driver is None:
                return response
            parcel = Parcel(number, "", response.SerializeToString(), blocks)
            if not parcel.is_large:
                return response
            driver.outbox.put(parcel)
            return type(response)(report=pb.Report(is_on_exchange=True))


def _imported(modules: Sequence[str]) -> frozenset[str]:
    if isinstance(modules, str):
        raise TypeError(f"`step_modules` must be a list of names, got the string {modules!r}.")
    for name in modules:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise ValueError(f"Could not import {name!r}. {describe_error(error)}") from None
    return frozenset(modules)


def _cancel(operation: weakref.ref[concurrent.futures.Future[Answer]]) -> None:
    if future := operation():
        future.cancel()


def _cardinalities(request: pb.GetExecutorRequest) -> Cardinalities:
    found = {}
    for entry in request.cardinalities:
        placement, count = deserialize_placement(entry.placement), entry.cardinality
        if placement in found or count < 0 or (placement is SERVER and count != 1):
            raise ValueError(
                f"Invalid cardinality {count} for {placement}. Give each placement once, with 1 "
                "for the server and at least 0 for the clients."
            )
        if count > MAX_CLIENTS:
            raise TooLargeError(f"A worker can run at most {MAX_CLIENTS:,} clients, got {count:,}.")
        found[placement] = count
    return found


@contextlib.contextmanager
def _as_status(context: _Context) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        refusal = error if type(error) is StatusError else statuses.refusal_for(error)
        context.abort(refusal.code(), refusal.details())
