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

from fedlab.kernel import call_state, interrupts

T = TypeVar("T")

_IDLE_SECONDS = 1.0


class CallerThreadQueue:
    def __init__(self) -> None:
        self.failed_frames: TracebackType | None = None
        """Of the first piece of the user's code that failed on this thread, for `%debug`."""
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.current_thread()

    def serve_until(self, done: concurrent.futures.Future[Any], idle: Callable[[], None]) -> None:
        """Calls `idle` each second in which there is no task."""
        done.add_done_callback(lambda _: self._queue.put(None))
        while True:
            try:
                task = self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                task = idle
            if task is None:
                return
            task()


def post(task: Callable[[], object]) -> None:
    """Has the waiting thread do it soon. If no thread waits, it is done here and now."""
    caller = call_state.current().caller
    if caller is None or caller._thread is threading.current_thread():
        task()
    else:
        caller._queue.put(task)


def run(task: Callable[[], T]) -> T:
    """Waits for its result. If it raises, that is on the waiting thread, and ends the call."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    context = contextvars.copy_context()

    def perform() -> None:
        result = context.run(task)
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It was interrupted.
            outcome.set_result(result)

    try:
        with interrupts.on_interrupt(outcome.cancel):
            post(perform)
            return outcome.result()
    except concurrent.futures.CancelledError:
        raise asyncio.CancelledError from None
