"""What a node's constructor cannot check, for programs that come from outside."""

from typing import Any

from fedlab.language import ir
from fedlab.language.programs import operator_types
from fedlab.language.types import Type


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
        gives = operator_types.RESULTS[node.operator](signature.parameter)
    except (TypeError, AttributeError, LookupError, ValueError):
        return False
    return signature.result.is_assignable_from(gives)
