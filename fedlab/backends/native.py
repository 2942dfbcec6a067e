"""Contexts whose leaves run TensorFlow. The options are those of the factories in `framework`."""

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from fedlab import contexts
from fedlab.backends._setters import setter
from fedlab.compiler.native_form import transform_to_native_form
from fedlab.runtime import presets
from fedlab.runtime.contexts import AsyncExecutionContext, ExecutionContext
from fedlab.runtime.remote_stacks import remote_executor_factory


def _local(name: str, kind: Any, caching: bool = False) -> Callable[..., Any]:
    def create(
        default_num_clients: int = 0,
        max_fanout: int | None = None,
        clients_per_thread: int | None = None,
        server_tf_device: Any = None,
        client_tf_devices: Sequence[Any] | None = (),
        reference_resolving_clients: bool = True,
        *,
        max_concurrent_computation_calls: int = -1,
        stream_structs: bool = False,
    ) -> Any:
        """A local context. The last two options tune TFF's C++ runtime, and change nothing here."""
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
    """`contexts.thread_debug`."""
    return contexts.thread_debug(
        default_num_clients=default_num_clients, clients_per_thread=clients_per_thread
    )


def create_sizing_execution_context(
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """`contexts.sizing`."""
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
    """Runs the clients in the `ExecutorService`s at the other ends of `channels`."""
    factory = remote_executor_factory(
        channels,
        rpc_mode,
        thread_pool_executor,
        dispose_batch_size,
        max_fanout,
        default_num_clients,
    )
    context = ExecutionContext(factory, transform_to_native_form)
    return context._named("remote", "in workers, over gRPC", workers=len(channels))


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
