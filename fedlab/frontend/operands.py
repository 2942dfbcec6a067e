"""Checks on what the operators are given, with errors that say what to write instead."""

from collections.abc import Callable
from typing import Any

from fedlab.frontend import builder, field_order, symbols
from fedlab.language import ir, structure, types
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.type_system import dtypes
from fedlab.language.types import FederatedType, FunctionType, StructType, TensorType, Type


def parameter_of(fn: Any) -> Type | None:
    signature = getattr(fn, "type_signature", None)
    return signature.parameter if isinstance(signature, FunctionType) else None


def placed(operator: str, value: Any, wanted: Placement | None = None) -> tuple[ir.Node, Type]:
    """`value` as one placed value, zipped if it is a struct of them, and its member's type."""
    builder.require(operator)
    node = symbols.to_node(value)
    given = node.type_signature
    components = structure.flatten(given)
    if not components or not all(isinstance(component, FederatedType) for component in components):
        raise TypeError(
            f"{operator} needs placed values, but got {given}. Place a value with "
            "fl.federated_value(value, fl.SERVER) or fl.federated_value(value, fl.CLIENTS)."
        )
    placement, *others = types.placements_in(given)
    if others:
        raise TypeError(
            f"{operator} needs values that are in one place, but got {given}. To bring the "
            "server's value to the clients, use fl.federated_broadcast."
        )
    if wanted not in (None, placement):
        remedy = (
            "Send it to the clients with fl.federated_broadcast."
            if wanted is CLIENTS
            else "Bring it to the server with an aggregation such as fl.federated_sum."
        )
        raise TypeError(f"{operator} needs a value at {wanted}, but got {given}. {remedy}")
    if isinstance(given, StructType):
        node = symbols.zip_placed(node, placement)
    assert isinstance(node.type_signature, FederatedType)
    return node, node.type_signature.member


def local_function(
    operator: str, fn: Any, argument: Type | None, several: bool = False, gives: Type | None = None
) -> tuple[ir.Node, Type]:
    """`fn` as a function that can run in one place on `argument`, and the type that it returns.

    `several` says that the argument's elements were written separately. If the result has the
    fields of `gives`, it gets their order.
    """
    if hasattr(type(fn), "_node_for"):
        node = fn._node_for(argument, several)
    else:
        node = fn if isinstance(fn, ir.Node) else symbols.to_node(fn)
    signature, name = node.type_signature, getattr(node, "name", "the function")
    if not isinstance(signature, FunctionType):
        raise TypeError(f"{operator} needs a computation, but got a value of type {signature}.")
    outline = _outline(node)
    if any(types.placements_in(part.type_signature) for part in outline):
        raise TypeError(
            f"{operator} runs {name} in one place, so {name} cannot use placed values or federated "
            "operators. Pass it what it needs as an argument of federated_map."
        )
    for part in outline:
        captured = isinstance(part, ir.Reference) and part.name in node.free_names
        if (
            captured
            and part is not node
            and types.contains(part.type_signature, types.SequenceType)
        ):
            raise TypeError(
                f"{operator}: {name} uses a sequence from the computation around it, which cannot "
                "be sent with the function. Pass that sequence as an argument."
            )
    node = field_order.adapted(node, argument, gives)
    signature = node.type_signature
    assert isinstance(signature, FunctionType)
    if not signature.accepts(argument):
        takes, gets = ("no argument" if t is None else t for t in (signature.parameter, argument))
        raise TypeError(f"{operator}: {name} takes {takes}, but would get {gets}.")
    return node, signature.result


def _outline(node: ir.Node) -> list[ir.Node]:
    """The parts of a function through which a placement could enter it."""
    inside = ir.walk(node) if isinstance(node, ir.Lambda) else ()
    return [node, *(part for part in inside if isinstance(part, ir.Reference | ir.Intrinsic))]


def check_tensors(
    operator: str, member: Type, allowed: Callable[[dtypes.DType], bool], what: str
) -> None:
    for component in structure.flatten(member):
        if not isinstance(component, TensorType) or not allowed(component.dtype):
            inside = "" if component is member else f" in {member}"
            raise TypeError(
                f"{operator} needs {what}, but got {component}{inside}. Convert it first, in a "
                "tf_computation applied with fl.federated_map."
            )


def check_addable(
    operator: str,
    member: Type,
    allowed: Callable[[dtypes.DType], bool] = dtypes.is_numeric,
    what: str = "numbers",
) -> None:
    check_tensors(operator, member, allowed, what)
    if not types.has_fixed_shape(member):
        raise TypeError(
            f"{operator} needs every size to be known, but got {member}. Declare the shape, or "
            "use fl.federated_aggregate or fl.sequence_reduce."
        )


def zero_for(operator: str, zero: Any, accumulate: Any) -> ir.Node:
    """The start of a fold. A constant takes the type of the total that `accumulate` declares."""
    declared = parameter_of(accumulate)
    total = declared[0] if isinstance(declared, StructType) and len(declared) == 2 else None
    start = symbols.to_node(zero, total, f"`zero` of {operator}")
    if types.placements_in(start.type_signature):
        raise TypeError(f"`zero` of {operator} must have no placement, got {start.type_signature}.")
    return start
