"""The one definition of each federated operator.

A rule takes the strategy, the operator's argument and the type of its result. It returns where the
result is: `InOneExecutor` for the server, or `AtClients`.
"""

import functools
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from fedlab.kernel import call_state, interrupts, partial_results
from fedlab.kernel.aggregation import Aggregation, total_type
from fedlab.kernel.base import ExecutorValue
from fedlab.kernel.children import Share
from fedlab.kernel.federating_value import (
    AtClients,
    FederatingValue,
    Given,
    InOneExecutor,
    placed_type,
)
from fedlab.kernel.strategy import FederatingStrategy as Strategy
from fedlab.language import ir, operators, structure, types
from fedlab.language.errors import CardinalityError, ClientError, ComputationError, count_of
from fedlab.language.placements import SERVER
from fedlab.language.programs import constants, steps
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType


async def place(strategy: Strategy, value: Any, type_spec: FederatedType) -> Any:
    """Puts a value at the server, the same value on all clients, or one from a list on each."""
    member = type_spec.member
    if type_spec.placement is SERVER:
        if not type_spec.all_equal:
            raise TypeError(f"There is one server, so its values must be all equal: {type_spec}.")
        return InOneExecutor(strategy.server, await strategy.server.embed(value, member))
    if type_spec.all_equal:
        shares = await strategy.each(lambda child: child.broadcast(value, member))
        return AtClients(shares, same=Given(value))
    if len(value) != strategy.num_clients:
        raise CardinalityError(
            f"This executor has {count_of(strategy.num_clients, 'client')}, but got values for "
            f"{len(value):,}."
        )
    shares = await strategy.each(
        lambda child: child.scatter(value[child.clients.start : child.clients.stop], member)
    )
    return AtClients(shares, source=Given(value) if call_state.current_site().is_root else None)


