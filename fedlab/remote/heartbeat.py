"""Tells a frozen worker from a busy one.

gRPC's keepalive cannot do this. It is fixed when a channel is made, and the channel may be the
user's. And a server with default options hangs up on pings that are less than 5 minutes apart.
"""

import concurrent.futures
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import grpc

from fedlab.remote import statuses
from fedlab.remote.statuses import LostError

# After how much silence each check starts, as a part of the timeout.
_HEALTH_CHECK_AFTER = 0.1
_CONNECT_AFTER = 0.3
_RESUME_SECONDS = 0.2
_CLOSE_AFTER_SECONDS = 0.5


class Heartbeat:
    """Checks a silent worker while replies are due, and fails them after `timeout` with no answer.

    No operation has a deadline, since a healthy one may take hours. The first check is gRPC's
    health check, to which any answer will do, even `UNIMPLEMENTED`. A Python server cannot answer
    that while some code holds its GIL. So the second check is a new connection, whose handshake
    gRPC's own threads complete. A frozen process does neither.

    Args:
        name: What errors call the worker.
        timeout: The seconds of silence after which the worker counts as frozen.
        check_health: Starts a health check with no deadline, and returns its future.
        new_channel: Opens another channel to the worker. None if its address is unknown.
    """

    def __init__(
        self,
        name: str,
        timeout: float,
        check_health: Callable[[], Any],
        new_channel: Callable[[], grpc.Channel] | None,
    ) -> None:
        self._name, self._timeout = name, timeout
        self._check_health, self._new_channel = check_health, new_channel
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._askers: set[concurrent.futures.Future[bool]] = set()
        self._health_check: Any = None
        self._connecting: Any = None
        self._silence = 0.0
        self._responsive = threading.Event()
        self._responsive.set()
        self._is_needed = threading.Event()
        self._running: tuple[threading.Thread, threading.Event] | None = None
        self._lock = threading.RLock()

    def add(self, key: Hashable, give_up: Callable[[], object]) -> None:
        """Calls `give_up` if the worker freezes before `remove(key)`."""
        with self._lock:
            self._waiting[key] = give_up
            self._is_needed.set()
            if self._running is None:
                stop = threading.Event()
                thread = threading.Thread(
                    target=self._run,
                    args=(stop,),
                    name=f"fedlab-heartbeat-{self._name}",
                    daemon=True,
                )
                self._running = thread, stop
                thread.start()

    def remove(self, key: Hashable) -> None:
        self._waiting.pop(key, None)

    def heard(self, is_alive: bool = True) -> None:
        """Something came back: from the worker, or from gRPC, to say that it is gone."""
        self._silence = 0.0
        if not self._responsive.is_set():
            self._responsive.set()
        self._tell_askers(is_alive)

    def is_frozen(self) -> bool:
        """Whether it froze and is still silent. One that was just resumed gets a moment."""
        return not self._responsive.wait(_RESUME_SECONDS)

    def is_alive(self) -> bool:
        """Waits for the next sign of life, for as long as the timeout allows."""
        answer: concurrent.futures.Future[bool] = concurrent.futures.Future()
        self._askers.add(answer)
        self.add(answer, functools.partial(self._tell_askers, False))
        try:
            return answer.result()
        finally:
            self.remove(answer)

    def frozen_error(self) -> LostError:
        return LostError(
            f"{self._name} is frozen or unreachable: it did not answer for {self._timeout:g} s."
        )

    def close(self) -> None:
        with self._lock:
            running, self._running = self._running, None
            if running:
                running[1].set()
                self._is_needed.set()
        if running and running[0] is not threading.current_thread():
            running[0].join(1.0)
        self._give_up()
        _cancel(self._health_check)
        self.heard(is_alive=False)

    def _run(self, stop: threading.Event) -> None:
        tick = min(self._timeout / 20, 0.25)
        while self._is_needed.wait() and not stop.is_set():
            began = time.monotonic()
            if stop.wait(tick):
                break
            with self._lock:
                if not self._waiting and not stop.is_set():
                    self._silence = 0.0
                    self._is_needed.clear()
                    _cancel(self._connecting)
                    continue
            # A tick that comes late means that this process was the one that did not run.
            self._silence += min(time.monotonic() - began, 2 * tick)
            self._start_checks()
            if self._silence > self._timeout and not stop.is_set():
                self._silence = 0.0
                self._responsive.clear()
                self._give_up()
                if not _is_pending(self._health_check):  # Then nothing would ever set it again.
                    self._responsive.set()
        _cancel(self._connecting)

    def _start_checks(self) -> None:
        """The health check has no deadline, so a frozen worker answers it when it runs again."""
        silence = self._silence / self._timeout
        if silence >= _HEALTH_CHECK_AFTER and not _is_pending(self._health_check):
            with contextlib.suppress(ValueError):  # The channel has been closed.
                self._health_check = self._check_health()
                self._health_check.add_done_callback(self._on_health_check)
        if silence < _CONNECT_AFTER:
            _cancel(self._connecting)
        elif self._new_channel and not _is_pending(self._connecting):
            channel = self._new_channel()
            self._connecting = grpc.channel_ready_future(channel)
            self._connecting.add_done_callback(functools.partial(self._on_connect, channel))

    def _on_health_check(self, call: Any) -> None:
        if not call.cancelled():
            self.heard(is_alive=not statuses.is_loss(call))

    def _on_connect(self, channel: grpc.Channel, ready: Any) -> None:
        if not ready.cancelled():
            self.heard()
        # gRPC polls the channel for another 0.2 s, and prints an error if it is closed meanwhile.
        closing = threading.Timer(_CLOSE_AFTER_SECONDS, channel.close)
        closing.name, closing.daemon = "fedlab-close-channel", True
        with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
            closing.start()

    def _give_up(self) -> None:
        with contextlib.suppress(KeyError):
            while True:
                self._waiting.popitem()[1]()

    def _tell_askers(self, is_alive: bool) -> None:
        while self._askers:
            with contextlib.suppress(KeyError):
                self._askers.pop().set_result(is_alive)


def _is_pending(check: Any) -> bool:
    return check is not None and not check.done()


def _cancel(check: Any) -> None:
    if _is_pending(check):
        check.cancel()
