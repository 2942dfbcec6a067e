"""Contexts that run local code with TensorFlow."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Sequence

import grpc

from fedlab import contexts
from fedlab.backends._setters import setter
from fedlab.compiler.native_form import transform_to_native_form
from fedlab.graphs import tf
from fedlab.runtime import presets
from fedlab.runtime.contexts import AsyncExecutionContext, ExecutionContext
from fedlab.runtime.stacks.remote_stacks import remote_executor_factory


def _local(name: str, kind: type[presets.C], caching: bool = False) -> Callable[..., presets.C]:
    def create(
        default_num_clients: int = 0,
        max_fanout: int | None = None,
        clients_per_thread: int | None = None,
        server_tf_device: tf.config.LogicalDevice | str | None = None,
        client_tf_devices: Sequence[tf.config.LogicalDevice | str] | None = (),
        reference_resolving_clients: bool = True,
        *,
        max_concurrent_computation_calls: int = -1,
        stream_structs: bool = False,
    ) -> presets.C:
        """Makes a context that runs the clients in this process.

        Args:
            default_num_clients: The number of clients when no argument gives it.
            max_fanout: As for `fl.contexts.local`.
            clients_per_thread: As for `fl.contexts.local`.
            server_tf_device: The logical TensorFlow device of the server.
            client_tf_devices: The logical devices that the clients' executors take in turn.
            reference_resolving_clients: As for `fl.framework.local_executor_factory`.
            max_concurrent_computation_calls: Has no effect. It tunes TFF's C++ runtime.
            stream_structs: Has no effect. It tunes TFF's C++ runtime.

        Returns:
            The context. The `caching` function puts a `CachingExecutor` above each leaf executor.
            With the `async` functions, a call returns a coroutine.
        """
        return presets.local(
            kind,
            caching=caching,
            default_num_clients=default_num_clients,
            max_fanout=max_fanout,
            clients_per_thread=clients_per_thread,
            server_tf_device=server_tf_device,
            client_tf_devices=client_tf_devices,
            reference_resolving_clients=reference_resolving_clients,
        )

    create.__name__ = create.__qualname__ = name
    create.__annotations__["return"] = kind
    return create


create_local_execution_context = _local("create_local_execution_context", ExecutionContext)
create_local_caching_execution_context = _local(
    "create_local_caching_execution_context", ExecutionContext, caching=True
)
create_local_async_python_execution_context = _local(
    "create_local_async_python_execution_context", AsyncExecutionContext
)


def create_thread_debugging_execution_context(
    default_num_clients: int = 0, clients_per_thread: int | None = None
) -> ExecutionContext:
    """Makes the context of `fl.contexts.thread_debug`, which runs one client after another.

    Args:
        default_num_clients: The number of clients when no argument gives it.
        clients_per_thread: As for `fl.contexts.local`.

    Returns:
        The context.
    """
    return contexts.thread_debug(
        default_num_clients=default_num_clients, clients_per_thread=clients_per_thread
    )


def create_sizing_execution_context(
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Makes the context of `fl.contexts.sizing`, which counts the tensors that are sent.

    Args:
        default_num_clients: The number of clients when no argument gives it.
        max_fanout: As for `fl.contexts.local`.
        clients_per_thread: As for `fl.contexts.local`.

    Returns:
        The context.
    """
    return contexts.sizing(
        default_num_clients=default_num_clients,
        max_fanout=max_fanout,
        clients_per_thread=clients_per_thread,
    )


def create_remote_execution_context(
    channels: Sequence[grpc.Channel],
    thread_pool_executor: concurrent.futures.Executor | None = None,
    dispose_batch_size: int = 20,
    max_fanout: int | None = None,
    default_num_clients: int = 0,
    *,
    rpc_mode: str = "REQUEST_REPLY",
) -> ExecutionContext:
    """Makes a context that runs the clients in workers that are already running.

    Args:
        channels: A gRPC channel to each worker's `ExecutorService`.
        thread_pool_executor: As for `fl.framework.remote_executor_factory`.
        dispose_batch_size: How many unused values a worker is told to free at once.
        max_fanout: As for `fl.contexts.local`.
        default_num_clients: The number of clients when no argument gives it.
        rpc_mode: `"REQUEST_REPLY"` for one call for each operation, or `"STREAMING"` for one
            stream.

    Returns:
        The context.
    """
    factory = remote_executor_factory(
        channels,
        rpc_mode,
        thread_pool_executor,
        dispose_batch_size,
        max_fanout,
        default_num_clients,
    )
    context = ExecutionContext(factory, transform_to_native_form)
    return context.with_description("remote", "in workers, over gRPC", workers=len(channels))


set_local_execution_context = setter(create_local_execution_context)
set_local_caching_execution_context = setter(create_local_caching_execution_context)
set_local_async_python_execution_context = setter(create_local_async_python_execution_context)
set_thread_debugging_execution_context = setter(create_thread_debugging_execution_context)
set_sizing_execution_context = setter(create_sizing_execution_context)
set_remote_execution_context = setter(create_remote_execution_context)

create_local_python_execution_context = create_local_execution_context
create_sync_local_cpp_execution_context = create_local_execution_context
create_async_local_cpp_execution_context = create_local_async_python_execution_context
create_remote_python_execution_context = create_remote_execution_context
set_local_python_execution_context = set_local_execution_context
set_sync_local_cpp_execution_context = set_local_execution_context
set_async_local_cpp_execution_context = set_local_async_python_execution_context
set_remote_python_execution_context = set_remote_execution_context

__all__ = ["transform_to_native_form", *(n for n in dir() if n.startswith(("create_", "set_")))]
