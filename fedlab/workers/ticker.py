"""Keeps a widget fresh while a cell runs, when the kernel does not hear its page."""

import threading
import time
from collections.abc import Callable
from typing import Any

_TICK_SECONDS = 0.5
_ABANDONED_SECONDS = 10.0


class CellTicker:
    """Calls `tick` on a thread that lasts for one cell, until `tick` returns False.

    It lets go of the shell once the page has stopped asking.
    """

    def __init__(self, shell: Any, tick: Callable[[], object]) -> None:
        self._events, self._tick = shell.events, tick
        self._hooks = {"pre_run_cell": self._cell_begins, "post_run_cell": self._cell_ends}
        self._running: tuple[threading.Thread, threading.Event] | None = None
        self._is_hooked = False
        self.renew()
        self._cell_begins()  # It is made in a cell, which may go on to make calls.

    def renew(self) -> None:
        """The page has been heard from."""
        self._quiet_since = time.monotonic()
        self._hook(True)

    def close(self) -> None:
        self._hook(False)
        self._cell_ends()

    def _hook(self, is_wanted: bool) -> None:
        if is_wanted != self._is_hooked:
            self._is_hooked = is_wanted
            for event, hook in self._hooks.items():
                (self._events.register if is_wanted else self._events.unregister)(event, hook)

    def _cell_begins(self, info: Any = None) -> None:
        if time.monotonic() - self._quiet_since > _ABANDONED_SECONDS:
            self.close()
        elif self._running is None:
            stop = threading.Event()
            thread = threading.Thread(
                target=self._run, args=(stop,), name="fedlab-monitor", daemon=True
            )
            self._running = thread, stop
            thread.start()

    def _cell_ends(self, result: Any = None) -> None:
        running, self._running = self._running, None
        if running:
            running[1].set()
            running[0].join()
        self._quiet_since = time.monotonic()  # The page could not be heard until now.

    def _run(self, stop: threading.Event) -> None:
        while not stop.wait(_TICK_SECONDS) and self._tick():
            pass
