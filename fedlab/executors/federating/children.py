"""A child that holds some clients: a leaf with its cohort, or a whole federating stack.

The operators are written once, against `Child`. What a child holds for a value, its *share*, is
its own business.
"""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any

from fedlab.executors.base import Executor, ExecutorValue
from fedlab.executors.federating.seat import Seat
from fedlab.graphs import fusion, values
from fedlab.graphs.arithmetic import Aggregation, TensorFlowComputationFactory
from fedlab.language import interrupts, ir, operators, structure, types
from fedlab.language.errors import ClientError, ClientFailure, ComputationError, name_clients
from fedlab.language.placements import CLIENTS
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, StructType, Type
from fedlab.records.series import FAILED
from fedlab.tracing import looking
from fedlab.tracing.looking import Look

Share = Any


@dataclasses.dataclass(frozen=True)
class Contribution:
    """What a child sends up to an aggregation: one value, or a cohort's of `batch` clients."""

    value: Any
    type: Type
    batch: int | None = None
    estimates: Sequence[Any] | None = None
    """Of a subtotal of integers, as `overflow.Tally` takes them."""


class Child(abc.ABC):
    def __init__(self, executor: Executor, clients: range) -> None:
        self.executor = executor
        self.clients = clients

    @abc.abstractmethod
    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        """Gives each client its own value."""

    @abc.abstractmethod
    async def broadcast(self, member: Any, member_type: Type) -> Share:
        """Gives every client the same value."""

    @abc.abstractmethod
    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        """Calls a function on each client's value, or with no argument."""

    @abc.abstractmethod
    async def zip(self, shares: Struct[Any]) -> Share:
        """Joins nested structs of shares into a share of structs."""

    @abc.abstractmethod
    async def fetch(self, share: Share) -> list[Any]:
        """Each client's value."""

    @abc.abstractmethod
    async def fetch_first(self, share: Share) -> Any:
        """The first client's value."""

    @abc.abstractmethod
    async def peek(self, share: Share | None, member_type: Type, look: Look) -> list[Any]:
        """What its clients hold, for the trace. Where they failed, a share has None."""

    @abc.abstractmethod
    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        """This child's part of an aggregation, in client order."""


class Cohort(Child):
    """A leaf that serves consecutive clients: each in turn, or all at once if it batches.

    A share is a tuple with one of the leaf's values for each turn.
    """

    def __init__(self, executor: Executor, clients: range, may_batch: bool) -> None:
        super().__init__(executor, clients)
        self._batched = may_batch and len(clients) > 1 and executor._batches
        self._whole = Seat(executor, CLIENTS, clients, clients, self._batched)
        self._turns = [self._whole]
        if not self._batched:
            self._turns = [Seat(executor, CLIENTS, clients, range(i, i + 1)) for i in clients]

    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        if self._batched:
            for block in values.data_blocks(members):  # A leaf that batches has no backend.
                block.refuse()
            members = [values.to_cohort(members, member_type)]
        share = []
        for turn, member in zip(self._turns, members, strict=True):
            try:
                share.append(await turn.embed(member, member_type))
            except Exception as error:  # Such as a data backend's, which knows no clients.
                site = turn.site()
                error.add_note(
                    f"It was for {name_clients([site.label(at) for at in site.serves])}."
                )
                raise
        return tuple(share)

    async def broadcast(self, member: Any, member_type: Type) -> Share:
        return tuple([await turn.embed(member, member_type) for turn in self._turns])

    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        if self._batched and any(isinstance(node, ir.Intrinsic) for node in ir.walk(function)):
            # A sequence operator's function may close over a value that differs by client.
            function = fusion.fuse(function) if fusion.can_fuse(function) else function
        embedded = await self._whole.embed(function)
        results: list[ExecutorValue | None] = []
        failures: list[ClientFailure] = []
        for index, turn in enumerate(self._turns):
            interrupts.check()
            try:
                results.append(await turn.call(embedded, *([share[index]] if share else [])))
            except ClientError as error:
                failures.extend(error.failures)
                results.append(error._partial)
            except ComputationError as error:  # The others still run, so that all are named.
                site = turn.site()
                why = error.reason, error.source
                failures.extend(ClientFailure(at, site.label(at), *why) for at in site.serves)
                results.append(None)
        if failures:
            failed = ClientError(failures, getattr(function, "name", ""))
            failed._partial = tuple(results)
            raise failed
        return tuple(results)

    async def zip(self, shares: Struct[Any]) -> Share:
        rows = zip(self._turns, zip(*structure.flatten(shares), strict=True), strict=True)
        return tuple([await turn.struct(structure.pack_sequence_as(shares, r)) for turn, r in rows])

    async def _compute(self, share: Share) -> list[Any]:
        return [await turn.compute(value) for turn, value in zip(self._turns, share, strict=True)]

    async def fetch(self, share: Share) -> list[Any]:
        computed = await self._compute(share)
        return values.from_cohort(computed[0], len(self.clients)) if self._batched else computed

    async def fetch_first(self, share: Share) -> Any:
        turn = self._turns[0]
        return values.from_cohort(await turn.compute(share[0]), len(turn.serves))[0]

    async def peek(self, share: Share | None, member_type: Type, look: Look) -> list[Any]:
        rows = [
            (len(turn.serves), await _peek(value, member_type, look))
            for turn, value in zip(self._turns, share or [None] * len(self._turns), strict=True)
        ]
        return looking.by_leaf(rows, member_type)

    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        batch = len(self.clients) if self._batched else None
        member_type = share[0].type_signature
        return [Contribution(value, member_type, batch) for value in await self._compute(share)]


