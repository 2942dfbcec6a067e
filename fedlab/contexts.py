"""Contexts, which decide where and how computations run.

`with context:` makes the calls in the block use that context, and closes it at the end.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.executors.iree import IreeExecutor
from fedlab.executors.xla import XlaExecutor
from fedlab.graphs.compiling.iree import BackendInfo
from fedlab.language.support import extras
from fedlab.remote.stubs import DEFAULT_MAX_VALUE_BYTES
from fedlab.runtime import presets
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.engine import DEFAULT_TIMEOUT
from fedlab.runtime.reference_context import ReferenceContext
from fedlab.runtime.stacks import local_stacks, sizing_stacks
from fedlab.runtime.stacks.layout import Layout
from fedlab.workers.connecting import TlsRoots
from fedlab.workers.context import Backends, Transport, Worker, WorkerContext
from fedlab.workers.localhost import LocalWorker, start_workers
from fedlab.workers.remote import Target, Tokens, connect

if TYPE_CHECKING:
    from fedlab.workers.ray.context import RayWorker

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
    """Creates a context that runs clients in parallel, on a few threads of this process.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups of clients, under one aggregator. More clients add
            levels of aggregators. By default an aggregator takes up to 100 leaves of any size.
        clients_per_thread: How many clients one leaf executor runs as one batch. By default up
            to 16 clients get a leaf each, and more clients share a few. In compiled training all
            clients share one.
        caching: Whether to put a `CachingExecutor` above each leaf, so that an identical call is
            not repeated. This turns batching off.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.local():
        ...     print(total([1, 2, 3]))
        6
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
    """Creates a context that runs one client after another, on one thread, with no batching.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.
        eager: Whether to run your Python functions themselves, on the calling thread, in place of
            their graphs. Then `print`, `breakpoint()` and `%debug` see real tensors.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.thread_debug(eager=True):
        ...     print(total([1, 2, 3]))
        6
    """
    options = vars(Layout(default_num_clients, max_fanout, clients_per_thread))
    factory = local_stacks.thread_debugging_executor_factory(**options, eager=eager)
    context = ExecutionContext(factory, transform_to_native_form)
    summary = "on one thread, client after client" + ", as plain Python" * bool(eager)
    return context.with_description("thread_debug", summary, **options, eager=eager)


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
    """Starts worker processes on 127.0.0.1, and creates a context that runs clients in them.

    The clients are spread evenly over the workers. The workers end when the context is closed, or
    when this process ends.

    Args:
        workers: How many processes to start, from 1 to 64. Each takes about 600 MB.
        aggregators: How many more to start, each between this process and some of the workers.
        data_backend: The `DataBackend` that the workers import to load URIs, as `"module:object"`.
            Or a list with one such name for each worker.
        rpc_mode: `"REQUEST_REPLY"` makes one gRPC call for each operation. `"STREAMING"` sends
            them all on one stream.
        timeout: For how many seconds a call is retried after a worker is lost. A worker counts as
            frozen when it is silent for half of this time, or for 10 s if that is shorter.
        max_value_bytes: The size of the largest value that can be sent to or from a worker.
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.

    Returns:
        The context, with all workers ready. Its `workers` can be killed, paused and restarted.

    Raises:
        WorkerError: If a worker fails to start.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.localhost(workers=2):  # doctest: +SKIP
        ...     print(total([1, 2, 3]))
        6
    """
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    transport = Transport(timeout, max_value_bytes, rpc_mode)
    context = start_workers(workers, aggregators, data_backend, layout, transport)
    options = {
        "workers": workers,
        "aggregators": aggregators,
        **vars(layout),
        **transport.changed(),
    }
    return context.with_description("localhost", "in worker processes, over gRPC", **options)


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
    """Creates a context that runs clients in workers that are already running.

    Start each worker with the command `fedlab worker`.

    Args:
        addresses: Each worker's `"HOST:PORT"`, or a `grpc.Channel` to it, which is left open.
        token: One token for all workers, or a list with one for each. The default is the
            environment variable `FEDLAB_TOKEN`.
        tls_roots: Turns TLS on. The PEM file, or its bytes, of the authority that signed the
            workers' certificates, or True for the public authorities. Without TLS, a token is sent
            only to a loopback address.
        same_data: Whether a URI names the same data on every worker, so that a client can move to
            another worker.
        rpc_mode: `"REQUEST_REPLY"` makes one gRPC call for each operation. `"STREAMING"` sends
            them all on one stream.
        timeout: For how many seconds a call is retried after a worker is lost. A worker counts as
            frozen when it is silent for half of this time, or for 10 s if that is shorter.
        max_value_bytes: The size of the largest value that can be sent to or from a worker.
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.remote(["127.0.0.1:8000"], token="secret"):  # doctest: +SKIP
        ...     print(total([1, 2, 3]))
        6
    """
    layout = Layout(default_num_clients, max_fanout)
    transport = Transport(timeout, max_value_bytes, rpc_mode)
    context = connect(addresses, token, tls_roots, layout, transport, same_data)
    options = {"workers": len(context.workers), **vars(layout), **transport.changed()}
    return context.with_description("remote", "in workers, over gRPC", **options)


