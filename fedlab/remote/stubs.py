"""How a remote executor reaches its worker."""

import abc
import concurrent.futures
import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedlab.kernel import interrupts
from fedlab.proto import executor_pb2 as pb
from fedlab.proto import executor_pb2_grpc
from fedlab.remote import statuses
from fedlab.remote.connection import Connection, Headers
from fedlab.remote.heartbeat import Heartbeat
from fedlab.remote.statuses import Status
from fedlab.wire.limits import DEFAULT_MAX_VALUE_BYTES as DEFAULT_MAX_VALUE_BYTES
from fedlab.wire.limits import MAX_MESSAGE_BYTES, Limit

# fedlab's own drivers send chunks. TFF's send each value whole.
MESSAGE_LIMITS = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]
PROXY_OPTION = "grpc.enable_http_proxy"
# Otherwise a channel shares its connection, and its back-off, with others to the same address.
_OWN_CONNECTION = ("grpc.use_local_subchannel_pool", 1)
CHANNEL_OPTIONS = [
    *MESSAGE_LIMITS,
    # Otherwise `http_proxy` applies to loopback too, and that proxy can read the token.
    (PROXY_OPTION, 0),
    # A server with gRPC's defaults hangs up on pings that are less than 5 minutes apart.
    ("grpc.keepalive_time_ms", 360_000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    _OWN_CONNECTION,
]
SERVER_OPTIONS = [
    *MESSAGE_LIMITS,
    # Ends the calls of a TFF driver that was cut off. fedlab's own have a lease.
    ("grpc.keepalive_time_ms", 300_000),
    ("grpc.keepalive_timeout_ms", 120_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]
RPC_MODES = ("REQUEST_REPLY", "STREAMING")
DEFAULT_HEARTBEAT_TIMEOUT = 10.0
TOKEN_HEADER = "authorization"

_CHECK_SECONDS = 1.0
_RECONNECT_SECONDS = 0.2  # More than the back-off above, with its jitter.


def check_rpc_mode(rpc_mode: object) -> None:
    if not isinstance(rpc_mode, str) or rpc_mode.upper() not in RPC_MODES:
        raise ValueError(f"`rpc_mode` must be 'REQUEST_REPLY' or 'STREAMING', got {rpc_mode!r}.")


def bearer(token: str) -> str:
    return f"Bearer {token}"


def target_of(channel: Any) -> str:
    """The target that `channel` was made with, or "" if unknown. gRPC has no public way to ask."""
    inner = getattr(channel, "_channel", None)
    return inner.target().decode() if inner is not None and hasattr(inner, "target") else ""


class RemoteExecutorStub(abc.ABC):
    """The base class of transports, which carry a `RemoteExecutor`'s requests to a worker.

    Each request method takes a protobuf request, waits, and returns the worker's response. It
    raises a `grpc.RpcError` if the request fails.
    """

    name = "worker"
    """What traces and errors call the worker."""
    max_value_bytes = DEFAULT_MAX_VALUE_BYTES
    """A larger value is refused before it is sent."""
    takes_code = False
    """Whether the code of Python steps is sent. Only for a worker that this process started."""

    @property
    @abc.abstractmethod
    def is_ready(self) -> bool:
        """Whether the worker can be reached now."""

    def status(self) -> pb.StatusResponse | None:
        """Returns the worker's `live_values`, `executors` and `pid`, or None if it is silent."""
        return None

    def close(self) -> None:  # noqa: B027
        """Ends the stub's threads and calls. A channel that you passed stays open."""

    @abc.abstractmethod
    def get_executor(self, request: pb.GetExecutorRequest) -> pb.GetExecutorResponse:
        """Asks for an executor for a number of clients, and returns its id."""

    @abc.abstractmethod
    def create_value(self, request: pb.CreateValueRequest) -> pb.CreateValueResponse:
        """Sends a value, and returns a reference to it."""

    @abc.abstractmethod
    def create_call(self, request: pb.CreateCallRequest) -> pb.CreateCallResponse:
        """Calls a function in the worker, and returns a reference to the result."""

    @abc.abstractmethod
    def create_struct(self, request: pb.CreateStructRequest) -> pb.CreateStructResponse:
        """Joins values in the worker into a structure, and returns a reference to it."""

    @abc.abstractmethod
    def create_selection(self, request: pb.CreateSelectionRequest) -> pb.CreateSelectionResponse:
        """Selects an element of a structure in the worker, and returns a reference to it."""

    @abc.abstractmethod
    def compute(self, request: pb.ComputeRequest) -> pb.ComputeResponse:
        """Fetches the value that a reference stands for."""

    @abc.abstractmethod
    def dispose(self, request: pb.DisposeRequest) -> pb.DisposeResponse:
        """Frees values in the worker."""

    @abc.abstractmethod
    def dispose_executor(self, request: pb.DisposeExecutorRequest) -> pb.DisposeExecutorResponse:
        """Frees an executor in the worker, and all its values."""

    def _direct(self) -> Connection | None:
        """A connection that may be used in place of the methods above."""
        return None


class SendingStub(RemoteExecutorStub):
    """A transport that sends every kind of request in one way."""

    @abc.abstractmethod
    def _send(self, method: str, request: Any) -> Any:
        """`method` is named as in the service."""

    def get_executor(self, request: pb.GetExecutorRequest) -> pb.GetExecutorResponse:
        return self._send("GetExecutor", request)

    def create_value(self, request: pb.CreateValueRequest) -> pb.CreateValueResponse:
        return self._send("CreateValue", request)

    def create_call(self, request: pb.CreateCallRequest) -> pb.CreateCallResponse:
        return self._send("CreateCall", request)

    def create_struct(self, request: pb.CreateStructRequest) -> pb.CreateStructResponse:
        return self._send("CreateStruct", request)

    def create_selection(self, request: pb.CreateSelectionRequest) -> pb.CreateSelectionResponse:
        return self._send("CreateSelection", request)

    def compute(self, request: pb.ComputeRequest) -> pb.ComputeResponse:
        return self._send("Compute", request)

    def dispose(self, request: pb.DisposeRequest) -> pb.DisposeResponse:
        return self._send("Dispose", request)

    def dispose_executor(self, request: pb.DisposeExecutorRequest) -> pb.DisposeExecutorResponse:
        return self._send("DisposeExecutor", request)


class RemoteExecutorGrpcStub(SendingStub):
    """The transport that reaches a worker over a gRPC channel.

    Args:
        channel: A channel to the worker, best made with `fl.framework.CHANNEL_OPTIONS`.
        token: The worker's token, if it needs one. It is sent even if the channel has no TLS.
        name: What traces and errors call the worker.
        rpc_mode: `"REQUEST_REPLY"` makes one gRPC call for each operation. `"STREAMING"` sends
            them all on one stream.
        patience: The heartbeat timeout: the seconds of silence after which the worker counts as
            frozen.
        max_value_bytes: The size of the largest value that can be sent or fetched.
    """

    def __init__(
        self,
        channel: grpc.Channel,
        *,
        token: str | None = None,
        name: str = "worker",
        rpc_mode: str = "REQUEST_REPLY",
        patience: float = DEFAULT_HEARTBEAT_TIMEOUT,
        max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    ) -> None:
        check_rpc_mode(rpc_mode)
        if not isinstance(patience, int | float) or not patience > 0:
            raise ValueError(f"`patience` must be a positive number of seconds, got {patience!r}.")
        self.name, self.rpc_mode = name, rpc_mode.upper()
        self._limit = Limit(max_value_bytes, f"the stub for {name}")
        self.max_value_bytes = max_value_bytes
        self._service = executor_pb2_grpc.ExecutorGroupStub(channel)
        self._health = cast(Any, health_pb2_grpc.HealthStub(channel))  # Its stubs lack `Check`.
        self._headers: Headers = () if token is None else ((TOKEN_HEADER, bearer(token)),)
        self._check_seconds = min(_CHECK_SECONDS, patience / 4)
        request = health_pb2.HealthCheckRequest()
        check = functools.partial(self._health.Check.future, request, metadata=self._headers)
        self.heartbeat = Heartbeat(name, patience, check, self._channel_opener(channel))
        self._latest: list[Connection] = []  # At most one, where the finalizer finds it.
        self._connecting = threading.Lock()
        weakref.finalize(self, _close, self._latest, self.heartbeat)

    @property
    def is_ready(self) -> bool:
        if self.heartbeat.is_frozen():
            return False
        request, check = health_pb2.HealthCheckRequest(), self._health.Check
        try:
            try:
                answer = check(request, self._check_seconds, self._headers)
            except grpc.RpcError as error:
                if error.code() != Status.UNAVAILABLE:
                    raise
                # It may be back, with the channel still waiting to try again.
                answer = self._health_after_reconnect()
        except grpc.RpcError as error:
            if error.code() == Status.DEADLINE_EXCEEDED:
                return self.heartbeat.is_alive()
            # Any other status comes from a server, and the first real request will report it.
            return not statuses.is_loss(error)
        return answer.status == health_pb2.HealthCheckResponse.SERVING

    def _health_after_reconnect(self) -> Any:
        request, check = health_pb2.HealthCheckRequest(), self._health.Check
        with contextlib.suppress(grpc.RpcError):
            return check(request, _RECONNECT_SECONDS, self._headers, wait_for_ready=True)
        return check(request, self._check_seconds, self._headers)

    def status(self) -> pb.StatusResponse | None:
        if connection := self._open_connection():  # On the stream, it follows all disposals.
            asked = connection.request("Status", pb.StatusRequest(), on_stream=True)
            with contextlib.suppress(grpc.RpcError, TimeoutError):
                return asked.result(_CHECK_SECONDS).response
            # The stream may only be busy with a large value.
            asked.cancel()
        try:
            with self._token_explained():
                return self._service.Status(pb.StatusRequest(), _CHECK_SECONDS, self._headers)
        except statuses.TokenError:
            raise
        except grpc.RpcError:
            return None

    def close(self) -> None:
        _close(self._latest, self.heartbeat)

    def get_executor(self, request: pb.GetExecutorRequest) -> pb.GetExecutorResponse:
        self._connect()
        return super().get_executor(request)

    def _direct(self) -> Connection | None:
        """None if a subclass overrides a request method, since it expects to see every request."""
        for name in RemoteExecutorStub.__abstractmethods__ - {"is_ready", "get_executor"}:
            own = getattr(RemoteExecutorGrpcStub, name)
            if getattr(getattr(self, name), "__func__", None) is not own:
                return None
        return next(iter(self._latest), None)

    def _channel_opener(self, channel: grpc.Channel) -> Callable[[], grpc.Channel] | None:
        """For the heartbeat, which only connects: it sends no request and no token."""
        while not target_of(channel):  # An intercepted channel wraps the real one.
            if not hasattr(channel, "_channel"):
                return None
            channel = channel._channel
        options = [_OWN_CONNECTION, (PROXY_OPTION, 0)]
        return functools.partial(grpc.insecure_channel, target_of(channel), options)

    def _open_connection(self) -> Connection | None:
        return next((connection for connection in self._latest if connection.is_open), None)

    def _connect(self) -> None:
        with self._connecting, self._token_explained():
            if self._open_connection():
                return
            if self.heartbeat.is_frozen():
                raise self.heartbeat.frozen_error()
            is_streaming = self.rpc_mode == "STREAMING"
            connection = Connection(
                self._service, self._headers, self.name, self.heartbeat, self._limit, is_streaming
            )
            self._latest.clear()
            try:
                connection.accept(_waited_for(connection.hello()))
            except BaseException as error:
                connection.close()
                # A server without the stream, such as TFF's, takes unary calls.
                if statuses.code_of(error) != Status.UNIMPLEMENTED:
                    raise
            else:
                self._latest.append(connection)

    def _send(self, method: str, request: Any) -> Any:
        with self._token_explained():
            if connection := self._open_connection():
                return _waited_for(connection.request(method, request)).response
            if self.heartbeat.is_frozen():
                raise self.heartbeat.frozen_error()
            call = getattr(self._service, method).future(request, metadata=self._headers)
            self.heartbeat.add(call, call.cancel)
            try:
                return _waited_for(call)
            except grpc.FutureCancelledError:
                raise self.heartbeat.frozen_error() from None
            finally:
                self.heartbeat.remove(call)

    @contextlib.contextmanager
    def _token_explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if statuses.code_of(error) == Status.UNAUTHENTICATED:
                raise statuses.TokenError(self.name, bool(self._headers)) from None
            raise


def _waited_for(future: Any) -> Any:
    try:
        with interrupts.on_interrupt(future.cancel):
            return future.result()
    except (grpc.FutureCancelledError, concurrent.futures.CancelledError):
        interrupts.check()
        raise
    except KeyboardInterrupt:
        future.cancel()
        raise


def _close(latest: list[Connection], heartbeat: Heartbeat) -> None:
    while latest:
        latest.pop().close()
    heartbeat.close()
