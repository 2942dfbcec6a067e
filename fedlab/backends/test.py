"""Contexts that simulate the secure operators with plain arithmetic. They give no privacy."""

from fedlab.backends._setters import setter
from fedlab.compiler.replace_secure import replace_secure_intrinsics_with_bodies
from fedlab.runtime import presets
from fedlab.runtime.contexts import AsyncExecutionContext, ExecutionContext
from fedlab.runtime.stacks.layout import Layout


def create_test_execution_context(
    default_num_clients: int = 0,
    clients_per_thread: int | None = None,
    *,
    max_concurrent_computation_calls: int = -1,
    stream_structs: bool = False,
) -> ExecutionContext:
    """Makes the context of `fl.contexts.test`, which simulates the secure operators.

    Args:
        default_num_clients: The number of clients when no argument gives it.
        clients_per_thread: As for `fl.contexts.local`.
        max_concurrent_computation_calls: Has no effect. It tunes TFF's C++ runtime.
        stream_structs: Has no effect. It tunes TFF's C++ runtime.

    Returns:
        The context.
    """
    return presets.test(ExecutionContext, Layout(default_num_clients, None, clients_per_thread))


def create_async_test_cpp_execution_context(default_num_clients: int = 0) -> AsyncExecutionContext:
    """Makes a context that simulates the secure operators, and whose calls return coroutines.

    Args:
        default_num_clients: The number of clients when no argument gives it.

    Returns:
        The context.
    """
    return presets.test(AsyncExecutionContext, Layout(default_num_clients))


set_test_execution_context = setter(create_test_execution_context)
set_async_test_cpp_execution_context = setter(create_async_test_cpp_execution_context)

create_test_python_execution_context = create_test_execution_context
create_sync_test_cpp_execution_context = create_test_execution_context
set_test_python_execution_context = set_test_execution_context
set_sync_test_cpp_execution_context = set_test_execution_context

__all__ = [
    "replace_secure_intrinsics_with_bodies",
    *(name for name in dir() if name.startswith(("create_", "set_"))),
]
