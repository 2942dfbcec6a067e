"""Work that a call hands back to the thread that waits for it.

A debugger has to stop on that thread, and a notebook sends only that thread's output to the cell
that is running.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

from fedlab.language import interrupts

T = TypeVar("T")

_IDLE_SECONDS = 1.0


class Errands:
    def __init__(self) -> None:
        self.failed_frames: TracebackType | None = None
        """Of the first piece of the user's code that failed in an errand, for `%debug`."""
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.current_thread()

    def serve_until(self, done: concurrent.futures.Future[Any], idle: Callable[[], None]) -> None:
        """Calls `idle` each second in which there is no errand."""
        done.add_done_callback(lambda _: self._queue.put(None))
        while True:
            try:
                errand = self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                errand = idle
            if errand is None:
                return
            errand()


current: contextvars.ContextVar[Errands | None] = contextvars.ContextVar(
    "fedlab errands", default=None
)


def post(errand: Callable[[], object]) -> None:
    """Has the waiting thread do it soon. If no thread waits, it is done here and now."""
    errands = current.get()
    if errands is None or errands._thread is threading.current_thread():
        errand()
    else:
        errands._queue.put(errand)


def run(errand: Callable[[], T]) -> T:
    """Waits for its result. If it raises, that is on the waiting thread, and ends the call."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    context = contextvars.copy_context()

    def perform() -> None:
        result = context.run(errand)
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It was interrupted.
            outcome.set_result(result)

    try:
        with interrupts.on_interrupt(outcome.cancel):
            post(perform)
            return outcome.result()
    except concurrent.futures.CancelledError:
        raise asyncio.CancelledError from None
