"""Stopping work that asyncio cannot cancel: a running graph, or a call to a worker."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator


class Interrupt:
    """One call's stop switch. Any thread may fire it."""

    def __init__(self) -> None:
        self.fired = False
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    def install(self) -> None:
        """Makes it cover the running task, and whatever that starts."""
        _current.set((self,))

    def install_within(self) -> None:
        """The same for one part of a call, which the call's own switch still stops."""
        _current.set((*_current.get(), self))

    def fire(self) -> None:
        with self._lock:
            self.fired = True
            callbacks = list(self._callbacks)
        for callback in callbacks:
            callback()


_current: contextvars.ContextVar[tuple[Interrupt, ...]] = contextvars.ContextVar(
    "fedlab interrupts", default=()
)


def check() -> None:
    """Ends the running task if its call, or its part of the call, was interrupted."""
    for interrupt in _current.get():
        if interrupt.fired:
            raise asyncio.CancelledError


@contextlib.contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop`, from another thread, if the call is interrupted during the block."""
    covering = _current.get()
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
