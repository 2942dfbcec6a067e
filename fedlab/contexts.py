"""Where computations run. `with context:` installs one, and closes it at the end."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.executors.iree import IreeExecutor
from fedlab.executors.xla import XlaExecutor
from fedlab.language import extras
from fedlab.remote.stubs import DEFAULT_MAX_VALUE_BYTES
from fedlab.runtime import local_stacks, presets, sizing_stacks
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.engine import DEFAULT_TIMEOUT
from fedlab.runtime.layout import Layout
from fedlab.runtime.reference_context import ReferenceContext
from fedlab.workers.connecting import TlsRoots
from fedlab.workers.context import Backends, Transport, Worker, WorkerContext
from fedlab.workers.localhost import LocalWorker, start_workers
from fedlab.workers.remote import Target, Tokens, connect

__all__ = [
    "iree",
    "local",
    "localhost",
    "ray",
    "reference",
    "remote",
    "sizing",
    "test",
    "thread_debug",
    "xla",
]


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
    aggregators: int = 0,
    data_backend: Backends = None,
    rpc_mode: str = "REQUEST_REPLY",
    timeout: float = DEFAULT_TIMEOUT,
    max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> WorkerContext[LocalWorker]:
    """Starts worker processes on 127.0.0.1, and spreads the clients evenly over them.

    The workers end when the context is closed, or when this process ends.

    Args:
        workers: How many processes to start. Each imports TensorFlow, which takes about 600 MB.
        aggregators: How many more to start, each between this process and some of the workers.
        data_backend: `"module:object"`, the `DataBackend` that the workers import to load URIs,
            or a list with one for each worker.
        rpc_mode: `"REQUEST_REPLY"`, a call for each operation, or `"STREAMING"`, one stream.
        timeout: For how many seconds a call is tried again after workers were lost. A worker that
            is silent for half of that, or for 10 s, counts as frozen.
        max_value_bytes: The size of the largest value that may travel.

    The other options are those of `local`.
    """
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    transport = Transport(timeout, max_value_bytes, rpc_mode)
    context = start_workers(workers, aggregators, data_backend, layout, transport)
    options = {"workers": workers, "aggregators": aggregators, **vars(layout), **transport.chosen()}
    return context._named("localhost", "in worker processes, over gRPC", **options)


def remote(
    addresses: Target | Sequence[Target],
    *,
    token: Tokens = None,
    tls_roots: TlsRoots = None,
    same_data: bool = False,
    rpc_mode: str = "REQUEST_REPLY",
    timeout: float = DEFAULT_TIMEOUT,
    max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
) -> WorkerContext[Worker]:
    """Spreads the clients over workers that are running already, as from `fedlab worker`.

    Args:
        addresses: Each worker's `"HOST:PORT"`, or a `grpc.Channel` to it, which stays yours.
        token: One for all, or a list with one for each. By default it is in `FEDLAB_TOKEN`.
        tls_roots: Turns TLS on: the PEM file, or bytes, of the authority that signed the workers'
            certificates, or True for the public ones. Without it a token goes only to loopback.
        same_data: Whether a URI means the same on every worker, so that its client may move.

    The other options are those of `localhost`.
    """
    layout = Layout(default_num_clients, max_fanout)
    transport = Transport(timeout, max_value_bytes, rpc_mode)
    context = connect(addresses, token, tls_roots, layout, transport, same_data)
    options = {"workers": len(context.workers), **vars(layout), **transport.chosen()}
    return context._named("remote", "in workers, over gRPC", **options)


def ray(
    workers: int = 2,
    *,
    address: str | None = None,
    actor_options: Mapping[str, Any] | None = None,
    data_backend: Backends = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> WorkerContext[Any]:
    """Hosts the workers as Ray actors. Ray places them, and restarts one that dies.

    Args:
        address: That of a cluster, as `ray.init` takes it. Without one it uses the Ray that this
            process is connected to, or else starts one on loopback for as long as it is open.
        actor_options: Ray's options for each actor, such as `{"num_cpus": 4}`.

    The other options are those of `localhost`.
    """
    extras.require("ray", "The Ray context")
    from fedlab.workers.ray.context import start_actors

    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    transport = Transport(timeout, max_value_bytes)
    context = start_actors(workers, address, data_backend, actor_options or {}, layout, transport)
    options = {"workers": workers, "address": address, **vars(layout), **transport.chosen()}
    return context._named("ray", "in Ray actors", **options)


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
