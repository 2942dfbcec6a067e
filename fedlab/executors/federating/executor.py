"""`FederatingExecutor`, and the one definition of each operator."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from fedlab.executors import base
from fedlab.executors.base import Executor, ExecutorValue, HeldValue
from fedlab.executors.federating import carry
from fedlab.executors.federating.children import Share, total_type
from fedlab.executors.federating.seat import Seat
from fedlab.executors.federating.strategies import StrategyFactory
from fedlab.frontend import conversion
from fedlab.graphs import arithmetic, datasets, overflow, values
from fedlab.graphs.arithmetic import Aggregation
from fedlab.language import interrupts, ir, operators, structure, types
from fedlab.language.errors import CardinalityError, ClientError, ComputationError, count_of
from fedlab.language.placements import SERVER
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType, StructType, Type
from fedlab.records.series import DROPPED
from fedlab.tracing import looking, transcript
from fedlab.tracing.looking import Look
from fedlab.tracing.sites import current_site


@dataclasses.dataclass(frozen=True)
class _Given:
    """An unplaced value or a function that no child has been given yet."""

    value: Any


@dataclasses.dataclass(frozen=True)
class _Seated:
    """A value that the server or the executor of unplaced values holds."""

    seat: Seat
    value: ExecutorValue


@dataclasses.dataclass(frozen=True)
class _AtClients:
    """One share for each child; `same` is the value that was sent to all, if one was.

    A trace reads what was handed out, or zipped, from its `source`, and so spares the workers.
    """

    shares: Sequence[Share]
    same: _Given | None = None
    source: Any = None


class FederatingValue(HeldValue):
    """One of the three above, or a `Struct` of federating values."""

    def __init__(self, held: Any, type_spec: Type, executor: FederatingExecutor) -> None:
        super().__init__(held, type_spec)
        self._executor = executor

    async def compute(self) -> Any:
        return await self._executor._materialize(self)

    async def _peek(self, look: Look) -> list[Any]:
        held, type_spec = self.internal_representation, self.type_signature
        if isinstance(held, _AtClients):
            if held.same is None and held.source is None:
                member = _placed(type_spec).member
                return await self._executor._strategy._peek(held.shares, member, look)
            held = held.same or held.source
        if isinstance(held, _Given):
            return looking.entries_of(held.value, type_spec)
        if isinstance(held, Struct):
            return [e for item in structure.flatten(held) for e in await looking.peek(item, look)]
        return await looking.peek(held.value, look)


class FederatingExecutor(Executor):
    """Runs the operators on a strategy's children, and all else on `unplaced_executor`."""

    def __init__(self, strategy_factory: StrategyFactory, unplaced_executor: Executor) -> None:
        self._strategy = strategy_factory(self)
        self._server = self._strategy._server
        self._computations = self._strategy._computations
        self._unplaced = Seat(unplaced_executor)

    def children(self) -> Sequence[Executor]:
        held = [child.executor for child in self._strategy._children]
        every = [self._server.executor, self._unplaced.executor, *held]
        return list({id(executor): executor for executor in every}.values())

    def describe(self) -> str:
        return self._strategy.name

    @property
    def num_clients(self) -> int:
        return self._strategy._num_clients

    async def create_value(self, value: Any, type_spec: Any = None) -> FederatingValue:
        value, type_spec = base.typed(value, type_spec)
        return FederatingValue(await self._take(value, type_spec), type_spec, self)

    async def _take(self, value: Any, type_spec: Type) -> Any:
        if isinstance(type_spec, StructType) and types.contains(type_spec, FederatedType):
            with conversion.explained("The value"):
                fields = zip(conversion.fields(value, type_spec), type_spec, strict=True)
            return structure.with_values(type_spec, [await self.create_value(*f) for f in fields])
        value = conversion.convert(value, type_spec)
        if not isinstance(type_spec, FederatedType):
            if values.data_blocks([value]):
                return _Seated(self._unplaced, await self._unplaced.embed(value, type_spec))
            return _Given(value)
        member_type = type_spec.member
        if type_spec.all_equal:
            return await self._place(value, type_spec)
        if type_spec.placement is SERVER:
            raise TypeError(f"There is one server, so its values are all equal: {type_spec}.")
        if len(value) != self.num_clients:
            raise CardinalityError(
                f"This executor has {count_of(self.num_clients, 'client')}, but got values for "
                f"{len(value):,}."
            )
        shares = await self._strategy._each(
            lambda c: c.scatter(value[c.clients.start : c.clients.stop], member_type)
        )
        return _AtClients(shares, source=_Given(value) if current_site().is_root else None)

    async def create_call(self, fn: Any, arg: Any = None) -> FederatingValue:
        base.own(fn, FederatingValue, self)
        result_type = base.result_type(
            fn, None if arg is None else base.own(arg, FederatingValue, self)
        )
        function = await self._materialize(fn)
        if isinstance(function, ir.Intrinsic) and function.operator.kind != "local":
            if function.operator in operators.SECURE:
                operators.refuse_secure(function.operator)
            try:
                held = await _RULES[function.operator](self, arg, result_type)
            except ComputationError as error:
                error.at_server = not isinstance(error, ClientError)
                raise
        elif types.placements_in(fn.type_signature):
            raise TypeError(
                f"A FederatingExecutor runs operators, not whole programs such as {function.name}. "
                "Put a ReferenceResolvingExecutor above it."
            )
        else:
            operands = [await self._in_unplaced(value) for value in (fn, arg) if value is not None]
            held = _Seated(self._unplaced, await self._unplaced.call(*operands))
        return FederatingValue(held, result_type, self)

    async def create_struct(self, elements: Any) -> FederatingValue:
        return FederatingValue(*base.own_elements(elements, FederatingValue, self), self)

    async def create_selection(self, source: Any, index: int) -> FederatingValue:
        position, element_type = base.selected(base.own(source, FederatingValue, self), index)
        held = source.internal_representation
        if isinstance(held, Struct):
            return held[position]
        if isinstance(held, _Given):
            return FederatingValue(_Given(held.value[position]), element_type, self)
        element = await held.seat.select(held.value, position)
        return FederatingValue(_Seated(held.seat, element), element_type, self)

    async def _in_unplaced(self, value: FederatingValue) -> ExecutorValue:
        held = value.internal_representation
        if isinstance(held, Struct):
            elements = [await self._in_unplaced(element) for element in held]
            return await self._unplaced.struct(structure.with_values(held, elements))
        if isinstance(held, _Given):
            return await self._unplaced.embed(held.value, value.type_signature)
        return held.value

    async def _materialize(self, value: FederatingValue) -> Any:
        held = value.internal_representation
        if isinstance(held, Struct):
            return structure.with_values(held, [await self._materialize(item) for item in held])
        if isinstance(held, _Given):
            return held.value
        if isinstance(held, _Seated):
            return await held.seat.compute(held.value)
        if not _placed(value.type_signature).all_equal:
            parts = await self._strategy._each(lambda child, share: child.fetch(share), held.shares)
            return [member for part in parts for member in part]
        if self.num_clients:
            return await self._strategy._children[0].fetch_first(held.shares[0])
        if held.same is None:
            raise ComputationError("there is no client to take this value from.", "The result")
        return held.same.value

    async def _place(self, member: Any, result: FederatedType) -> Any:
        if result.placement is SERVER:
            return _Seated(self._server, await self._server.embed(member, result.member))
        shares = await self._strategy._each(lambda child: child.broadcast(member, result.member))
        return _AtClients(shares, _Given(member))

    # The operators. Each takes its argument and the type of its result.

    async def _copy(self, arg: FederatingValue, result: FederatedType) -> Any:
        return await self._place(await self._materialize(arg), result)

    async def _eval(self, arg: FederatingValue, result: FederatedType) -> Any:
        function = await self._materialize(arg)
        if result.placement is SERVER:
            return _Seated(
                self._server, await self._server.call(await self._server.embed(function))
            )
        return await self._apply(function, [None] * len(self._strategy._children), result)

    async def _map(self, arg: FederatingValue, result: FederatedType) -> Any:
        fn, operand = _operands(arg, 2)
        function = await self._materialize(fn)
        if result.placement is SERVER:
            embedded = await self._server.embed(function)
            return _Seated(self._server, await self._server.call(embedded, _at_server(operand)))
        return await self._apply(function, _shares(operand), result)

    async def _apply(self, function: ir.Node, shares: Sequence[Share], result: Type) -> _AtClients:
        try:
            return _AtClients(await self._strategy._each(lambda c, s: c.apply(function, s), shares))
        except ClientError as error:
            error._partial = FederatingValue(_AtClients(error._partial), result, self)
            raise

    async def _zip(self, arg: FederatingValue, result: FederatedType) -> Any:
        nested = _nested(arg)
        if result.placement is SERVER:
            zipped = await self._server.struct(structure.map_structure(_at_server, nested))
            return _Seated(self._server, zipped)
        source = nested if current_site().is_root else None
        return _AtClients(await self._zip_shares(nested), source=source)

    async def _zip_shares(self, nested: Struct[Any]) -> Sequence[Share]:
        by_child = zip(*map(_shares, structure.flatten(nested)), strict=True)
        shares = [structure.pack_sequence_as(nested, row) for row in by_child]
        return await self._strategy._each(lambda child, s: child.zip(s), shares)

    async def _sum(self, arg: FederatingValue, result: FederatedType) -> Any:
        adding = self._computations.sum_of(result.member)
        tally = overflow.Tally.of(result.member)
        total = await self._strategy._total(_shares(arg), adding, tally)
        if tally and not carry.more_to_come():
            transcript.warn(tally.warnings("federated_sum"))
        return await self._report(total, adding)

    async def _extreme(self, arg: FederatingValue, result: FederatedType, lowest: bool) -> Any:
        if not self.num_clients:
            limit = functools.partial(arithmetic.limit, highest=lowest, finite=True)
            return await self._place(structure.map_structure(limit, result.member), result)
        extreme = self._computations.extreme_of(result.member, lowest)
        return await self._report(await self._strategy._total(_shares(arg), extreme), extreme)

    async def _select(self, arg: FederatingValue, result: Any) -> Any:
        keys, _, whole, fn = _operands(arg, 4)
        server, key_type = self._server, types.TensorType(np.int32)
        function = await server.embed(await self._materialize(fn))
        asked = await self._strategy._each(lambda child, share: child.fetch(share), _shares(keys))
        answers = []
        for vector in itertools.chain(*asked):
            parts = []
            for key in np.asarray(vector):
                interrupts.check()
                part = await server.call(
                    function, _at_server(whole), await server.embed(key, key_type)
                )
                parts.append(await server.compute(part))
            answers.append(datasets.from_elements(parts, result.member.element))
        return await self._take(answers, result)

    async def _mean(self, arg: FederatingValue, result: FederatedType) -> Any:
        if not self.num_clients:
            raise ComputationError("there are no clients, and the mean of nothing is undefined.")
        if isinstance(arg.type_signature, FederatedType):
            mean = self._computations.mean_of(result.member, None)
            return await self._report(await self._strategy._total(_shares(arg), mean), mean)
        operand, weights = _operands(arg, 2)
        mean = self._computations.mean_of(result.member, _placed(weights.type_signature).member)
        total = await self._strategy._total(
            await self._zip_shares(structure.unnamed(weights, operand)), mean
        )
        if (
            not carry.more_to_come()
            and await self._server.compute(await self._server.select(total, 1)) == 0
        ):
            raise ComputationError("the weights add up to 0, so the mean is undefined.")
        return await self._report(total, mean)

    async def _aggregate(self, arg: FederatingValue, result: FederatedType) -> Any:
        operand, *rest = _operands(arg, 5)
        zero, accumulate, merge, report = [await self._materialize(value) for value in rest]
        aggregation = Aggregation(zero, total_type(accumulate), accumulate, merge, report)
        if not self.num_clients:
            aggregation = dataclasses.replace(aggregation, zero_type=rest[0].type_signature)
        total = await self._strategy._total(_shares(operand), aggregation, is_watched=True)
        return await self._report(total, aggregation)

    async def _report(self, total: ExecutorValue, aggregation: Aggregation) -> Any:
        if carry.more_to_come():
            return _Given(DROPPED)  # Nothing uses an aggregation's result before the last wave.
        if aggregation.report is None:
            return _Seated(self._server, total)
        report = await self._server.embed(aggregation.report)
        return _Seated(self._server, await self._server.call(report, total))


