"""A named thread that runs an event loop of its own."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from fedlab.language.support.coroutines import at_once

T = TypeVar("T")

_JOIN_SECONDS = 5.0


class LoopThread:
    """Starts at first use. Work that is sent to it keeps the sender's context variables."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._lock = threading.RLock()  # The garbage collector may close it at any point.

    def _loop(self) -> asyncio.AbstractEventLoop:
        if self._running is None:
            # A loop keeps the context in which it was made, and that may hold a whole trace.
            loop = contextvars.Context().run(asyncio.new_event_loop)
            loop.set_task_factory(_guarded_task)
            thread = threading.Thread(target=_serve, args=(loop,), name=self.name, daemon=True)
            thread.start()
            self._running = loop, thread
        return self._running[0]

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        with self._lock:
            return asyncio.run_coroutine_threadsafe(work, self._loop())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self.submit(work))

    def run_at_once(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """As `run`, for work that awaits nothing, and so needs no task."""
        result = asyncio.get_running_loop().create_future()
        with self._lock:
            self._loop().call_soon_threadsafe(_perform, work, result)
        return result

    def close(self) -> None:
        """Cancels its work and ends the thread. Using it again starts a new one."""
        with self._lock:
            running, self._running = self._running, None
        if running:
            loop, thread = running
            loop.call_soon_threadsafe(loop.stop)
            if thread is not threading.current_thread():
                thread.join(_JOIN_SECONDS)


def _perform(work: Coroutine[Any, Any, T], result: asyncio.Future[T]) -> None:
    def settle(how: Callable[[Any], object], outcome: object) -> None:
        if not result.done():
            how(outcome)

    if result.cancelled():
        work.close()
        return
    outcome: tuple[Callable[[Any], object], object]
    try:
        outcome = result.set_result, at_once(_guarded(work))
    except asyncio.CancelledError:
        outcome = result.cancel, None
    except Exception as error:
        outcome = result.set_exception, error
    with contextlib.suppress(RuntimeError):  # The sender's loop has been closed meanwhile.
        result.get_loop().call_soon_threadsafe(settle, *outcome)


def _guarded_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(_guarded(work), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # It may be cancelled before it starts.
    return task


async def _guarded(work: Coroutine[Any, Any, T]) -> T:
    """A task that calls `sys.exit()` would end the loop, and all who use it would wait for ever."""
    try:
        return await work
    except (Exception, asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        raise RuntimeError(f"An executor or a data backend raised {error!r}.") from error


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    while tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
    loop.close()
