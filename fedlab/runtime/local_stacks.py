"""Factories of stacks that run in this process."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.executors.base import Executor
from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.federating.executor import FederatingExecutor
from fedlab.executors.federating.strategies import (
    FederatedComposingStrategy,
    FederatedResolvingStrategy,
)
from fedlab.executors.loop_thread import LoopThread
from fedlab.executors.reference_resolving import ReferenceResolvingExecutor
from fedlab.executors.thread_delegating import ThreadDelegatingExecutor
from fedlab.language.placements import CLIENTS, SERVER
from fedlab.runtime import layout
from fedlab.runtime.factories import ResourceManagingExecutorFactory
from fedlab.runtime.layout import Layout

LeafFn = Callable[[Any], Executor]


class Leaves:
    """Makes the executors at the bottom of a stack, and owns the threads that they share."""

    def __init__(self, leaf_executor_fn: LeafFn = EagerTFExecutor, threaded: bool = True) -> None:
        self._leaf_fn = leaf_executor_fn
        self.threaded = threaded
        self._server_thread = LoopThread("fedlab-server")
        self._client_threads = [
            LoopThread(f"fedlab-clients-{index}") for index in range(layout.CLIENT_THREADS)
        ]

    def for_server(self) -> Executor:
        return self._make(self._server_thread)

    def for_cohort(self, index: int) -> Executor:
        return self._make(self._client_threads[index % len(self._client_threads)])

    def _make(self, thread: LoopThread) -> Executor:
        leaf = self._leaf_fn(None)
        if not isinstance(leaf, Executor):
            raise TypeError(f"leaf_executor_fn must return an Executor, not {leaf!r}.")
        if self.threaded:
            leaf = ThreadDelegatingExecutor(leaf, _thread=thread)
        return ReferenceResolvingExecutor(leaf)

    def close(self) -> None:
        for thread in (self._server_thread, *self._client_threads):
            thread.close()


def compose(children: Sequence[Executor], leaves: Leaves, fanout: int) -> Executor:
    """Federating executors under one, with levels between them if there are over `fanout`."""
    if len(children) > fanout:
        remaining = iter(children)
        sizes = layout.split_for_fanout(len(children), fanout, fanout)
        children = [compose(list(itertools.islice(remaining, n)), leaves, fanout) for n in sizes]
    strategy = FederatedComposingStrategy.factory(
        leaves.for_server(), children, in_order=not leaves.threaded
    )
    return FederatingExecutor(strategy, leaves.for_server())


def _local_stack(num_clients: int, options: Layout, leaves: Leaves) -> Executor:
    cohort_size = options.cohort_size(num_clients)
    cohort_numbers = itertools.count()

    def group(clients: int) -> Executor:
        per_client: list[Executor] = []
        for size in options.cohorts(clients, cohort_size):
            per_client += [leaves.for_cohort(next(cohort_numbers))] * size
        strategy = FederatedResolvingStrategy.factory(
            {SERVER: leaves.for_server(), CLIENTS: per_client}, in_order=not leaves.threaded
        )
        return FederatingExecutor(strategy, leaves.for_server())

    count = -(-num_clients // options.group_size(cohort_size))
    if count <= 1:
        return ReferenceResolvingExecutor(group(num_clients))
    groups = [group(clients) for clients in layout.split_evenly(num_clients, count)]
    return ReferenceResolvingExecutor(compose(groups, leaves, options.fanout))


def _factory(options: Layout, leaves: Leaves) -> ExecutorFactory:
    def stack(cardinalities: Cardinalities) -> Executor:
        return _local_stack(
            cardinalities.get(CLIENTS, options.default_num_clients), options, leaves
        )

    factory = ResourceManagingExecutorFactory(stack)
    factory._resources.callback(leaves.close)
    return factory


def local_executor_factory(
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    *,
    leaf_executor_fn: LeafFn = EagerTFExecutor,
) -> ExecutorFactory:
    """Stacks whose leaves share a small pool of threads. The options are those of `contexts.local`.

    `leaf_executor_fn(device)` makes each leaf, and may return any executor.
    """
    options = Layout(default_num_clients, max_fanout, clients_per_thread)
    return _factory(options, Leaves(leaf_executor_fn))


def thread_debugging_executor_factory(
    default_num_clients: int = 0,
    clients_per_thread: int | None = None,
    *,
    max_fanout: int | None = None,
    leaf_executor_fn: LeafFn = EagerTFExecutor,
) -> ExecutorFactory:
    """Stacks that do everything on one thread, client after client, with no batching."""
    options = Layout(default_num_clients, max_fanout, clients_per_thread)
    return _factory(options, Leaves(leaf_executor_fn, threaded=False))
