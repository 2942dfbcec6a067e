"""A gRPC server for one service, which answers only those who hold its token."""

import concurrent.futures
import hmac
from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from fedlab.remote import stubs
from fedlab.remote.service import ExecutorService

_REQUEST_THREADS = 16  # For health checks and refusals. The service has threads of its own.
_HEALTH_CHECK = f"/{health.SERVICE_NAME}/Check"


class _TokenCheck(grpc.ServerInterceptor):
    """Its own handlers take a stream, so that they never read a request that has no token."""

    def __init__(self, token: str) -> None:
        self._expected = stubs.bearer(token).encode()

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        given = dict(details.invocation_metadata).get(stubs.TOKEN_HEADER, "")
        if hmac.compare_digest(given.encode(), self._expected):
            return continuation(details)
        if not given and details.method == _HEALTH_CHECK:  # A supervisor's probe has no token.
            return grpc.stream_unary_rpc_method_handler(_say_serving)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _say_serving(requests: Any, context: grpc.ServicerContext) -> bytes:
    return health_pb2.HealthCheckResponse(status="SERVING").SerializeToString()


def _refuse(requests: Any, context: grpc.ServicerContext) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "This worker needs its token.")


def start_server(
    service: ExecutorService,
    token: str | None,
    address: str = "127.0.0.1:0",
    *,
    credentials: grpc.ServerCredentials | None = None,
    is_reserved: bool = False,
) -> tuple[grpc.Server, int]:
    """The running server, and its port. `is_reserved` if the driver holds that port for it."""
    server = grpc.server(
        concurrent.futures.ThreadPoolExecutor(_REQUEST_THREADS, "fedlab-grpc"),
        interceptors=[] if token is None else [_TokenCheck(token)],
        # With port reuse, gRPC's default, two workers could share a port and neither notice.
        options=[*stubs.SERVER_OPTIONS, ("grpc.so_reuseport", int(is_reserved))],
    )
    service.add_to_server(server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    try:
        if credentials is None:
            port = server.add_insecure_port(address)
        else:
            port = server.add_secure_port(address, credentials)
    except RuntimeError:
        raise OSError(f"Cannot listen on {address}.") from None
    server.start()
    return server, port
