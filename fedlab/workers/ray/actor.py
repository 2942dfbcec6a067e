"""The service inside a Ray actor. Requests and responses are the protocol's messages, as bytes."""

import collections
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import grpc
import ray

from fedlab.proto import executor_pb2 as pb
from fedlab.workers import hosting

METHODS = pb.DESCRIPTOR.services_by_name["ExecutorGroup"].methods_by_name
Reply = tuple[str, bytes]
"""The name of a gRPC status, and the response or the reason."""


class _Aborted(Exception):
    pass


class _Request:
    """As much of a `grpc.ServicerContext` as the service uses."""

    def __init__(self) -> None:
        self._on_end: list[Callable[[], object]] | None = []
        self._lock = threading.Lock()

    def abort(self, code: grpc.StatusCode, details: str) -> NoReturn:
        raise _Aborted(code.name, details.encode(errors="replace"))

    def add_callback(self, callback: Callable[[], object]) -> bool:
        with self._lock:
            if self._on_end is not None:
                self._on_end.append(callback)
            return self._on_end is not None

    def end(self) -> None:
        with self._lock:
            callbacks, self._on_end = self._on_end, None
        for callback in callbacks or ():
            callback()


class ServiceActor:
    """Its `prompt` methods have threads of their own, so they answer while it is busy."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._problem = ""
        hosting.pass_over_breakpoints()
        try:
            self._service = hosting.make_service(hosting.Settings(**settings))
        except ValueError as error:  # If this raised, Ray would print a crash dump at the driver.
            self._problem = str(error)
        self._running: dict[str, _Request] = {}
        self._cancelled: collections.deque[str] = collections.deque(maxlen=256)

    def handle(self, key: str, method: str, payload: bytes) -> Reply:
        request = self._running[key] = _Request()
        if key in self._cancelled:  # That can overtake the request.
            request.end()
        try:
            message = getattr(pb, METHODS[method].input_type.name).FromString(payload)
            return "OK", getattr(self._service, method)(message, request).SerializeToString()
        except _Aborted as aborted:
            return aborted.args
        finally:
            self._running.pop(key).end()

    @ray.method(concurrency_group="prompt")
    def cancel(self, key: str) -> None:
        """`ray.cancel` would only set a flag, which a running graph does not look at."""
        self._cancelled.append(key)
        if request := self._running.get(key):
            request.end()

    @ray.method(concurrency_group="prompt")
    def ping(self) -> str:
        """Why it cannot serve, or nothing."""
        return self._problem

    @ray.method(concurrency_group="prompt")
    def status(self) -> Reply:
        if self._problem:
            return "UNAVAILABLE", self._problem.encode(errors="replace")
        return self.handle(os.urandom(8).hex(), "Status", b"")
