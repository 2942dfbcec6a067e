"""Tells a frozen worker from a busy one."""

import concurrent.futures
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from fedlab.remote import statuses
from fedlab.remote.statuses import LostError, Status

Probe = Callable[[tuple[tuple[str, str], ...]], Any]
"""Starts a call that does no work, with these headers, and gives its future."""

# gRPC's own threads refuse a header past 16 KiB, so they answer this even while some Python code
# in the worker holds the GIL. By default they take up to a second over it.
_PADDING = (("fedlab-padding", "x" * 17_000),)
# When each probe is sent, as a part of the patience.
_PROBES = ((0.1, ()), (0.3, _PADDING))
_SECOND_CHANCE_SECONDS = 0.2


class Heartbeat:
    """Asks for a sign of life while replies are due, and gives up on them if none comes.

    No operation has a deadline, since it may rightly take hours.
    """

    def __init__(self, name: str, patience: float, probe: Probe) -> None:
        self._name, self._timeout, self._probe = name, patience, probe
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._askers: set[concurrent.futures.Future[bool]] = set()
        self._probes: dict[float, Any] = {}
        self._silence = 0.0
        self._thawed = threading.Event()
        self._thawed.set()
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
        if not self._thawed.is_set():
            self._thawed.set()
        self._tell_askers(is_alive)

    def is_frozen(self) -> bool:
        """Whether it froze and is still silent. One that was just resumed gets a moment."""
        return not self._thawed.wait(_SECOND_CHANCE_SECONDS)

    def is_alive(self) -> bool:
        """Waits for the next sign of life, for as long as its patience lasts."""
        answer: concurrent.futures.Future[bool] = concurrent.futures.Future()
        self._askers.add(answer)
        self.add(answer, functools.partial(self._tell_askers, False))
        try:
            return answer.result()
        finally:
            self.remove(answer)

    def frozen_error(self) -> LostError:
        return LostError(
            f"{self._name} is frozen or cut off: it gave no sign of life for {self._timeout:g} s."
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
        while self._probes:
            self._probes.popitem()[1].cancel()
        self.heard(is_alive=False)

    def _run(self, stop: threading.Event) -> None:
        tick = min(self._timeout / 20, 0.25)
        while self._is_needed.wait() and not stop.is_set():
            began = time.monotonic()
            if stop.wait(tick):
                return
            with self._lock:
                if not self._waiting and not stop.is_set():
                    self._silence = 0.0
                    self._is_needed.clear()
                    continue
            # A tick that comes late means that this process was the one that did not run.
            self._silence += min(time.monotonic() - began, 2 * tick)
            self._send_probes()
            if self._silence > self._timeout and not stop.is_set():
                self._silence = 0.0
                self._thawed.clear()
                self._give_up()
                plain = self._probes.get(_PROBES[0][0])
                if plain is None or plain.done():  # Then no answer is left to come and thaw it.
                    self._thawed.set()

    def _send_probes(self) -> None:
        """They have no deadline, so a frozen worker answers them as soon as it runs again."""
        for part, headers in _PROBES:
            last = self._probes.get(part)
            if self._silence >= part * self._timeout and (last is None or last.done()):
                with contextlib.suppress(ValueError):  # The channel has been closed.
                    self._probes[part] = probe = self._probe(headers)
                    probe.add_done_callback(functools.partial(self._answered, bool(headers)))

    def _answered(self, is_padded: bool, probe: Any) -> None:
        if probe.cancelled():
            return
        # A proxy may refuse the padding too, in other words, and that says nothing of the worker.
        if not is_padded or probe.code() == Status.OK or "metadata size" in probe.details():
            self.heard(is_alive=not statuses.is_loss(probe))

    def _give_up(self) -> None:
        with contextlib.suppress(KeyError):
            while True:
                self._waiting.popitem()[1]()

    def _tell_askers(self, is_alive: bool) -> None:
        while self._askers:
            with contextlib.suppress(KeyError):
                self._askers.pop().set_result(is_alive)
