"""Factories of stacks whose clients are in workers."""

import concurrent.futures
import contextlib
from collections.abc import Sequence

import grpc

from fedlab.executors.base import Executor
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.forwarding import ForwardingExecutor
from fedlab.language.errors import CardinalityError
from fedlab.language.placements import CLIENTS
from fedlab.remote.executor import RemoteExecutor
from fedlab.remote.stubs import RemoteExecutorGrpcStub, RemoteExecutorStub
from fedlab.runtime import layout
from fedlab.runtime.client_assignment import Topology
from fedlab.runtime.composing import ComposingExecutorFactory
from fedlab.runtime.factories import (
    ResourceManagingExecutorFactory,
)
from fedlab.runtime.leaves import UnplacedExecutorFactory
from fedlab.runtime.remote_factory import RemoteExecutorFactory


def remote_executor_factory(
    channels: Sequence[grpc.Channel],
    rpc_mode: str = "REQUEST_REPLY",
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """`remote_executor_factory_from_stubs`, for a gRPC channel to each worker."""
    stubs = [
        RemoteExecutorGrpcStub(channel, name=f"worker {index}", rpc_mode=rpc_mode)
        for index, channel in enumerate(channels)
    ]
    options = layout.Layout(default_num_clients, max_fanout)
    factory = RemoteExecutorFactory(
        Topology(stubs), options, thread_pool_executor, dispose_batch_size
    )
    for stub in stubs:
        factory._resources.callback(stub.close)
    return factory


def remote_executor_factory_from_stubs(
    stubs: Sequence[RemoteExecutorStub],
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """Stacks with the server in this process, and the clients spread over the ready workers.

    A worker that would get no client is left out.
    """
    options = layout.Layout(default_num_clients, max_fanout)
    return RemoteExecutorFactory(
        Topology(list(stubs)), options, thread_pool_executor, dispose_batch_size
    )


def worker_pool_executor_factory(
    executors: Sequence[Executor], max_fanout: int | None = None
) -> ExecutorFactory:
    """Stacks over executors that you made.

    A `RemoteExecutor` with no cardinalities gets an even share of the clients that the others, each
    of which holds a fixed number, leave over. It serves one count of clients at a time.
    """
    if not executors:
        raise ValueError("A worker pool needs at least one executor, but got none.")
    free = [e for e in executors if isinstance(e, RemoteExecutor) and e.num_clients is None]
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
        factory._resources.callback(executor.close)
    return factory


class PoolMember(ForwardingExecutor):
    """Keeps an executor open when a stack that used it is closed."""

    def close(self) -> None:
        pass


def _spread(clients: int, workers: Sequence[RemoteExecutor]) -> list[Executor]:
    """The workers that got clients."""
    used = workers[:clients]
    with contextlib.ExitStack() as on_error:
        for worker, size in zip(used, layout.split_evenly(clients, len(used)), strict=True):
            worker.set_cardinalities({CLIENTS: size})
            on_error.callback(worker.close)
        on_error.pop_all()
    return list(used)
