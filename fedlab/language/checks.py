"""What a node's constructor cannot check, for programs that come from outside."""

from collections.abc import Callable
from typing import Any

from fedlab.language import ir, operators, structure, types
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import FederatedType, SequenceType, StructType, Type


def check_program(root: ir.Node) -> None:
    """Raises `TypeError` for an unbound or mistyped name, or an operator of an impossible type."""
    if root.free_names:
        raise TypeError(f"the name {min(root.free_names)!r} is not defined.")
    _check_references(root, {}, set())
    for node in ir.walk(root):
        if isinstance(node, ir.Intrinsic) and not _is_possible(node):
            raise TypeError(f"{node.uri} cannot have the type {node.type_signature}.")


def _check_references(node: ir.Node, scope: dict[str, Type], seen: set[Any]) -> None:
    # A shared node is checked once for each typing of the names that it uses.
    key = id(node), tuple(scope[name] for name in sorted(node.free_names))
    if key in seen:
        return None
    seen.add(key)
    match node:
        case ir.Reference() if not node.type_signature.is_assignable_from(scope[node.name]):
            raise TypeError(
                f"{node.name!r} is {scope[node.name]}, but is used as {node.type_signature}."
            )
        case ir.Lambda(parameter_name=str(name), parameter_type=Type() as parameter):
            scope = {used: scope[used] for used in node.free_names} | {name: parameter}
        case ir.Block():
            scope = {used: scope[used] for used in node.free_names}
            for name, value in node.locals:
                _check_references(value, scope, seen)
                scope[name] = value.type_signature
            return _check_references(node.result, scope, seen)
    for child in node.children():
        _check_references(child, scope, seen)
    return None


def _is_possible(node: ir.Intrinsic) -> bool:
    signature: Any = node.type_signature
    try:
        gives = _RESULTS[node.operator](signature.parameter)
    except (TypeError, AttributeError, LookupError, ValueError):
        return False
    return signature.result.is_assignable_from(gives)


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
        return FederatedType(types.map_leaves(lambda t: _member(t, placement), struct), placement)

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


_RESULTS: dict[operators.Operator, Callable[[Any], Type]] = {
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
