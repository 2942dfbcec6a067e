"""Where computations run. `with context:` installs one, and closes it at the end."""

from typing import Any, TypeVar

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.runtime import local_stacks
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.engine import DEFAULT_TIMEOUT
from fedlab.runtime.layout import Layout
from fedlab.workers.localhost import LocalhostContext

__all__ = ["local", "localhost", "thread_debug"]

_C = TypeVar("_C", bound=ExecutionContext)


def _named(context: _C, name: str, summary: str, **options: Any) -> _C:
    context._name, context._summary = name, summary
    context._options = {option: value for option, value in options.items() if value}
    return context


def local(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Runs clients side by side in this process, on a small pool of threads.

    Args:
        default_num_clients: How many clients there are when no argument says.
        max_fanout: The most clients, or groups of them, that one aggregator takes. Beyond it the
            stack gains levels. By default an aggregator takes up to 100 cohorts of any size.
        clients_per_thread: The size of a cohort: the clients that one leaf runs as one batch. By
            default up to 16 clients get a leaf each, and more share a few.
    """
    options = _layout(default_num_clients, max_fanout, clients_per_thread)
    factory = local_stacks.local_executor_factory(**options)
    context = ExecutionContext(factory, transform_to_native_form)
    return _named(context, "local", "in this process, clients side by side", **options)


def thread_debug(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Runs everything on one thread, client after client, with no batching.

    The options are those of `local`.
    """
    options = _layout(default_num_clients, max_fanout, clients_per_thread)
    factory = local_stacks.thread_debugging_executor_factory(**options)
    context = ExecutionContext(factory, transform_to_native_form)
    return _named(context, "thread_debug", "on one thread, client after client", **options)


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
        workers: How many processes to start. Each imports TensorFlow, which takes about 600 MB.
        timeout: For how many seconds a call is tried again after workers were lost.

    The other options are those of `local`.
    """
    options = _layout(default_num_clients, max_fanout, clients_per_thread)
    context = LocalhostContext(workers, Layout(**options), timeout)
    options["timeout"] = None if timeout == DEFAULT_TIMEOUT else timeout
    return _named(
        context, "localhost", "in worker processes, over gRPC", workers=workers, **options
    )


def _layout(
    default_num_clients: int, max_fanout: int | None, per_thread: int | None
) -> dict[str, Any]:
    return {
        "default_num_clients": default_num_clients,
        "max_fanout": max_fanout,
        "clients_per_thread": per_thread,
    }
