"""A gRPC server on loopback that answers only those who hold its token."""

import concurrent.futures
import hmac
from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from fedlab.remote import stubs
from fedlab.remote.service import ExecutorService

_REQUEST_THREADS = 16


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._expected = stubs.bearer(token).encode()

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        given = dict(details.invocation_metadata).get(stubs.TOKEN_HEADER, "")
        if hmac.compare_digest(given.encode(), self._expected):
            return continuation(details)
        # A streaming handler refuses without reading the request, whatever its size.
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(requests: Any, context: grpc.ServicerContext) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "This worker needs its token.")


def start_server(service: ExecutorService, token: str) -> tuple[grpc.Server, int]:
    """The running server, and the free port that it was given."""
    server = grpc.server(
        concurrent.futures.ThreadPoolExecutor(_REQUEST_THREADS, "fedlab-grpc"),
        interceptors=[_TokenCheck(token)],
        # With port reuse, gRPC's default, another process could share the port and see the token.
        options=[*stubs.MESSAGE_LIMITS, ("grpc.so_reuseport", 0)],
    )
    service.add_to_server(server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, port
