"""Settings that hold inside a `with` block."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class AmbientStack(Generic[T]):
    """A stack that each thread and asyncio task has for itself.

    Python starts a thread with no context variables. So that a thread pool used inside a `with`
    block is covered by it, another thread's blocks lie inside those of the main thread.
    """

    def __init__(self, name: str) -> None:
        self._own: contextvars.ContextVar[tuple[T, ...]] = contextvars.ContextVar(name, default=())
        # Whether `_own` began on another thread. If not, it has the main thread's blocks already.
        self._is_of_thread = contextvars.ContextVar(f"{name} of a thread", default=False)
        self._of_main_thread: tuple[T, ...] = ()

    def items(self) -> tuple[T, ...]:
        """What is in force here, outermost first."""
        own = self._own.get()
        if own and not self._is_of_thread.get():
            return own
        return own if _on_main_thread() else (*self._of_main_thread, *own)

    @contextlib.contextmanager
    def push(self, item: T) -> Iterator[T]:
        shared = _on_main_thread()
        if not self._own.get():
            self._is_of_thread.set(not shared)
        self._own.set((*self._own.get(), item))
        if shared:
            self._of_main_thread += (item,)
        try:
            yield item
        finally:
            # Not `reset`: a block may begin in one notebook cell and end in another.
            self._own.set(_without_last(self._own.get(), item))
            if shared:
                self._of_main_thread = _without_last(self._of_main_thread, item)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _without_last(items: tuple[T, ...], item: T) -> tuple[T, ...]:
    for position in reversed(range(len(items))):
        if items[position] is item:
            return items[:position] + items[position + 1 :]
    return items
