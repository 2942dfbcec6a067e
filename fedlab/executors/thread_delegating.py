"""The executor that moves its target's work to another thread."""

import weakref
from collections.abc import Coroutine
from typing import Any

from fedlab.executors import base
from fedlab.executors.base import Executor, ExecutorValue, HeldValue
from fedlab.executors.loop_thread import LoopThread
from fedlab.language import structure


class DelegatedValue(HeldValue):
    """A value of the target, which is computed on the target's thread."""

    def __init__(self, target_value: ExecutorValue, thread: LoopThread) -> None:
        super().__init__(target_value, target_value.type_signature)
        self._thread = thread

    async def compute(self) -> Any:
        return await self._thread.run(self.internal_representation.compute())


class ThreadDelegatingExecutor(Executor):
    """Runs `target_executor` on a thread of its own."""

    def __init__(self, target_executor: Executor, *, _thread: LoopThread | None = None) -> None:
        self._target = target_executor
        # A factory lends the threads of its pool, which outlive any one executor.
        self._owns_thread = _thread is None
        self._thread = _thread or LoopThread(f"fedlab-{self._trace_id}")
        if self._owns_thread:
            weakref.finalize(self, self._thread.close)

    def describe(self) -> str:
        return f"to {self._thread.name}"

    @property
    def _batches(self) -> bool:
        return type(self) is ThreadDelegatingExecutor and self._target._batches

    async def create_value(self, value: Any, type_spec: Any = None) -> DelegatedValue:
        return await self._delegate(self._target.create_value(value, type_spec))

    async def create_call(self, fn: Any, arg: Any = None) -> DelegatedValue:
        argument = None if arg is None else _unwrap(arg)
        return await self._delegate(self._target.create_call(_unwrap(fn), argument))

    async def create_struct(self, elements: Any) -> DelegatedValue:
        struct, _ = base.own_elements(elements, DelegatedValue)
        unwrapped = structure.with_values(struct, map(_unwrap, struct))
        return await self._delegate(self._target.create_struct(unwrapped))

    async def create_selection(self, source: Any, index: int) -> DelegatedValue:
        return await self._delegate(self._target.create_selection(_unwrap(source), index))

    async def _delegate(self, operation: Coroutine[Any, Any, ExecutorValue]) -> DelegatedValue:
        return DelegatedValue(await self._thread.run(operation), self._thread)

    def close(self) -> None:
        super().close()
        if self._owns_thread:
            self._thread.close()


def _unwrap(value: Any) -> ExecutorValue:
    return base.own(value, DelegatedValue).internal_representation
