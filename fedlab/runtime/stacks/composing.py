"""Joins federating executors into one, with levels of aggregators where there are many."""

import itertools
from collections.abc import Callable, Sequence

from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.strategies import FederatedComposingStrategy
from fedlab.fastpaths.chunking.chunked_aggregation import Wrapper
from fedlab.graphs.operators.aggregations import Aggregations
from fedlab.graphs.operators.arithmetic import DEFAULT_FACTORY
from fedlab.kernel.base import Executor
from fedlab.kernel.federating import FederatingExecutor
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language.placements import SERVER
from fedlab.language.support.arguments import check_whole
from fedlab.runtime.stacks import layout
from fedlab.runtime.stacks.leaves import UnplacedExecutorFactory


def usual(strategy: FederatingStrategy) -> FederatingStrategy:
    return strategy


class ComposingExecutorFactory(ExecutorFactory):
    """Joins federating executors into one stack, with levels of aggregators if there are many.

    Args:
        max_fanout: The most children that one executor has.
        unplaced_ex_factory: Makes the executors of the server and the aggregators.
        flat_stack_fn: Makes the executors that hold the clients, from the cardinalities.
        local_computation_factory: Builds the arithmetic of sums and means.
    """

    def __init__(
        self,
        *,
        max_fanout: int,
        unplaced_ex_factory: UnplacedExecutorFactory,
        flat_stack_fn: Callable[[Cardinalities], Sequence[Executor]],
        local_computation_factory: Aggregations = DEFAULT_FACTORY,
    ) -> None:
        check_whole("max_fanout", max_fanout, 2)
        self._fanout = max_fanout
        self._leaves = unplaced_ex_factory
        self._flat_stack_fn = flat_stack_fn
        self._computations = local_computation_factory

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        return ReferenceResolvingExecutor(self._federating(cardinalities))

    def _federating(self, cardinalities: Cardinalities, wrap: Wrapper = usual) -> Executor:
        """The stack below its root. `wrap` replaces the strategy at the top, if this makes that."""
        children = self._flat_stack_fn(cardinalities)
        # A lone worker still needs the server to be here.
        alone = len(children) == 1 and isinstance(children[0], FederatingExecutor)
        return children[0] if alone else self._compose(children, wrap)

    def _compose(self, children: Sequence[Executor], wrap: Wrapper = usual) -> Executor:
        if len(children) > self._fanout:
            remaining = iter(children)
            sizes = layout.split_for_fanout(len(children), self._fanout)
            children = [self._compose(list(itertools.islice(remaining, size))) for size in sizes]
        strategy = FederatedComposingStrategy.factory(
            self._leaves.create_executor(placement=SERVER),
            children,
            self._computations,
            in_order=not self._leaves._threaded,
        )
        return FederatingExecutor(lambda it: wrap(strategy(it)), self._leaves.create_executor())

    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        """It keeps none of its stacks, so there is nothing to forget."""

    def close(self) -> None:
        self._leaves.close()
