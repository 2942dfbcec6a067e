"""The client mapper that gives a leaf one operation for all its clients."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.fastpaths.batching import folds
from fedlab.graphs.data import values
from fedlab.graphs.operators import fusion
from fedlab.kernel.aggregation import Aggregation, Contribution, Total
from fedlab.kernel.base import Executor
from fedlab.kernel.children import Child, OneByOne, Share
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.language import ir, python_values
from fedlab.language.placements import CLIENTS
from fedlab.language.programs import steps
from fedlab.language.types import Type
from fedlab.tracing import accumulation

_FEWEST_JOINED = 6  # In a smaller example, a class sees the server add one client after another.


class Batched(OneByOne):
    """It has one turn, whose value has a `values.Column` for each tensor."""

    def __init__(self, executor: Executor, clients: range) -> None:
        Child.__init__(self, executor, clients)
        self.whole = PlacedExecutor(executor, CLIENTS, clients, clients, batched=True)
        self.turns = [self.whole]

    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        for block in python_values.data_blocks(members):  # A leaf that batches has no backend.
            block.refuse()
        return await super().scatter([values.to_batch(members, member_type)], member_type)

    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        # A sequence operator's function may close over a value that differs by client.
        is_joined = _has_operator(function) and fusion.is_local(function)
        return await super().apply(fusion.as_local(function) if is_joined else function, share)

    async def fetch(self, share: Share) -> list[Any]:
        return values.from_batch(await self.whole.compute(share[0]), len(self.clients))

    async def fetch_first(self, share: Share) -> Any:
        return (await self.fetch(share))[0]

    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        columns = await self.whole.compute(share[0])
        return [_Batch(columns, share[0].type_signature, len(self.clients))]


def _has_operator(function: ir.Node) -> bool:
    if isinstance(function, ir.LocalFunction) or steps.only_selects(function):
        return False
    return any(isinstance(node, ir.Intrinsic) for node in ir.walk(function))


@dataclasses.dataclass(frozen=True)
class Fold:
    """A function for a leaf that batches: it adds `size` clients to a total, with `function`.

    `in_numpy` does the same, to the same bits.
    """

    function: ir.LocalFunction
    size: int
    in_numpy: Callable[[Any, Any, int], Any] | None

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def type_signature(self) -> Type:
        return self.function.type_signature


def joined(items: list[Contribution], aggregation: Aggregation) -> list[Contribution]:
    """Single clients as one batch, if NumPy can add them."""
    is_single = all(type(item) is Contribution for item in items)
    if (
        len(items) < _FEWEST_JOINED
        or not is_single
        or not folds.for_function(aggregation.accumulate)
    ):
        return items
    batch = values.to_batch([item.value for item in items], items[0].type)
    return [_Batch(batch, items[0].type, len(items))]


class _Batch(Contribution):
    async def add_to(self, total: Total) -> None:
        function, in_numpy = total.function, folds.for_function(total.function)
        if (
            isinstance(function, ir.LocalFunction)
            and total.server.executor.client_mapper is Batched
            # The client that made a NaN is found by going through the batch again.
            and (in_numpy or accumulation.can_repeat(function))
        ):
            fold = Fold(function, self.count, in_numpy)
            adder = await total.server.embed(fold, function.type_signature)
            await total.add_with(adder, self.value, self.type, self.count)
            return
        for member in values.from_batch(self.value, self.count):
            await total.add(member, self.type)
