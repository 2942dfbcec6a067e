"""The two ways to give a `FederatingExecutor` its children, under TFF's names."""

import itertools
from collections.abc import Mapping, Sequence

from fedlab.fastpaths import switches
from fedlab.fastpaths.batching import mapper
from fedlab.graphs.operators.aggregations import Aggregations
from fedlab.graphs.operators.arithmetic import DEFAULT_FACTORY
from fedlab.kernel.aggregation import Aggregation, Contribution
from fedlab.kernel.base import Executor
from fedlab.kernel.children import Child, Group, OneByOne
from fedlab.kernel.federating import StrategyFactory
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language.placements import CLIENTS, SERVER, Placement


class FederatedResolvingStrategy(FederatingStrategy):
    """Federates over leaves. The clients' values go straight to the server's `accumulate`."""

    async def contributions(
        self, shares: Sequence[object], aggregation: Aggregation
    ) -> list[Contribution]:
        items = await super().contributions(shares, aggregation)
        may_batch = self.server.executor.client_mapper is mapper.Batched and not self.in_order
        return (
            mapper.joined(items, aggregation) if may_batch and switches.is_on("batching") else items
        )

    @classmethod
    def factory(
        cls,
        target_executors: Mapping[Placement, Executor | Sequence[Executor]],
        local_computation_factory: Aggregations = DEFAULT_FACTORY,
        *,
        in_order: bool = False,
    ) -> StrategyFactory:
        """Describes a server and its clients, for a `FederatingExecutor`.

        Args:
            target_executors: The executor for `SERVER`, and for `CLIENTS` a list with one for each
                client. Clients in a row may share an executor.
            local_computation_factory: Builds the arithmetic of sums and means.
            in_order: Whether clients run one after another, and never as a batch.

        Returns:
            The `strategy_factory` of a `FederatingExecutor`.
        """
        servers, leaves = (_as_list(target_executors.get(at, [])) for at in (SERVER, CLIENTS))
        if len(servers) != 1:
            raise ValueError(f"There must be one executor for SERVER, got {len(servers)}.")
        children: list[Child] = []
        for _, run in itertools.groupby(leaves, key=id):
            first = children[-1].clients.stop if children else 0
            leaf, clients = leaves[first], range(first, first + len(list(run)))
            may_batch = len(clients) > 1 and not in_order and switches.is_on("batching")
            kind = leaf.client_mapper if may_batch else None
            children.append((kind or OneByOne)(leaf, clients))
        return lambda _: cls(servers[0], children, local_computation_factory, in_order)


def _as_list(executors: Executor | Sequence[Executor]) -> Sequence[Executor]:
    return [executors] if isinstance(executors, Executor) else executors


class FederatedComposingStrategy(FederatingStrategy):
    """Federates over executors that federate. Each aggregates its clients; the server merges."""

    name = "composing"

    @classmethod
    def factory(
        cls,
        server_executor: Executor,
        target_executors: Sequence[Executor],
        local_computation_factory: Aggregations = DEFAULT_FACTORY,
        *,
        in_order: bool = False,
    ) -> StrategyFactory:
        """Describes a server above other federating executors, for a `FederatingExecutor`.

        Args:
            server_executor: The executor that merges the children's totals.
            target_executors: The children, each of which holds some of the clients.
            local_computation_factory: Builds the arithmetic of sums and means.
            in_order: Whether the children work one after another.

        Returns:
            The `strategy_factory` of a `FederatingExecutor`.
        """
        groups: list[Group] = []
        for executor in target_executors:
            first, count = groups[-1].clients.stop if groups else 0, executor.num_clients
            if count is None:
                raise TypeError(
                    f"A {type(executor).__name__} that holds no clients cannot be composed: each "
                    "child needs a FederatingExecutor, or a RemoteExecutor with its cardinalities."
                )
            if count:
                groups.append(
                    Group(executor, range(first, first + count), local_computation_factory)
                )
        return lambda _: cls(server_executor, groups, local_computation_factory, in_order)