_RULES: dict[operators.Operator, Callable[[FederatingExecutor, Any, Any], Awaitable[Any]]] = {
    operators.VALUE_AT_CLIENTS: FederatingExecutor._copy,
    operators.VALUE_AT_SERVER: FederatingExecutor._copy,
    operators.BROADCAST: FederatingExecutor._copy,
    operators.EVAL_AT_CLIENTS: FederatingExecutor._eval,
    operators.EVAL_AT_SERVER: FederatingExecutor._eval,
    operators.MAP: FederatingExecutor._map,
    operators.MAP_ALL_EQUAL: FederatingExecutor._map,
    operators.APPLY: FederatingExecutor._map,
    operators.ZIP_AT_CLIENTS: FederatingExecutor._zip,
    operators.ZIP_AT_SERVER: FederatingExecutor._zip,
    operators.SUM: FederatingExecutor._sum,
    operators.MIN: functools.partial(FederatingExecutor._extreme, lowest=True),
    operators.MAX: functools.partial(FederatingExecutor._extreme, lowest=False),
    operators.SELECT: FederatingExecutor._select,
    operators.MEAN: FederatingExecutor._mean,
    operators.WEIGHTED_MEAN: FederatingExecutor._mean,
    operators.AGGREGATE: FederatingExecutor._aggregate,
}


def _placed(type_spec: Type) -> FederatedType:
    if not isinstance(type_spec, FederatedType):
        raise TypeError(f"This operator needs a placed value, not {type_spec}.")
    return type_spec


def _held(value: FederatingValue, kind: type, what: str) -> Any:
    if not isinstance(value.internal_representation, kind):
        raise TypeError(f"This operator needs {what}, not {value.type_signature}.")
    return value.internal_representation


def _operands(arg: FederatingValue, count: int) -> Struct[FederatingValue]:
    operands = _held(arg, Struct, f"{count} operands")
    if len(operands) != count:
        raise TypeError(f"This operator needs {count} operands, not {arg.type_signature}.")
    return operands


def _shares(value: FederatingValue) -> Sequence[Share]:
    return _held(value, _AtClients, "a value at CLIENTS").shares


def _at_server(value: FederatingValue) -> ExecutorValue:
    _placed(value.type_signature)
    return _held(value, _Seated, "a value at SERVER").value


def _nested(value: FederatingValue) -> Any:
    held = value.internal_representation
    return structure.with_values(held, map(_nested, held)) if isinstance(held, Struct) else value