def ray(
    workers: int = 2,
    *,
    address: str | None = None,
    actor_options: Mapping[str, object] | None = None,
    data_backend: Backends = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_value_bytes: int = DEFAULT_MAX_VALUE_BYTES,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> "WorkerContext[RayWorker]":
    """Starts workers as Ray actors, and creates a context that runs clients in them.

    Ray chooses a node for each worker, and restarts one that dies. This needs the extra `ray`.

    Args:
        workers: How many actors to start.
        address: The address of a Ray cluster, as for `ray.init`. By default, the Ray that this
            process is connected to. If there is none, the context starts one on loopback.
        actor_options: Ray's options for each actor, such as `{"num_cpus": 4}`.
        data_backend: The `DataBackend` that the workers import to load URIs, as `"module:object"`.
            Or a list with one such name for each worker.
        timeout: For how many seconds a call is retried after a worker is lost. A worker counts as
            frozen when it is silent for half of this time, or for 10 s if that is shorter.
        max_value_bytes: The size of the largest value that can be sent to or from a worker.
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.

    Returns:
        The context, with all workers ready. Its `workers` can be killed and restarted.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.ray(workers=2):  # doctest: +SKIP
        ...     print(total([1, 2, 3]))
        6
    """
    extras.require("ray", "The Ray context")
    from fedlab.workers.ray.context import start_actors

    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    transport = Transport(timeout, max_value_bytes)
    context = start_actors(workers, address, data_backend, actor_options or {}, layout, transport)
    options = {"workers": workers, "address": address, **vars(layout), **transport.changed()}
    return context.with_description("ray", "in Ray actors", **options)


def sizing(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Creates a local context that counts the tensors that clients receive and send.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.

    Returns:
        The context. Its `executor_factory.get_size_info()` gives the counts.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.sizing() as context:
        ...     print(total([1, 2, 3]))
        6
        >>> context.executor_factory.get_size_info().aggregate_bits  # Three int32 values.
        [96]
    """
    options = vars(Layout(default_num_clients, max_fanout, clients_per_thread))
    factory = sizing_stacks.sizing_executor_factory(**options)
    context = ExecutionContext(factory, transform_to_native_form)
    return context.with_description(
        "sizing", "in this process, counting what clients get and give", **options
    )


def test(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Creates a local context that simulates the secure operators. Nothing is encrypted.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def secure_total(x):
        ...     return fl.federated_secure_sum(x, max_input=10)
        >>> with fl.contexts.test():
        ...     print(secure_total([1, 2, 3]))
        6
    """
    return presets.test(
        ExecutionContext, Layout(default_num_clients, max_fanout, clients_per_thread)
    )


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it by its name.


def reference(*, default_num_clients: int = 0) -> ReferenceContext:
    """Creates a context that interprets the program directly, with no executors.

    It defines the right result of every program. Its traces have steps, but no executor events.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.reference():
        ...     print(total([1, 2, 3]))
        6
    """
    summary = "on a direct interpreter, with no executors"
    context = ReferenceContext(default_num_clients)
    return context.with_description("reference", summary, default_num_clients=default_num_clients)


def xla(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
) -> ExecutionContext:
    """Creates a local context that compiles each TensorFlow function with XLA.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.xla():
        ...     print(total([1, 2, 3]))
        6
    """
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    return presets.compiling("xla", XlaExecutor, layout)


def iree(
    *,
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    backend_info: BackendInfo | None = None,
) -> ExecutionContext:
    """Creates a local context that compiles each TensorFlow function with IREE.

    This needs the extra `iree`.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not give one.
        max_fanout: The most clients, or groups, under one aggregator. See `local`.
        clients_per_thread: How many clients share one leaf executor. See `local`.
        backend_info: What to compile for. The default is the CPU.

    Returns:
        The context. Use it in a `with` block, which closes it at the end.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.contexts.iree():  # doctest: +SKIP
        ...     print(total([1, 2, 3]))
        6
    """
    IreeExecutor(backend_info)  # So that a missing extra is reported now, not at the first call.
    layout = Layout(default_num_clients, max_fanout, clients_per_thread)
    return presets.compiling("iree", lambda _: IreeExecutor(backend_info), layout)