async def _copy(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    if not result.all_equal:
        result = FederatedType(result.member, result.placement, all_equal=True)
    return await place(strategy, await arg.materialize(), result)


async def _eval(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    function = await arg.materialize()
    if result.placement is SERVER:
        return await _call_at_server(strategy, function)
    return await _call_at_clients(strategy, function, [None] * len(strategy.children), result)


async def _map(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    fn, operand = _operands(arg, 2)
    function = await fn.materialize()
    if result.placement is SERVER:
        return await _call_at_server(strategy, function, _at_server(operand))
    return await _call_at_clients(strategy, function, _shares(operand), result)


async def _call_at_server(strategy: Strategy, function: ir.Node, *argument: ExecutorValue) -> Any:
    server = strategy.server
    return InOneExecutor(server, await server.call(await server.embed(function), *argument))


async def _call_at_clients(
    strategy: Strategy, function: ir.Node, shares: Sequence[Share], result: FederatedType
) -> Any:
    try:
        calls = not steps.only_selects(function)
        return AtClients(
            await strategy.each(lambda c, share: c.apply(function, share), shares, calls=calls)
        )
    except ClientError as error:
        others = AtClients(partial_results.take(error))
        partial_results.attach(error, FederatingValue(others, result, strategy))
        raise


async def _zip(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    nested = _nested(arg)
    if result.placement is SERVER:
        zipped = await strategy.server.struct(structure.map_structure(_at_server, nested))
        return InOneExecutor(strategy.server, zipped)
    source = nested if call_state.current_site().is_root else None
    return AtClients(await _zip_shares(strategy, nested), source=source)


async def _zip_shares(strategy: Strategy, nested: Struct[Any]) -> Sequence[Share]:
    by_child = zip(*map(_shares, structure.flatten(nested)), strict=True)
    shares = [structure.pack_sequence_as(nested, row) for row in by_child]
    return await strategy.each(lambda child, share: child.zip(share), shares)


async def _sum(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    return await _aggregated(strategy, _shares(arg), strategy.computations.sum_of(result.member))


async def _mean(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    if not strategy.num_clients:
        raise ComputationError("there are no clients, and the mean of nothing is undefined.")
    if isinstance(arg.type_signature, FederatedType):
        shares, weight_type = _shares(arg), None
    else:
        operand, weights = _operands(arg, 2)
        weight_type = placed_type(weights).member
        shares = await _zip_shares(strategy, structure.unnamed(weights, operand))
    mean = strategy.computations.mean_of(result.member, weight_type)
    return await _aggregated(strategy, shares, mean)


async def _extreme(
    strategy: Strategy, arg: FederatingValue, result: FederatedType, lowest: bool
) -> Any:
    if not strategy.num_clients:
        limit = functools.partial(constants.limit, highest=lowest, finite=True)
        return await place(strategy, structure.map_structure(limit, result.member), result)
    extreme = strategy.computations.extreme_of(result.member, lowest)
    return await _aggregated(strategy, _shares(arg), extreme)


async def _aggregate(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    operand, *rest = _operands(arg, 5)
    zero, accumulate, merge, report = [await value.materialize() for value in rest]
    zero_type = total_type(accumulate) if strategy.num_clients else rest[0].type_signature
    shares, member = _shares(operand), placed_type(operand).member
    custom = Aggregation("custom", member, zero, zero_type, accumulate, merge, report)
    return await _aggregated(strategy, shares, custom)


async def _aggregated(strategy: Strategy, shares: Sequence[Share], how: Aggregation) -> Any:
    result = await strategy.aggregate(shares, how)
    return Given(None) if result is None else InOneExecutor(strategy.server, result)


async def _select(strategy: Strategy, arg: FederatingValue, result: FederatedType) -> Any:
    keys, _, whole, fn = _operands(arg, 4)
    server, key_type = strategy.server, types.TensorType(np.int32)
    function = await server.embed(await fn.materialize())

    async def part(key: Any) -> Any:
        interrupts.check()
        embedded = await server.embed(key, key_type)
        return await server.compute(await server.call(function, _at_server(whole), embedded))

    asked = await strategy.each(lambda child, share: child.fetch(share), _shares(keys))
    answers = [[await part(key) for key in np.asarray(own)] for own in itertools.chain(*asked)]
    return await place(strategy, strategy.computations.convert(answers, result), result)


RULES: dict[operators.Operator, Callable[[Strategy, Any, Any], Awaitable[Any]]] = {
    operators.VALUE_AT_CLIENTS: _copy,
    operators.VALUE_AT_SERVER: _copy,
    operators.BROADCAST: _copy,
    operators.EVAL_AT_CLIENTS: _eval,
    operators.EVAL_AT_SERVER: _eval,
    operators.MAP: _map,
    operators.MAP_ALL_EQUAL: _map,
    operators.APPLY: _map,
    operators.ZIP_AT_CLIENTS: _zip,
    operators.ZIP_AT_SERVER: _zip,
    operators.SUM: _sum,
    operators.MEAN: _mean,
    operators.WEIGHTED_MEAN: _mean,
    operators.MIN: functools.partial(_extreme, lowest=True),
    operators.MAX: functools.partial(_extreme, lowest=False),
    operators.AGGREGATE: _aggregate,
    operators.SELECT: _select,
}


def _held(value: FederatingValue, kind: type, what: str) -> Any:
    if not isinstance(value.internal_representation, kind):
        raise TypeError(f"This operator needs {what}, got {value.type_signature}.")
    return value.internal_representation


def _operands(arg: FederatingValue, count: int) -> Struct[FederatingValue]:
    operands = _held(arg, Struct, f"{count} operands")
    if len(operands) != count:
        raise TypeError(f"This operator needs {count} operands, got {arg.type_signature}.")
    return operands


def _shares(value: FederatingValue) -> Sequence[Share]:
    return _held(value, AtClients, "a value at CLIENTS").shares


def _at_server(value: FederatingValue) -> ExecutorValue:
    placed_type(value)
    return _held(value, InOneExecutor, "a value at SERVER").value


def _nested(value: FederatingValue) -> Any:
    held = value.internal_representation
    return structure.with_values(held, map(_nested, held)) if isinstance(held, Struct) else value
