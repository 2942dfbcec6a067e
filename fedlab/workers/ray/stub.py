"""The transport over Ray's actor calls. It opens no port of its own."""

import time
import uuid
from typing import Any

import grpc
import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, RayActorError

from fedlab.kernel import interrupts
from fedlab.language.errors import RetryableError
from fedlab.proto import executor_pb2 as pb
from fedlab.remote.statuses import StatusError
from fedlab.remote.stubs import SendingStub
from fedlab.workers.ray.actor import METHODS, Reply

_POLL_SECONDS = 0.1
_STATUS_SECONDS = 1.0
# `RayActorError` covers an actor that is dead, restarting or out of reach.
_LOSSES = (RayActorError, ObjectLostError, ray.exceptions.OutOfMemoryError)


class RayStub(SendingStub):
    takes_code = True

    def __init__(self, actor: Any, name: str, timeout: float, max_value_bytes: int) -> None:
        self.name, self.max_value_bytes = name, max_value_bytes
        self._actor, self._timeout = actor, timeout
        self._is_closed = False

    @property
    def is_ready(self) -> bool:
        return self._ask("ping", self._timeout) == ""

    def status(self) -> pb.StatusResponse | None:
        reply = self._ask("status", _STATUS_SECONDS)
        return None if reply is None or reply[0] != "OK" else pb.StatusResponse.FromString(reply[1])

    def close(self) -> None:
        self._is_closed = True

    def _start(self, method: str, *args: Any) -> Any:
        self._check_open()
        return getattr(self._actor, method).remote(*args)

    def _check_open(self) -> None:
        if self._is_closed or not ray.is_initialized():  # Or Ray would start a new instance.
            raise RetryableError(f"The connection to {self.name} is closed.")

    def _get(self, pending: Any, seconds: float) -> Any:
        """None if it is not there yet."""
        self._check_open()
        try:
            return ray.get(pending, timeout=seconds)
        except GetTimeoutError:
            return None
        except _LOSSES:
            raise RetryableError(f"The connection to {self.name} was lost.") from None

    def _ask(self, method: str, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        try:
            pending = self._start(method)
            while (answer := self._get(pending, _POLL_SECONDS)) is None:
                if time.monotonic() > deadline:
                    break
        except RetryableError:
            return None
        return answer

    def _send(self, method: str, request: Any) -> Any:
        key = uuid.uuid4().hex
        pending = self._start("handle", key, method, request.SerializeToString())
        try:
            status, payload = self._wait(pending)
        except BaseException:
            if not self._is_closed:
                self._start("cancel", key)
            raise
        if status != "OK":
            raise StatusError(grpc.StatusCode[status], payload.decode())
        return getattr(pb, METHODS[method].output_type.name).FromString(payload)

    def _wait(self, pending: Any) -> Reply:
        """For as long as the actor answers pings. Ray does not notice a process that is frozen."""
        heard, ping = time.monotonic(), None
        while (reply := self._get(pending, _POLL_SECONDS)) is None:
            interrupts.check()
            if ping is None:
                heard, ping = time.monotonic(), self._start("ping")
            elif self._get(ping, 0) is not None:
                ping = None
            elif time.monotonic() - heard > self._timeout:
                raise RetryableError(
                    f"{self.name} is frozen or unreachable: it did not answer for "
                    f"{self._timeout:g} s."
                )
        return reply
