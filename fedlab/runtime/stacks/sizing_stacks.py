"""Local stacks that count what goes to the clients and comes back."""

from __future__ import annotations

import dataclasses

from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.executors.factory import Cardinalities
from fedlab.executors.sizing import SizingExecutor, Tally
from fedlab.graphs import tf
from fedlab.graphs.operators import arithmetic
from fedlab.kernel.base import Executor
from fedlab.runtime.stacks.factories import ResourceManagingExecutorFactory
from fedlab.runtime.stacks.layout import Layout
from fedlab.runtime.stacks.leaves import LeafFn, UnplacedExecutorFactory
from fedlab.runtime.stacks.local_stacks import local_stacks

_Key = tuple[tuple[str, int], ...]


@dataclasses.dataclass(frozen=True)
class SizeInfo:
    """Running totals for each set of cardinalities, such as `(("CLIENTS", 3),)`.

    Attributes:
        broadcast_history: A `[count, dtype]` entry for each tensor that clients were given, client
            by client. Their own arguments count too.
        aggregate_history: The same for each tensor that clients sent.
        broadcast_bits: The bits in each history of `broadcast_history`.
        aggregate_bits: The bits in each history of `aggregate_history`.
    """

    broadcast_history: dict[_Key, list[list[int | tf.DType]]]
    aggregate_history: dict[_Key, list[list[int | tf.DType]]]
    broadcast_bits: list[int]
    aggregate_bits: list[int]


class SizingExecutorFactory(ResourceManagingExecutorFactory):
    """What `sizing_executor_factory` returns."""

    def __init__(self, options: Layout, leaves: UnplacedExecutorFactory) -> None:
        self._tallies: dict[_Key, tuple[Tally, Tally]] = {}
        stacks = local_stacks(options, leaves, arithmetic.for_any_leaf(), wrap_leaf=self._counted)
        super().__init__(stacks.create_executor)
        self.shared_resources.callback(stacks.close)

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        self._tallies_for(cardinalities)
        return super().create_executor(cardinalities)

    def _tallies_for(self, cardinalities: Cardinalities) -> tuple[Tally, Tally]:
        key = tuple(sorted((str(placement), count) for placement, count in cardinalities.items()))
        return self._tallies.setdefault(key, (Tally(), Tally()))

    def _counted(self, leaf: Executor, cardinalities: Cardinalities) -> Executor:
        return SizingExecutor(leaf, _tallies=self._tallies_for(cardinalities))

    def get_size_info(self) -> SizeInfo:
        """Returns a `SizeInfo` of what its stacks have broadcast and aggregated so far."""
        tallies = dict(self._tallies)
        return SizeInfo(
            {key: sent.history() for key, (sent, _) in tallies.items()},
            {key: fetched.history() for key, (_, fetched) in tallies.items()},
            [sent.bits for sent, _ in tallies.values()],
            [fetched.bits for _, fetched in tallies.values()],
        )


def sizing_executor_factory(
    default_num_clients: int = 0,
    max_fanout: int | None = None,
    clients_per_thread: int | None = None,
    leaf_executor_fn: LeafFn = EagerTFExecutor,
) -> SizingExecutorFactory:
    """Makes local stacks that count what is sent to each client, and fetched from it.

    Args:
        default_num_clients: The number of clients in a call whose arguments do not show it.
        max_fanout: The most children that one executor has. More clients get aggregators.
        clients_per_thread: How many clients share one leaf executor.
        leaf_executor_fn: Makes each leaf executor from its device.

    Returns:
        A factory, whose `get_size_info()` gives the counts.
    """
    options = Layout(default_num_clients, max_fanout, clients_per_thread)
    return SizingExecutorFactory(
        options, UnplacedExecutorFactory(leaf_executor_fn=leaf_executor_fn)
    )
