"""The executor that moves its target's work to another thread."""

import weakref
from collections.abc import Coroutine
from typing import Any

from fedlab.executors.forwarding import ForwardingExecutor
from fedlab.executors.loop_thread import LoopThread
from fedlab.kernel.base import Executor


class ThreadDelegatingExecutor(ForwardingExecutor):
    """Runs each operation of its target on a thread of its own.

    Args:
        target_executor: The executor that does the work.
    """

    def __init__(self, target_executor: Executor, *, _thread: LoopThread | None = None) -> None:
        super().__init__(target_executor)
        # A factory lends the threads of its pool, which outlive any one executor.
        self._owns_thread = _thread is None
        self._thread = _thread or LoopThread(f"fedlab-{self.trace_id}")
        if self._owns_thread:
            weakref.finalize(self, self._thread.close)

    def describe(self) -> str:
        return f"to {self._thread.name}"

    @property
    def client_mapper(self) -> type | None:  # type: ignore[override]
        return self._target.client_mapper

    async def _run(self, operation: Coroutine[Any, Any, Any]) -> Any:
        return await self._thread.run(operation)

    def close(self) -> None:
        super().close()
        if self._owns_thread:
            self._thread.close()
