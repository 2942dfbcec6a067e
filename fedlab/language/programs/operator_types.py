"""The type that each operator gives, for the type that it gets."""

from collections.abc import Callable
from typing import Any

from fedlab.language import ir, operators, structure, types
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import FederatedType, SequenceType, StructType, Type


def _member(placed: Any, placement: Placement) -> Type:
    if not isinstance(placed, FederatedType) or placed.placement is not placement:
        raise TypeError
    return placed.member


def _applied(function: Type, *arguments: Type) -> Type:
    given = StructType(arguments) if len(arguments) > 1 else next(iter(arguments), None)
    return ir.result_of_call(function, given)


def _mapped(placement: Placement, all_equal: bool) -> Callable[[Any], Type]:
    def rule(parameter: Any) -> Type:
        function, operand = parameter
        return FederatedType(_applied(function, _member(operand, placement)), placement, all_equal)

    return rule


def _zipped(placement: Placement) -> Callable[[Any], Type]:
    def rule(struct: Any) -> Type:
        if not isinstance(struct, StructType) or not structure.flatten(struct):
            raise TypeError
        return FederatedType(
            types.map_components(lambda t: _member(t, placement), struct), placement
        )

    return rule


def _gathered(placed: Any) -> Type:
    return types.type_at_server(_member(placed, CLIENTS))


def _gathered_first(parameter: Any) -> Type:
    value, _ = parameter
    return _gathered(value)


def _aggregated(parameter: Any) -> Type:
    value, zero, accumulate, merge, report = parameter
    total = _applied(accumulate, zero, _member(value, CLIENTS))
    return types.type_at_server(_applied(report, _applied(merge, total, total)))


def _selected(parameter: Any) -> Type:
    keys, _, whole, function = parameter
    key = types.TensorType(_member(keys, CLIENTS).dtype)  # type: ignore[attr-defined]
    return types.type_at_clients(SequenceType(_applied(function, _member(whole, SERVER), key)))


def _reduced(parameter: Any) -> Type:
    sequence, zero, function = parameter
    return _applied(function, zero, sequence.element)


RESULTS: dict[operators.Operator, Callable[[Any], Type]] = {
    operators.VALUE_AT_CLIENTS: lambda member: types.type_at_clients(member, True),
    operators.VALUE_AT_SERVER: types.type_at_server,
    operators.EVAL_AT_CLIENTS: lambda function: types.type_at_clients(_applied(function)),
    operators.EVAL_AT_SERVER: lambda function: types.type_at_server(_applied(function)),
    operators.BROADCAST: lambda placed: types.type_at_clients(_member(placed, SERVER), True),
    operators.MAP: _mapped(CLIENTS, False),
    operators.MAP_ALL_EQUAL: _mapped(CLIENTS, True),
    operators.APPLY: _mapped(SERVER, True),
    operators.ZIP_AT_CLIENTS: _zipped(CLIENTS),
    operators.ZIP_AT_SERVER: _zipped(SERVER),
    **dict.fromkeys([operators.SUM, operators.MEAN, operators.MIN, operators.MAX], _gathered),
    **dict.fromkeys([operators.WEIGHTED_MEAN, *operators.SECURE], _gathered_first),
    operators.AGGREGATE: _aggregated,
    operators.SELECT: _selected,
    operators.SECURE_SELECT: _selected,
    operators.SEQUENCE_MAP: lambda pair: SequenceType(_applied(pair[0], pair[1].element)),
    operators.SEQUENCE_REDUCE: _reduced,
    operators.SEQUENCE_SUM: lambda sequence: sequence.element,
}
