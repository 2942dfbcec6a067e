"""Which workers are ready: all are asked side by side, and a frozen one is waited for only once."""

import contextlib
import threading
import time
from collections.abc import Sequence

from fedlab.remote.background import in_background
from fedlab.remote.stubs import DEFAULT_HEARTBEAT_TIMEOUT, RemoteExecutorStub

_GRACE_SECONDS = 0.25  # For a worker that was silent last time.
_QUICK_SECONDS = 1.0
_LEAST_SECONDS = 0.02


def heartbeat_timeout(timeout: float) -> float:
    """The silence after which a worker counts as frozen. It leaves time for a retry."""
    return min(DEFAULT_HEARTBEAT_TIMEOUT, timeout / 2)


class _Probe:
    """One question to one worker. It goes on after its asker has stopped waiting."""

    def __init__(self, stub: RemoteExecutorStub, was_silent: bool) -> None:
        self.began = time.monotonic()
        self.was_silent = was_silent
        self.answer = in_background(self._ask, stub)

    def _ask(self, stub: RemoteExecutorStub) -> bool:
        is_ready = stub.is_ready
        # A dead worker's port refuses at once, so asking it costs nothing.
        self.was_silent = not is_ready and time.monotonic() - self.began > _GRACE_SECONDS
        return is_ready

    def wait(self, quick: bool) -> bool:
        seconds = None
        if quick or self.was_silent:
            allowed = _QUICK_SECONDS if quick else _GRACE_SECONDS
            seconds = max(_LEAST_SECONDS, self.began + allowed - time.monotonic())
        with contextlib.suppress(TimeoutError):
            return self.answer.result(seconds)
        self.was_silent = True
        return False


class WorkerHealth:
    """Checks which workers are ready, and remembers which were silent last time."""

    def __init__(self, stubs: Sequence[RemoteExecutorStub]) -> None:
        self.stubs = stubs
        self._probes: dict[RemoteExecutorStub, _Probe] = {}
        self._lock = threading.Lock()

    def check(self, quick: bool = False) -> frozenset[RemoteExecutorStub]:
        """Returns the ready workers. `quick` waits less, for when one is known to be lost."""
        with self._lock:
            for stub in self.stubs:
                last = self._probes.get(stub)
                if last is None or last.answer.done():
                    self._probes[stub] = _Probe(stub, last is not None and last.was_silent)
            probes = dict(self._probes)
        return frozenset(stub for stub, probe in probes.items() if probe.wait(quick))

    def reset(self, stub: RemoteExecutorStub) -> None:
        """Forgets that a worker was silent."""
        with self._lock:
            self._probes.pop(stub, None)
