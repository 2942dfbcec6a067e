"""Stopping work that asyncio cannot cancel: a running graph, or a call to a worker."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator

from fedlab.kernel import call_state


class Interrupt:
    """Stops one call. Any thread may fire it."""

    def __init__(self) -> None:
        self.fired = False
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    def install(self) -> None:
        """Makes it cover the running task, and whatever that starts."""
        call_state.update(interrupts=(self,))

    def install_within(self) -> None:
        """The same for one part of a call, which the call's own interrupt still stops."""
        call_state.update(interrupts=(*call_state.current().interrupts, self))

    def fire(self) -> None:
        with self._lock:
            self.fired = True
            callbacks = list(self._callbacks)
        for callback in callbacks:
            callback()


def check() -> None:
    """Ends the running task if its call, or its part of the call, was interrupted."""
    for interrupt in call_state.current().interrupts:
        if interrupt.fired:
            raise asyncio.CancelledError


@contextlib.contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop`, from another thread, if the call is interrupted during the block."""
    covering = call_state.current().interrupts
    for interrupt in covering:
        with interrupt._lock:
            interrupt._callbacks.append(stop)
    try:
        if any(interrupt.fired for interrupt in covering):
            stop()
        check()
        yield
    finally:
        for interrupt in covering:
            with interrupt._lock:
                interrupt._callbacks.remove(stop)
