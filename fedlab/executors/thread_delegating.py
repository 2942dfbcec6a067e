"""The executor that moves its target's work to another thread."""

import weakref
from collections.abc import Awaitable, Coroutine
from typing import Any

from fedlab.executors.forwarding import ForwardingExecutor
from fedlab.executors.loop_thread import LoopThread
from fedlab.kernel import call_state
from fedlab.kernel.base import Executor
from fedlab.kernel.leaf import LeafExecutor
from fedlab.language import ir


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
        # The way to a thread and back takes longer than a leaf's other operations.
        self._hands_over_only_calls = (
            not self._owns_thread
            and isinstance(target_executor, LeafExecutor)
            and target_executor.only_calls_wait
        )
        if self._owns_thread:
            weakref.finalize(self, self._thread.close)

    def describe(self) -> str:
        return f"to {self._thread.name}"

    @property
    def client_mapper(self) -> type | None:  # type: ignore[override]
        return self._target.client_mapper

    @property
    def only_calls_wait(self) -> bool:  # type: ignore[override]
        return self._hands_over_only_calls

    def _run(
        self, operation: Coroutine[Any, Any, Any], subject: Any = None, is_call: bool = False
    ) -> Awaitable[Any]:
        if not self._hands_over_only_calls:
            return self._thread.run(operation)
        if is_call:
            stays = self._call_stays(getattr(subject, "internal_representation", None))
        else:
            leaf: Any = self._target
            stays = not isinstance(subject, ir.CompiledComputation) or leaf.is_short(subject)
        return operation if stays else self._thread.run_at_once(operation)

    def _call_stays(self, function: object) -> bool:
        leaf: Any = self._target
        # Clients work side by side, but nobody works beside the server.
        is_alone = call_state.current_site().placement != "clients"
        return (is_alone and leaf.is_short(function)) or leaf.goes_to_the_caller(function)

    def close(self) -> None:
        super().close()
        if self._owns_thread:
            self._thread.close()
