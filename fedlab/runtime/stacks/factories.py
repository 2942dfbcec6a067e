"""The factories that keep stacks between calls, and close them when their time is up."""

import collections
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Self

from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.fastpaths import switches
from fedlab.kernel.base import Executor
from fedlab.language.placements import CLIENTS
from fedlab.language.support.arguments import check_whole

MAX_CACHED_STACKS = 8


class ResourceManagingExecutorFactory(ExecutorFactory):
    """Keeps the stacks for the latest 8 numbers of clients, and closes the others.

    Args:
        executor_stack_fn: Makes a stack from cardinalities such as `{CLIENTS: 3}`.
    """

    def __init__(self, executor_stack_fn: Callable[[Cardinalities], Executor]) -> None:
        self._make = executor_stack_fn
        self._stacks: collections.OrderedDict[Hashable, Executor] = collections.OrderedDict()
        self._leases: collections.Counter[int] = collections.Counter()
        self._lock = threading.RLock()
        self._switched_off = switches.switched_off()
        self.shared_resources = contextlib.ExitStack()  # What the stacks share, such as threads.

    @classmethod
    def _over(cls, maker: ExecutorFactory) -> Self:
        """Keeps the stacks of another factory, and closes that with itself."""
        factory = cls(maker.create_executor)
        factory.shared_resources.callback(maker.close)
        return factory

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        key = cardinalities.get(CLIENTS)
        if key is not None:
            check_whole("cardinalities[CLIENTS]", key, 0)
        with self._lock:
            if (off := switches.switched_off()) != self._switched_off:  # It shapes a stack.
                self._switched_off = off
                self._clean_up_all()
            if key not in self._stacks:
                self._keep(key, self._make(cardinalities))
            self._stacks.move_to_end(key)
            return self._stacks[key]

    def _keep(self, key: Hashable, stack: Executor) -> None:
        with self._lock:
            self._stacks.setdefault(key, stack)
            if len(self._stacks) > MAX_CACHED_STACKS:
                self._close_if_unused(self._stacks.popitem(last=False)[1])

    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        with self._lock:
            stack = self._stacks.pop(cardinalities.get(CLIENTS), None)
            if stack is not None:
                self._close_if_unused(stack)

    def _clean_up_all(self) -> None:
        with self._lock:
            while self._stacks:
                self._close_if_unused(self._stacks.popitem()[1])

    def close(self) -> None:
        self._clean_up_all()
        self.shared_resources.close()

    @contextlib.contextmanager
    def lease(self, cardinalities: Cardinalities) -> Iterator[Executor]:
        with contextlib.ExitStack() as lease:
            with self._lock:
                stack = self.create_executor(cardinalities)
                lease.enter_context(self._held(stack))
            yield stack

    @contextlib.contextmanager
    def _held(self, stack: Executor) -> Iterator[None]:
        with self._lock:
            self._leases[id(stack)] += 1
        try:
            yield
        finally:
            with self._lock:
                self._leases[id(stack)] -= 1
                if not self._leases[id(stack)]:
                    del self._leases[id(stack)]
                self._close_if_unused(stack)

    def _close_if_unused(self, stack: Executor) -> None:
        if not self._leases[id(stack)] and all(stack is not kept for kept in self._stacks.values()):
            self._close(stack)

    def _close(self, stack: Executor) -> None:
        stack.close()


class ReconstructOnChangeExecutorFactory(ResourceManagingExecutorFactory):
    """Builds its stacks again whenever something that it asks about has changed.

    Args:
        underlying_stack: A factory, or a function from cardinalities to an executor.
        change_query: Gets the cardinalities. A new answer discards all stacks.
    """

    def __init__(
        self,
        underlying_stack: ExecutorFactory | Callable[[Cardinalities], Executor],
        change_query: Callable[[Cardinalities], object] = dict,
    ) -> None:
        self._underlying = (
            underlying_stack if isinstance(underlying_stack, ExecutorFactory) else None
        )
        super().__init__(self._rebuild if self._underlying else underlying_stack)  # type: ignore[arg-type]
        if self._underlying:
            self.shared_resources.callback(self._underlying.close)
        self._query = change_query
        self._answer: object = None

    def _rebuild(self, cardinalities: Cardinalities) -> Executor:
        assert self._underlying
        self._underlying.clean_up_executor(cardinalities)  # It may have kept the old stack.
        return self._underlying.create_executor(cardinalities)

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        with self._lock:
            answer = self._query(cardinalities)
            if answer != self._answer:
                self._answer = answer
                self._clean_up_all()
            return super().create_executor(cardinalities)
