"""Matches fields by name where one step gives them in another order than the next takes them."""

from collections.abc import Callable

from fedlab.language import ir, structure
from fedlab.language.types import FederatedType, FunctionType, StructType, Type

MapOver = Callable[[ir.Node, ir.Node], ir.Node]


def reordered(node: ir.Node, wanted: Type, map_over: MapOver | None = None) -> ir.Node:
    """`node` with its fields in the order of `wanted`, or as it is if that would not help.

    `map_over` applies a function to a placed value, to reach the fields inside one.
    """
    given, at = node.type_signature, node.location
    if wanted.is_assignable_from(given):
        return node
    if isinstance(given, FederatedType) and isinstance(wanted, FederatedType) and map_over:
        member = reordered(ir.Reference("struct", given.member), wanted.member)
        if isinstance(member, ir.Reference):
            return node
        return map_over(
            ir.Lambda("struct", given.member, member, name="reorder", location=at), node
        )
    if not (isinstance(given, StructType) and isinstance(wanted, StructType)):
        return node
    own, theirs = structure.names(given), structure.names(wanted)
    if len(own) != len(theirs):
        return node
    by_name = all(own) and set(own) == set(theirs)
    order = [own.index(name) for name in theirs] if by_name else range(len(own))
    picked = [ir.Selection(node, index=index, location=at) for index in order]
    fields = [(p.name, reordered(p, w, map_over)) for p, w in zip(picked, wanted, strict=True)]
    result = ir.Struct(
        fields, wanted.python_container if by_name else given.python_container, location=at
    )
    return result if wanted.is_assignable_from(result.type_signature) else node


def adapted(function: ir.Node, argument: Type | None, result: Type | None) -> ir.Node:
    """`function`, wrapped if it needs to be to take `argument`'s order and give `result`'s."""
    signature = function.type_signature
    assert isinstance(signature, FunctionType)
    if argument is None or signature.parameter is None:
        return function
    # Not names that a Python parameter, which `function` may close over, could have.
    given, returned = ir.Reference("in'", argument), ir.Reference("out'", signature.result)
    taken = reordered(given, signature.parameter)
    handed_on = returned if result is None else reordered(returned, result)
    if (taken is given and handed_on is returned) or not signature.accepts(taken.type_signature):
        return function
    body = ir.Block(
        [(returned.name, ir.Call(function, taken, location=function.location))], handed_on
    )
    name = getattr(function, "name", "lambda")
    return ir.Lambda(given.name, argument, body, name=name, location=function.location)
