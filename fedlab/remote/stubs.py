"""How a remote executor reaches its worker."""

import abc
import contextlib
from collections.abc import Iterator
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedlab.language import interrupts
from fedlab.language.errors import WorkerError
from fedlab.proto import executor_pb2 as pb
from fedlab.proto import executor_pb2_grpc

# gRPC's default of 4 MiB is less than a small model. This is the most that protobuf can hold.
MESSAGE_LIMITS = [
    ("grpc.max_send_message_length", 2**31 - 1),
    ("grpc.max_receive_message_length", 2**31 - 1),
]
CHANNEL_OPTIONS = [
    *MESSAGE_LIMITS,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.use_local_subchannel_pool", 1),
]
SERVER_OPTIONS = [*MESSAGE_LIMITS]
RPC_MODES = ("REQUEST_REPLY", "STREAMING")
DEFAULT_PATIENCE = 10.0
DEFAULT_MAX_VALUE_BYTES = 2**31
TOKEN_HEADER = "authorization"

# For requests that do no work. An operation has no deadline: it may rightly take hours.
_PROMPT_SECONDS = 10.0


def bearer(token: str) -> str:
    return f"Bearer {token}"


class _Refused(WorkerError, grpc.RpcError):
    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNAUTHENTICATED


class RemoteExecutorStub(abc.ABC):
    """A transport. Each method waits for the response to its request, or raises an `RpcError`."""

    name = "worker"
    """What traces and errors call the worker."""

    @property
    @abc.abstractmethod
    def is_ready(self) -> bool:
        """Whether the worker can be reached now."""

    def status(self) -> pb.StatusResponse | None:
        """The worker's `live_values`, `executors` and `pid`, if it answers promptly."""
        return None

    def close(self) -> None:  # noqa: B027
        """Ends its threads and calls. A channel stays open: it belongs to whoever made it."""

    @abc.abstractmethod
    def get_executor(self, request: pb.GetExecutorRequest) -> pb.GetExecutorResponse: ...

    @abc.abstractmethod
    def create_value(self, request: pb.CreateValueRequest) -> pb.CreateValueResponse: ...

    @abc.abstractmethod
    def create_call(self, request: pb.CreateCallRequest) -> pb.CreateCallResponse: ...

    @abc.abstractmethod
    def create_struct(self, request: pb.CreateStructRequest) -> pb.CreateStructResponse: ...

    @abc.abstractmethod
    def create_selection(
        self, request: pb.CreateSelectionRequest
    ) -> pb.CreateSelectionResponse: ...

    @abc.abstractmethod
    def compute(self, request: pb.ComputeRequest) -> pb.ComputeResponse: ...

    @abc.abstractmethod
    def dispose(self, request: pb.DisposeRequest) -> pb.DisposeResponse: ...

    @abc.abstractmethod
    def dispose_executor(
        self, request: pb.DisposeExecutorRequest
    ) -> pb.DisposeExecutorResponse: ...


class RemoteExecutorGrpcStub(RemoteExecutorStub):
    """Sends each request as a gRPC call on `channel`, with `token` if the worker wants one."""

    def __init__(
        self,
        channel: grpc.Channel,
        *,
        token: str | None = None,
        name: str = "worker",
        rpc_mode: str = "REQUEST_REPLY",
        patience: float = DEFAULT_PATIENCE,
        max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    ) -> None:
        if not isinstance(rpc_mode, str) or rpc_mode.upper() not in RPC_MODES:
            raise ValueError(f"rpc_mode must be 'REQUEST_REPLY' or 'STREAMING', not {rpc_mode!r}.")
        self.rpc_mode = rpc_mode.upper()
        self._patience = patience
        self.name = name
        self._service = executor_pb2_grpc.ExecutorGroupStub(channel)
        self._health: Any = health_pb2_grpc.HealthStub(channel)
        self._metadata = () if token is None else ((TOKEN_HEADER, bearer(token)),)

    @property
    def is_ready(self) -> bool:
        try:
            answer = self._send(self._health.Check, health_pb2.HealthCheckRequest(), self._patience)
        except grpc.RpcError as error:
            # Any other status comes from a server, and the first real request will report it.
            silent = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED
            return error.code() not in silent
        return answer.status == health_pb2.HealthCheckResponse.SERVING

    def status(self) -> pb.StatusResponse | None:
        try:
            return self._send(self._service.Status, pb.StatusRequest(), 1.0)
        except grpc.RpcError:
            return None

    def _send(self, method: Any, request: Any, timeout: float | None = None) -> Any:
        try:
            return self._call(method, request, timeout)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                raise _Refused(
                    f"{self.name} refused the token. Pass the one it was started with."
                ) from None
            raise

    def _call(self, method: Any, request: Any, timeout: float | None) -> Any:
        if timeout:
            return method(request, metadata=self._metadata, timeout=timeout)
        pending = method.future(request, metadata=self._metadata)
        with _cancelled_by_interrupt(pending):
            return pending.result()

    def get_executor(self, request: pb.GetExecutorRequest) -> pb.GetExecutorResponse:
        return self._send(self._service.GetExecutor, request)

    def create_value(self, request: pb.CreateValueRequest) -> pb.CreateValueResponse:
        return self._send(self._service.CreateValue, request)

    def create_call(self, request: pb.CreateCallRequest) -> pb.CreateCallResponse:
        return self._send(self._service.CreateCall, request)

    def create_struct(self, request: pb.CreateStructRequest) -> pb.CreateStructResponse:
        return self._send(self._service.CreateStruct, request)

    def create_selection(self, request: pb.CreateSelectionRequest) -> pb.CreateSelectionResponse:
        return self._send(self._service.CreateSelection, request)

    def compute(self, request: pb.ComputeRequest) -> pb.ComputeResponse:
        return self._send(self._service.Compute, request)

    def dispose(self, request: pb.DisposeRequest) -> pb.DisposeResponse:
        return self._send(self._service.Dispose, request, _PROMPT_SECONDS)

    def dispose_executor(self, request: pb.DisposeExecutorRequest) -> pb.DisposeExecutorResponse:
        return self._send(self._service.DisposeExecutor, request, _PROMPT_SECONDS)


@contextlib.contextmanager
def _cancelled_by_interrupt(pending: Any) -> Iterator[None]:
    try:
        with interrupts.on_interrupt(pending.cancel):
            yield
    except grpc.FutureCancelledError:
        interrupts.check()
        raise
