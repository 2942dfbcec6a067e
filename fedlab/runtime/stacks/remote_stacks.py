"""Factories of stacks whose clients are in workers."""

import concurrent.futures
import contextlib
from collections.abc import Sequence
from typing import Any

import grpc

from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.forwarding import ForwardingExecutor
from fedlab.kernel.base import Executor
from fedlab.language.errors import CardinalityError
from fedlab.language.placements import CLIENTS
from fedlab.remote.stubs import RemoteExecutorGrpcStub, RemoteExecutorStub
from fedlab.runtime.stacks import layout
from fedlab.runtime.stacks.client_assignment import Topology
from fedlab.runtime.stacks.composing import ComposingExecutorFactory
from fedlab.runtime.stacks.factories import ResourceManagingExecutorFactory
from fedlab.runtime.stacks.leaves import UnplacedExecutorFactory
from fedlab.runtime.stacks.remote_factory import RemoteExecutorFactory


def remote_executor_factory(
    channels: Sequence[grpc.Channel],
    rpc_mode: str = "REQUEST_REPLY",
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """Creates an executor factory that runs clients in workers, given a gRPC channel to each.

    Args:
        channels: One channel for each worker. Closing the factory leaves them open.
        rpc_mode: `"REQUEST_REPLY"` makes one gRPC call for each operation. `"STREAMING"` sends
            them all on one stream.
        thread_pool_executor: The threads on which a stub of your own waits for its replies. By
            default the factory makes a pool.
        dispose_batch_size: How many dropped values a worker is told to free at once.
        max_fanout: The most workers under one aggregator in this process. The default is 100.
        default_num_clients: The number of clients in a call whose arguments do not give one.

    Returns:
        A factory for an `ExecutionContext`.
    """
    stubs = [
        RemoteExecutorGrpcStub(channel, name=f"worker {index}", rpc_mode=rpc_mode)
        for index, channel in enumerate(channels)
    ]
    options = layout.Layout(default_num_clients, max_fanout)
    factory = RemoteExecutorFactory(
        Topology(stubs), options, thread_pool_executor, dispose_batch_size
    )
    for stub in stubs:
        factory.shared_resources.callback(stub.close)
    return factory


def remote_executor_factory_from_stubs(
    stubs: Sequence[RemoteExecutorStub],
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """Creates an executor factory that runs clients in workers, given a stub for each.

    The server runs in this process. The clients are spread evenly over the workers that are ready,
    and a worker that would get no client is left out.

    Args:
        stubs: One stub for each worker.
        thread_pool_executor: The threads on which a stub of your own waits for its replies. By
            default the factory makes a pool.
        dispose_batch_size: How many dropped values a worker is told to free at once.
        max_fanout: The most workers under one aggregator in this process. The default is 100.
        default_num_clients: The number of clients in a call whose arguments do not give one.

    Returns:
        A factory for an `ExecutionContext`.
    """
    options = layout.Layout(default_num_clients, max_fanout)
    return RemoteExecutorFactory(
        Topology(list(stubs)), options, thread_pool_executor, dispose_batch_size
    )


def worker_pool_executor_factory(
    executors: Sequence[Executor], max_fanout: int | None = None
) -> ExecutorFactory:
    """Creates an executor factory that runs clients on executors that you made.

    The factory serves one number of clients at a time.

    Args:
        executors: Each holds a fixed number of clients, except a `RemoteExecutor` on which
            `set_cardinalities` was not called. Those share the remaining clients evenly. Closing
            the factory closes them all.
        max_fanout: The most executors under one aggregator. The default is 100.

    Returns:
        A factory for an `ExecutionContext`.
    """
    if not executors:
        raise ValueError("`executors` must hold at least one executor, got none.")
    free = [e for e in executors if e.num_clients is None and hasattr(e, "set_cardinalities")]
    fixed = [PoolMember(executor) for executor in executors if executor not in free]

    def workers(cardinalities: Cardinalities) -> list[Executor]:
        factory._clean_up_all()
        held = sum(executor.num_clients or 0 for executor in fixed)
        left_over = cardinalities.get(CLIENTS, held) - held
        if left_over < 0 or (left_over and not free):
            raise CardinalityError(
                f"This pool holds {held} clients, but the call has {held + left_over}."
            )
        return [*fixed, *_spread(left_over, free)]

    composing = ComposingExecutorFactory(
        max_fanout=layout.Layout(0, max_fanout).fanout,
        unplaced_ex_factory=UnplacedExecutorFactory(),
        flat_stack_fn=workers,
    )
    factory = ResourceManagingExecutorFactory._over(composing)
    for executor in executors:
        factory.shared_resources.callback(executor.close)
    return factory


class PoolMember(ForwardingExecutor):
    """Keeps an executor open when a stack that used it is closed."""

    def close(self) -> None:
        pass


def _spread(clients: int, workers: Sequence[Any]) -> list[Executor]:
    """The workers that got clients."""
    used = workers[:clients]
    with contextlib.ExitStack() as on_error:
        for worker, size in zip(used, layout.split_evenly(clients, len(used)), strict=True):
            worker.set_cardinalities({CLIENTS: size})
            on_error.callback(worker.close)
        on_error.pop_all()
    return list(used)
