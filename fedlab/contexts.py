"""Where computations run. `with context:` installs one, and closes it at the end."""

from typing import Any

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.executors.iree import IreeExecutor
from fedlab.executors.xla import XlaExecutor
from fedlab.runtime import local_stacks, presets, sizing_stacks
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.engine import DEFAULT_TIMEOUT
from fedlab.runtime.layout import Layout
from fedlab.runtime.reference_context import ReferenceContext
from fedlab.workers.localhost import LocalhostContext

__all__ = ["iree", "local", "localhost", "reference", "sizing", "test", "thread_debug", "xla"]


def local(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    caching: bool = False,
) -> ExecutionContext:
    """Runs clients side by side in this process, on a small pool of threads.

    Args:
        default_num_clients: How many clients there are when no argument says.
        max_fanout: The most clients, or groups of them, that one aggregator takes. Beyond it the
            stack gains levels. By default an aggregator takes up to 100 cohorts of any size.
        clients_per_thread: The size of a cohort: the clients that one leaf runs as one batch. By
            default up to 16 clients get a leaf each, and more share a few.
        caching: Puts a `CachingExecutor` above each leaf. Such leaves do not batch.
    """
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    return presets.local(ExecutionContext, **vars(layout), caching=caching)


def thread_debug(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    eager: bool = False,
) -> ExecutionContext:
    """Runs everything on one thread, client after client, with no batching.

    With `eager` it runs your Python functions themselves, on the calling thread, so that `print`,
    `breakpoint()` and `%debug` see real tensors. The other options are those of `local`.
    """
    options = vars(Layout(default_num_clients, max_fanout, clients_per_thread))
    factory = local_stacks.thread_debugging_executor_factory(**options, eager=eager)
    context = ExecutionContext(factory, transform_to_native_form)
    summary = "on one thread, client after client" + ", as plain Python" * bool(eager)
    return context._named("thread_debug", summary, **options, eager=eager)


def localhost(
    workers: int = 2,
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> LocalhostContext:
    """Starts worker processes on 127.0.0.1, and spreads the clients evenly over them.

    The workers end when the context is closed, or when this process ends.

    Args:
        workers: How many processes to start. Each imports TensorFlow, which takes up to 900 MB.
        timeout: For how many seconds a call is tried again after workers were lost.

    The other options are those of `local`.
    """
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    options = {**vars(layout), "timeout": None if timeout == DEFAULT_TIMEOUT else timeout}
    context = LocalhostContext(workers, layout, timeout)
    return context._named("localhost", "in worker processes, over gRPC", workers=workers, **options)


def sizing(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """A local context whose `executor_factory.get_size_info()` counts the clients' tensors."""
    options = vars(Layout(default_num_clients, max_fanout, clients_per_thread))
    factory = sizing_stacks.sizing_executor_factory(**options)
    context = ExecutionContext(factory, transform_to_native_form)
    return context._named(
        "sizing", "in this process, counting what clients get and give", **options
    )


def test(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """A local context that runs the secure operators, with plain arithmetic that hides nothing."""
    return presets.test(
        ExecutionContext, Layout(default_num_clients, max_fanout, clients_per_thread)
    )


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it by its name.


def reference(*, default_num_clients: int = 0) -> ReferenceContext:
    """Interprets the program directly, with no executors."""
    summary = "on a direct interpreter, with no executors"
    context = ReferenceContext(default_num_clients)
    return context._named("reference", summary, default_num_clients=default_num_clients)


def xla(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """A local context whose leaves compile each function with XLA."""
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    return presets.compiling("xla", XlaExecutor, layout)


def iree(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    backend_info: Any = None,
) -> ExecutionContext:
    """A local context whose leaves compile with IREE, for the CPU unless `backend_info` says."""
    IreeExecutor(backend_info)  # So that a missing extra is reported now, not at the first call.
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    return presets.compiling("iree", lambda _: IreeExecutor(backend_info), layout)
