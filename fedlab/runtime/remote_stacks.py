"""Factories of stacks whose clients are in workers."""

import concurrent.futures
import warnings
from collections.abc import Sequence

import grpc

from fedlab.executors.base import Executor
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.reference_resolving import ReferenceResolvingExecutor
from fedlab.language.errors import RetryableError
from fedlab.language.placements import CLIENTS
from fedlab.remote.executor import RemoteExecutor
from fedlab.remote.stubs import RemoteExecutorGrpcStub, RemoteExecutorStub
from fedlab.runtime import layout, local_stacks
from fedlab.runtime.factories import ReconstructOnChangeExecutorFactory, check_count


def remote_executor_factory(
    channels: Sequence[grpc.Channel],
    *,
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """`remote_executor_factory_from_stubs`, for a gRPC channel to each worker."""
    return remote_executor_factory_from_stubs(
        [RemoteExecutorGrpcStub(channel, name=f"worker {i}") for i, channel in enumerate(channels)],
        thread_pool_executor=thread_pool_executor,
        dispose_batch_size=dispose_batch_size,
        max_fanout=max_fanout,
        default_num_clients=default_num_clients,
    )


def remote_executor_factory_from_stubs(
    stubs: Sequence[RemoteExecutorStub],
    *,
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """Stacks with the server in this process, and the clients spread over the ready workers.

    A worker that would get no client is left out.
    """
    if not stubs:
        raise ValueError("A remote context needs at least one worker, but got none.")
    check_count("dispose_batch_size", dispose_batch_size, 1)
    options = layout.Layout(default_num_clients, max_fanout)
    leaves = local_stacks.Leaves()
    pool = thread_pool_executor or concurrent.futures.ThreadPoolExecutor(
        max(4, 2 * len(stubs)), thread_name_prefix="fedlab-requests"
    )
    ready = list(stubs)

    def find_ready() -> tuple[int, ...]:
        found = [stub for stub in stubs if stub.is_ready]
        if found and (lost := [stub for stub in ready if stub not in found]):
            message = f"Cannot reach {_names(lost)}; the clients go to {_names(found)}."
            warnings.warn(message, stacklevel=1)
        ready[:] = found
        return tuple(map(id, found))

    def stack(cardinalities: Cardinalities) -> Executor:
        if not ready:
            raise RetryableError(f"No worker can be reached: tried {_names(stubs)}.")
        sizes = layout.split_evenly(cardinalities.get(CLIENTS, default_num_clients), len(ready))
        workers = [RemoteExecutor(stub, pool, dispose_batch_size) for stub in ready]
        try:
            for worker, size in zip(workers, sizes, strict=True):
                if size:
                    worker.set_cardinalities({CLIENTS: size})
        except BaseException:
            for worker in workers:
                worker.close()
            raise
        used = [worker for worker in workers if worker.num_clients]
        return ReferenceResolvingExecutor(local_stacks.compose(used, leaves, options.fanout))

    factory = ReconstructOnChangeExecutorFactory(stack, find_ready)
    factory._resources.callback(leaves.close)
    if thread_pool_executor is None:
        factory._resources.callback(pool.shutdown, cancel_futures=True)
    return factory


def _names(stubs: Sequence[RemoteExecutorStub]) -> str:
    return ", ".join(stub.name for stub in stubs)
