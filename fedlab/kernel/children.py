"""A child that holds some clients: a leaf executor, or a whole federating stack.

The operators are written once, against `Child`. What a child holds for a value is its *share*.

The third seam is here. A *client mapper* is the kind of `Child` that runs a function over the
clients of a leaf. It is `OneByOne`, unless the leaf names another as its `client_mapper`.
"""

import abc
from collections.abc import Sequence
from typing import Any

from fedlab.kernel import interrupts, partial_results
from fedlab.kernel.aggregation import Aggregation, ComputationFactory, Contribution, total_type
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.language import ir, operators, structure, types
from fedlab.language.errors import ClientError, ClientFailure, ComputationError, name_clients
from fedlab.language.placements import CLIENTS
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, Type

Share = Any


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

    async def fetch_first(self, share: Share) -> Any:
        return (await self.fetch(share))[0]

    @abc.abstractmethod
    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        """This child's part of an aggregation, in client order."""


class OneByOne(Child):
    """Gives a leaf one operation for each client. A share has a value for each of its `turns`."""

    def __init__(self, executor: Executor, clients: range) -> None:
        super().__init__(executor, clients)
        self.whole = PlacedExecutor(executor, CLIENTS, clients, clients)
        self.turns = [PlacedExecutor(executor, CLIENTS, clients, range(i, i + 1)) for i in clients]

    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        share = []
        for turn, member in zip(self.turns, members, strict=True):
            try:
                share.append(await turn.embed(member, member_type))
            except Exception as error:  # Such as a data backend's, which knows no clients.
                site = turn.site()
                error.add_note(f"It was for {name_clients([*map(site.label, site.serves)])}.")
                raise
        return tuple(share)

    async def broadcast(self, member: Any, member_type: Type) -> Share:
        return tuple([await turn.embed(member, member_type) for turn in self.turns])

    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        return await self.call(
            await self.whole.embed(function), share, getattr(function, "name", "")
        )

    async def call(self, embedded: ExecutorValue, share: Share | None, name: str) -> Share:
        """As `apply`, for a function that the leaf has already."""
        results: list[ExecutorValue | None] = []
        failures: list[ClientFailure] = []
        for index, turn in enumerate(self.turns):
            interrupts.check()
            try:
                results.append(await turn.call(embedded, *([share[index]] if share else [])))
            except ClientError as error:
                failures.extend(error.failures)
                results.append(partial_results.take(error))
            except ComputationError as error:  # The others still run, so that all are named.
                site = turn.site()
                why = error.reason, error.source
                failures.extend(ClientFailure(at, site.label(at), *why) for at in site.serves)
                results.append(None)
        if failures:
            failed = ClientError(failures, name)
            raise partial_results.attach(failed, tuple(results))
        return tuple(results)

    async def zip(self, shares: Struct[Any]) -> Share:
        rows = zip(self.turns, zip(*structure.flatten(shares), strict=True), strict=True)
        return tuple([await turn.struct(structure.pack_sequence_as(shares, r)) for turn, r in rows])

    async def fetch(self, share: Share) -> list[Any]:
        return [await turn.compute(value) for turn, value in zip(self.turns, share, strict=True)]

    async def fetch_first(self, share: Share) -> Any:
        return await self.turns[0].compute(share[0])

    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        return [Contribution(value, share[0].type_signature) for value in await self.fetch(share)]


class Group(Child):
    """A federating stack, here or in a worker. A share is one of its values at CLIENTS."""

    def __init__(
        self, executor: Executor, clients: range, computations: ComputationFactory
    ) -> None:
        super().__init__(executor, clients)
        self._computations = computations
        self._stack = PlacedExecutor(executor, None, clients, clients)

    async def scatter(self, members: Sequence[Any], member_type: Type) -> Share:
        return await self._stack.embed(members, types.type_at_clients(member_type))

    async def broadcast(self, member: Any, member_type: Type) -> Share:
        return await self._stack.embed(member, types.type_at_clients(member_type, all_equal=True))

    async def apply(self, function: ir.Node, share: Share | None) -> Share:
        assert isinstance(function.type_signature, FunctionType)
        result = types.type_at_clients(function.type_signature.result)
        embedded = await self._stack.embed(function)
        if share is None:
            return await self._operate(operators.EVAL_AT_CLIENTS, embedded, result)
        return await self._operate(operators.MAP, structure.unnamed(embedded, share), result)

    async def zip(self, shares: Struct[Any]) -> Share:
        members = structure.map_structure(lambda share: share.type_signature.member, shares)
        return await self._operate(operators.ZIP_AT_CLIENTS, shares, types.type_at_clients(members))

    async def fetch(self, share: Share) -> list[Any]:
        computed = await self._stack.compute(share)
        return computed if isinstance(computed, list) else [computed] * len(self.clients)

    async def contribute(self, share: Share, aggregation: Aggregation) -> list[Contribution]:
        subtotal = total_type(aggregation.merge)
        functions = aggregation.accumulate, aggregation.merge, self._computations.identity(subtotal)
        argument = structure.unnamed(
            share,
            await self._stack.embed(aggregation.zero, aggregation.zero_type),
            *[await self._stack.embed(function) for function in functions],
        )
        result = await self._operate(operators.AGGREGATE, argument, types.type_at_server(subtotal))
        return [Contribution(await self._stack.compute(result), subtotal)]

    async def _operate(self, operator: operators.Operator, operand: Any, result: Type) -> Share:
        argument = await self._stack.struct(operand)
        function = ir.Intrinsic(operator.uri, FunctionType(argument.type_signature, result))
        return await self._stack.call(await self._stack.embed(function), argument)
