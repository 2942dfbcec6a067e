"""Factories of stacks that run in this process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import AsyncIterator, Callable, Sequence

from fedlab.executors.eager_python import EagerPythonExecutor
from fedlab.executors.eager_tf import EagerTFExecutor, own_leaf
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.strategies import FederatedResolvingStrategy
from fedlab.fastpaths import bare_leaves
from fedlab.fastpaths.chunking.chunked_aggregation import Stacks, Wrapper, evaluate_large_sections
from fedlab.fastpaths.compiled_training import one_leaf
from fedlab.fastpaths.planning import executor as planning
from fedlab.graphs import tf
from fedlab.graphs.operators import arithmetic
from fedlab.graphs.operators.aggregations import Aggregations
from fedlab.graphs.operators.arithmetic import DEFAULT_FACTORY
from fedlab.graphs.operators.in_numpy import NUMPY_FACTORY
from fedlab.kernel.base import Executor
from fedlab.kernel.federating import FederatingExecutor
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.language import ir
from fedlab.language.placements import CLIENTS, SERVER
from fedlab.language.python_values import Argument
from fedlab.runtime.stacks import layout
from fedlab.runtime.stacks.composing import ComposingExecutorFactory, usual
from fedlab.runtime.stacks.factories import MAX_CACHED_STACKS, ResourceManagingExecutorFactory
from fedlab.runtime.stacks.layout import Layout
from fedlab.runtime.stacks.leaves import BareLeaves, LeafFn, UnplacedExecutorFactory


def local_stacks(
    options: Layout,
    leaves: UnplacedExecutorFactory,
    computations: Aggregations,
    wrap_leaf: Callable[[Executor, Cardinalities], Executor] = lambda leaf, _: leaf,
    wrap_strategy: Wrapper = usual,
) -> ComposingExecutorFactory:
    def groups(cardinalities: Cardinalities) -> list[Executor]:
        num_clients = cardinalities.get(CLIENTS, options.default_num_clients)
        range_size = options.range_size(num_clients)
        range_numbers = itertools.count()

        def group(clients: int) -> Executor:
            per_client: list[Executor] = []
            for size in options.range_sizes(clients, range_size):
                leaf = leaves._for_range(next(range_numbers))
                per_client += [wrap_leaf(leaf, cardinalities)] * size
            strategy = FederatedResolvingStrategy.factory(
                {SERVER: leaves.create_executor(placement=SERVER), CLIENTS: per_client},
                computations,
                in_order=not leaves._threaded,
            )
            return FederatingExecutor(
                lambda it: wrap_strategy(strategy(it)), leaves.create_executor()
            )

        count = max(1, -(-num_clients // options.group_size(range_size)))
        return [group(clients) for clients in layout.split_evenly(num_clients, count)]

    return ComposingExecutorFactory(
        max_fanout=options.fanout,
        unplaced_ex_factory=leaves,
        flat_stack_fn=groups,
        local_computation_factory=computations,
    )


def arithmetic_for(leaf_executor_fn: LeafFn) -> Aggregations:
    return NUMPY_FACTORY if leaf_executor_fn is EagerTFExecutor else arithmetic.for_any_leaf()


def local_executor_factory(
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    server_tf_device: tf.config.LogicalDevice | str | None = None,
    client_tf_devices: Sequence[tf.config.LogicalDevice | str] | None = (),
    reference_resolving_clients: bool = True,
    support_sequence_ops: bool = False,
    leaf_executor_fn: LeafFn = EagerTFExecutor,
    local_computation_factory: Aggregations = DEFAULT_FACTORY,
) -> ExecutorFactory:
    """Makes stacks whose leaves share a small pool of threads.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not show it.
        max_fanout: The most children that one executor has. More clients get aggregators.
        clients_per_thread: How many clients share one leaf executor.
        server_tf_device: The logical device of the server and the aggregators.
        client_tf_devices: The logical devices that the clients' leaves take in turn.
        reference_resolving_clients: Whether a client's leaf has a `ReferenceResolvingExecutor`
            above it. Without one, fedlab's own leaf fuses each lambda into a graph.
        support_sequence_ops: Puts a `SequenceExecutor` above each leaf. fedlab's own needs none.
        leaf_executor_fn: Makes each leaf from its device, and may return any executor.
        local_computation_factory: Builds the arithmetic of sums and means, for that leaf to run.
            By default fedlab's own leaf does it in NumPy, unless the server has a device.

    Returns:
        A factory for an `ExecutionContext`.

    Example:
        >>> import fedlab as fl
        >>> count = fl.federated_computation(
        ...     lambda: fl.federated_sum(fl.federated_value(1, fl.CLIENTS))
        ... )
        >>> with fl.framework.ExecutionContext(fl.framework.local_executor_factory(3)):
        ...     print(count())
        3
    """
    leaves = UnplacedExecutorFactory(
        support_sequence_ops=support_sequence_ops,
        can_resolve_references=reference_resolving_clients,
        server_device=server_tf_device,
        client_devices=client_tf_devices,
        leaf_executor_fn=own_leaf if leaf_executor_fn is EagerTFExecutor else leaf_executor_fn,
    )
    options = Layout(default_num_clients, max_fanout, clients_per_thread)
    if local_computation_factory is DEFAULT_FACTORY and not server_tf_device:
        local_computation_factory = arithmetic_for(leaf_executor_fn)
    if leaf_executor_fn is not EagerTFExecutor:  # Another leaf may expect to keep its clients.
        maker = local_stacks(options, leaves, local_computation_factory)
        return ResourceManagingExecutorFactory._over(maker)
    factory = _with_chunks(options, leaves, local_computation_factory)
    factory.shared_resources.callback(leaves.close)
    factory.inline_leaf = own_leaf(server_tf_device)
    if not (max_fanout or clients_per_thread or client_tf_devices or support_sequence_ops):
        bare = BareLeaves(server_device=server_tf_device, leaf_executor_fn=own_leaf)
        _add_stand_ins(factory, leaves, bare, local_computation_factory)
    return factory


class _PlannedExecutors(ExecutorFactory):
    """They hold nothing that needs closing. It keeps them only so that their ids stay the same."""

    def __init__(self) -> None:
        self._for_clients = functools.lru_cache(MAX_CACHED_STACKS)(
            lambda count: planning.PlannedFederatingExecutor(own_leaf(None), own_leaf(None), count)
        )

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        return self._for_clients(cardinalities[CLIENTS])

    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        pass


def _add_stand_ins(
    factory: ResourceManagingExecutorFactory,
    leaves: UnplacedExecutorFactory,
    bare: BareLeaves,
    computations: Aggregations,
) -> None:
    """Where the user chose no shape for the stack, a speed-up may choose one for a call."""
    together, leaf = Layout(clients_per_thread=sys.maxsize), own_leaf(None)
    shared = _with_chunks(together, leaves, computations)
    shared_bare = _with_chunks(together, bare, computations)
    each_bare = _with_chunks(Layout(), bare, computations)
    planned = _PlannedExecutors()

    def stand_in(
        program: ir.Node, arguments: Sequence[Argument], clients: int, is_training: bool
    ) -> ExecutorFactory | None:
        on_one_leaf = one_leaf.is_faster(program, arguments) or (
            is_training and bare_leaves.train_in_turn(program, clients, leaf)
        )
        if not bare_leaves.suit(program, clients, leaf, on_one_leaf):
            return shared if on_one_leaf else None
        if not on_one_leaf:
            return each_bare
        # With another arithmetic, the server has a device or the user has chosen it.
        has_plan = computations is NUMPY_FACTORY and planning.suits(program, arguments, clients)
        return planned if has_plan else shared_bare

    factory.stand_in = stand_in
    for shaped in (shared, shared_bare, each_bare):
        factory.shared_resources.callback(shaped.close)


def _with_chunks(
    options: Layout,
    leaves: UnplacedExecutorFactory,
    computations: Aggregations,
) -> ResourceManagingExecutorFactory:
    maker = local_stacks(options, leaves, computations)

    def is_flat(clients: int) -> bool:
        return clients <= options.group_size(options.range_size(clients))

    @contextlib.asynccontextmanager
    async def for_chunk(clients: int, wrap: Wrapper) -> AsyncIterator[Executor]:
        stacks = local_stacks(
            options, leaves, computations, wrap_strategy=wrap if is_flat(clients) else usual
        )
        with contextlib.closing(stacks._federating({CLIENTS: clients}, wrap)) as stack:
            yield ReferenceResolvingExecutor(stack)

    def with_chunks(cardinalities: Cardinalities) -> Executor:
        stacks = Stacks(for_chunk, is_flat(cardinalities.get(CLIENTS, options.default_num_clients)))
        return ReferenceResolvingExecutor.with_block_starter(
            maker._federating(cardinalities), functools.partial(evaluate_large_sections, stacks)
        )

    return ResourceManagingExecutorFactory(with_chunks)


def thread_debugging_executor_factory(
    default_num_clients: int = 0,
    clients_per_thread: int | None = None,
    leaf_executor_fn: LeafFn = EagerTFExecutor,
    *,
    max_fanout: int | None = None,
    eager: bool = False,
) -> ExecutorFactory:
    """Makes stacks that do everything on one thread, client after client.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not show it.
        max_fanout: The most children that one executor has. More clients get aggregators.
        clients_per_thread: How many clients share one leaf executor.
        leaf_executor_fn: Makes each leaf executor from its device.
        eager: Whether the leaves run your Python functions in place of their graphs.

    Returns:
        A factory for an `ExecutionContext`.
    """
    if eager and leaf_executor_fn is not EagerTFExecutor:
        raise ValueError("eager=True chooses the leaf, so it takes no leaf_executor_fn.")
    leaves = UnplacedExecutorFactory(
        leaf_executor_fn=EagerPythonExecutor if eager else leaf_executor_fn,
        support_sequence_ops=bool(eager),  # Otherwise their functions would become a graph.
        threaded=False,
    )
    options = Layout(default_num_clients, max_fanout, clients_per_thread)
    return ResourceManagingExecutorFactory._over(
        local_stacks(options, leaves, arithmetic_for(leaf_executor_fn))
    )
