"""Factories of stacks whose clients are in workers."""

import concurrent.futures
import contextlib
import warnings
from collections.abc import Callable, Sequence

import grpc

from fedlab.executors.base import Executor
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.forwarding import ForwardingExecutor
from fedlab.language.errors import CardinalityError, RetryableError
from fedlab.language.placements import CLIENTS
from fedlab.remote.executor import RemoteExecutor
from fedlab.remote.stubs import RemoteExecutorGrpcStub, RemoteExecutorStub
from fedlab.runtime import layout
from fedlab.runtime.composing import ComposingExecutorFactory
from fedlab.runtime.factories import (
    ReconstructOnChangeExecutorFactory,
    ResourceManagingExecutorFactory,
    check_count,
)
from fedlab.runtime.leaves import UnplacedExecutorFactory


def remote_executor_factory(
    channels: Sequence[grpc.Channel],
    rpc_mode: str = "REQUEST_REPLY",
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
) -> ExecutorFactory:
    """`remote_executor_factory_from_stubs`, for a gRPC channel to each worker."""
    if not isinstance(rpc_mode, str) or rpc_mode.upper() != "REQUEST_REPLY":
        raise ValueError(
            f"rpc_mode must be 'REQUEST_REPLY', the only one there is, not {rpc_mode!r}."
        )
    return remote_executor_factory_from_stubs(
        [RemoteExecutorGrpcStub(channel, name=f"worker {i}") for i, channel in enumerate(channels)],
        thread_pool_executor=thread_pool_executor,
        dispose_batch_size=dispose_batch_size,
        max_fanout=max_fanout,
        default_num_clients=default_num_clients,
    )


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
    if not stubs:
        raise ValueError("A remote context needs at least one worker, but got none.")
    check_count("dispose_batch_size", dispose_batch_size, 1)
    options = layout.Layout(default_num_clients, max_fanout)
    pool = thread_pool_executor or concurrent.futures.ThreadPoolExecutor(
        max(4, 2 * len(stubs)), thread_name_prefix="fedlab-requests"
    )
    ready = list(stubs)

    def find_ready(_: Cardinalities) -> tuple[int, ...]:
        found = [stub for stub in stubs if stub.is_ready]
        if found and (lost := [stub for stub in ready if stub not in found]):
            message = f"Cannot reach {_names(lost)}; the clients go to {_names(found)}."
            # This runs on the runtime's thread, which has no line of the user's to cite.
            warnings.warn_explicit(message, UserWarning, "fedlab", 0)
        ready[:] = found
        return tuple(map(id, found))

    def workers(cardinalities: Cardinalities) -> list[Executor]:
        if not ready:
            raise RetryableError(f"No worker can be reached: tried {_names(stubs)}.")
        executors = [RemoteExecutor(stub, pool, dispose_batch_size) for stub in ready]
        return _spread(cardinalities.get(CLIENTS, default_num_clients), executors)

    factory = ReconstructOnChangeExecutorFactory(_composing(workers, options), find_ready)
    if thread_pool_executor is None:
        factory._resources.callback(pool.shutdown, cancel_futures=True)
    return factory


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

    factory = ResourceManagingExecutorFactory._over(
        _composing(workers, layout.Layout(0, max_fanout))
    )
    for executor in executors:
        factory._resources.callback(executor.close)
    return factory


class PoolMember(ForwardingExecutor):
    """Keeps an executor open when a stack that used it is closed."""

    def close(self) -> None:
        pass


def _composing(
    workers: Callable[[Cardinalities], Sequence[Executor]], options: layout.Layout
) -> ExecutorFactory:
    return ComposingExecutorFactory(
        max_fanout=options.fanout,
        unplaced_ex_factory=UnplacedExecutorFactory(),
        flat_stack_fn=workers,
    )


def _spread(clients: int, workers: Sequence[RemoteExecutor]) -> list[Executor]:
    """The workers that got clients."""
    used = workers[:clients]
    with contextlib.ExitStack() as on_error:
        for worker, size in zip(used, layout.split_evenly(clients, len(used)), strict=True):
            worker.set_cardinalities({CLIENTS: size})
            on_error.callback(worker.close)
        on_error.pop_all()
    return list(used)


def _names(stubs: Sequence[RemoteExecutorStub]) -> str:
    return ", ".join(stub.name for stub in stubs)