class Group(Child):
    """A federating stack, here or in a worker. A share is one of its values at CLIENTS."""

    def __init__(
        self, executor: Executor, clients: range, computations: TensorFlowComputationFactory
    ) -> None:
        super().__init__(executor, clients)
        self._computations = computations
        self._seat = Seat(executor, None, clients, clients)

    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        return await self._seat.embed(members, types.type_at_clients(member_type))

    async def broadcast(self, member: Any, member_type: Type) -> Share:
        return await self._seat.embed(member, types.type_at_clients(member_type, all_equal=True))

    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        result = types.type_at_clients(_signature(function).result)
        embedded = await self._seat.embed(function)
        if share is None:
            return await self._operate(operators.EVAL_AT_CLIENTS, embedded, result)
        return await self._operate(operators.MAP, structure.unnamed(embedded, share), result)

    async def zip(self, shares: Struct[Any]) -> Share:
        members = structure.map_structure(lambda share: share.type_signature.member, shares)
        return await self._operate(operators.ZIP_AT_CLIENTS, shares, types.type_at_clients(members))

    async def fetch(self, share: Share) -> list[Any]:
        computed = await self._seat.compute(share)
        return computed if isinstance(computed, list) else [computed] * len(self.clients)

    async def fetch_first(self, share: Share) -> Any:
        return (await self.fetch(share))[0]

    async def peek(self, share: Share | None, member_type: Type, look: Look) -> list[Any]:
        return await _peek(share, member_type, look)

    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        subtotal = total_type(aggregation.merge)
        functions = aggregation.accumulate, aggregation.merge, self._computations.identity(subtotal)
        argument = structure.unnamed(
            share,
            await self._seat.embed(aggregation.zero, aggregation.zero_type),
            *[await self._seat.embed(function) for function in functions],
        )
        result = await self._operate(operators.AGGREGATE, argument, types.type_at_server(subtotal))
        return [Contribution(await self._seat.compute(result), subtotal)]

    async def _operate(self, operator: operators.Operator, operand: Any, result: Type) -> Share:
        argument = await self._seat.struct(operand)
        function = ir.Intrinsic(operator.uri, FunctionType(argument.type_signature, result))
        return await self._seat.call(await self._seat.embed(function), argument)


async def _peek(value: ExecutorValue | None, member_type: Type, look: Look) -> list[Any]:
    if value is None:
        return looking.entries_of(FAILED, member_type)
    return await looking.peek(value, look)


def _signature(function: ir.Node) -> FunctionType:
    assert isinstance(function.type_signature, FunctionType)
    return function.type_signature


def total_type(function: ir.Node) -> Type:
    """The type of the running total that an `accumulate` or a `merge` takes."""
    parameter = _signature(function).parameter
    if not isinstance(parameter, StructType) or len(parameter) != 2:
        raise TypeError(f"An aggregation needs a function of two parameters, not {parameter}.")
    return parameter[0]
