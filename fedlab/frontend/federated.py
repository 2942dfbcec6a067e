"""The federated operators, with the rules for their types."""

from collections.abc import Callable
from typing import Any

from fedlab.frontend import builder, symbols
from fedlab.frontend.symbols import Value
from fedlab.language import containers, dtypes, ir, operators, source, structure, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import FederatedType, FunctionType, StructType, TensorType, Type


@short_tracebacks()
def federated_value(value: Any, placement: Placement) -> Value:
    """Places a constant or an unplaced value at `SERVER`, or the same one on all `CLIENTS`."""
    builder.require("federated_value")
    node = symbols.to_node(value)
    if types.placements_in(node.type_signature):
        raise TypeError(
            f"federated_value takes a value with no placement, but got {node.type_signature}."
        )
    result = FederatedType(node.type_signature, placement, all_equal=True)
    operator = operators.VALUE_AT_SERVER if placement is SERVER else operators.VALUE_AT_CLIENTS
    return Value(symbols.apply(operator, node, result))


@short_tracebacks()
def federated_eval(fn: Any, placement: Placement) -> Value:
    """Runs a computation with no parameter at `SERVER`, or once on each of the `CLIENTS`."""
    builder.require("federated_eval")
    node, result = _local_function("federated_eval", fn, None)
    operator = operators.EVAL_AT_SERVER if placement is SERVER else operators.EVAL_AT_CLIENTS
    return Value(symbols.apply(operator, node, FederatedType(result, placement)))


@short_tracebacks()
def federated_broadcast(value: Any) -> Value:
    """Sends a value from the server to every client: `T@SERVER` becomes `T@CLIENTS`."""
    node, member = _placed("federated_broadcast", value, SERVER)
    return Value(symbols.apply(operators.BROADCAST, node, types.type_at_clients(member, True)))


@short_tracebacks()
def federated_map(fn: Any, arg: Any) -> Value:
    """Applies a computation where `arg` is: on each client, or at the server.

    If `fn` has several parameters, `arg` is a tuple or dict of values that share a placement.
    """
    node, member = _placed("federated_map", _in_order_of(fn, arg))
    function, _ = _local_function("federated_map", fn, member)
    return Value(symbols.map_over(function, node))


@short_tracebacks()
def federated_zip(value: Any) -> Value:
    """Turns a struct of values that share a placement into one placed struct. No data moves."""
    return Value(_placed("federated_zip", value)[0])


@short_tracebacks()
def federated_sum(value: Any) -> Value:
    """Adds up the clients' values at the server. The sum of no clients is zero."""
    node, member = _placed("federated_sum", value, CLIENTS)
    _check_tensors("federated_sum", member, dtypes.is_numeric, "numbers")
    if not types.has_fixed_shape(member):
        raise TypeError(
            f"federated_sum needs every size to be known, but got {node.type_signature}. Declare "
            "the shape, or use fl.federated_aggregate."
        )
    return Value(symbols.apply(operators.SUM, node, types.type_at_server(member)))


@short_tracebacks()
def federated_mean(value: Any, weight: Any = None) -> Value:
    """Averages the clients' values at the server, by `weight` (a number on each client) if given.

    It is an error, when it runs, if there are no clients or the weights add up to zero.
    """
    node, member = _placed("federated_mean", value, CLIENTS)
    _check_tensors("federated_mean", member, dtypes.is_inexact, "floats")
    result = types.type_at_server(member)
    if weight is None:
        return Value(symbols.apply(operators.MEAN, node, result))
    weights, share = _placed("The weight of federated_mean", weight, CLIENTS)
    is_number = (
        isinstance(share, TensorType) and share.shape == () and share.dtype.kind not in "bcU"
    )
    if not is_number:
        given = weights.type_signature
        raise TypeError(f"The weight of federated_mean is one number on each client, not {given}.")
    return Value(symbols.apply(operators.WEIGHTED_MEAN, _struct(node, weights), result))


@short_tracebacks()
def federated_aggregate(value: Any, zero: Any, accumulate: Any, merge: Any, report: Any) -> Value:
    """Folds the clients' values into one at the server, in client order.

    `accumulate(total, value)` adds a client to a total that starts as `zero`. Where there are
    several aggregators, each starts from `zero`, and `merge(total, total)` joins their totals.
    `report(total)` makes the result.
    """
    name = "federated_aggregate"
    node, member = _placed(name, value, CLIENTS)
    declared = _parameter_of(accumulate)
    total = declared[0] if isinstance(declared, StructType) and len(declared) == 2 else None
    start = symbols.to_node(zero, total, f"The zero of {name}")
    if types.placements_in(start.type_signature):
        raise TypeError(f"The zero of {name} has no placement, but got {start.type_signature}.")

    def function(role: str, fn: Any, *parameters: Type) -> tuple[ir.Node, Type]:
        parameter = parameters[0] if len(parameters) == 1 else StructType(parameters)
        return _local_function(f"The {role} of {name}", fn, parameter)

    # Each function is checked against every total that can reach it.
    adder, added = function("accumulate", accumulate, start.type_signature, member)
    function("accumulate", adder, added, member)
    merger, merged = function("merge", merge, added, added)
    function("merge", merger, merged, added)
    function("merge", merger, merged, merged)
    reporter, result = function("report", report, merged)
    function("report", reporter, added)
    argument = _struct(node, start, adder, merger, reporter)
    return Value(symbols.apply(operators.AGGREGATE, argument, types.type_at_server(result)))


def _struct(*nodes: ir.Node) -> ir.Struct:
    return ir.Struct(nodes, location=source.caller())


def _parameter_of(fn: Any) -> Type | None:
    signature = getattr(fn, "type_signature", None)
    return signature.parameter if isinstance(signature, FunctionType) else None


def _in_order_of(fn: Any, arg: Any) -> Any:
    """A dict of arguments is matched to the function's parameters by name."""
    wanted, elements = _parameter_of(fn), containers.elements_of(arg)
    if isinstance(wanted, StructType) and elements:
        given, names = dict(elements), structure.names(wanted)
        if None not in given and set(given) == set(names) and tuple(given) != names:
            return structure.Struct((name, given[name]) for name in names)
    return arg


def _placed(operator: str, value: Any, wanted: Placement | None = None) -> tuple[ir.Node, Type]:
    """`value` as one placed value, zipped if it is a struct of them, and its member's type."""
    builder.require(operator)
    node = symbols.to_node(value)
    given = node.type_signature
    leaves = structure.flatten(given)
    if not leaves or not all(isinstance(leaf, FederatedType) for leaf in leaves):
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
            else "Bring it to the server with fl.federated_sum, _mean or _aggregate."
        )
        raise TypeError(f"{operator} needs a value at {wanted}, but got {given}. {remedy}")
    member = types.map_leaves(lambda leaf: leaf.member, given)
    if isinstance(given, StructType):
        zip_there = operators.ZIP_AT_SERVER if placement is SERVER else operators.ZIP_AT_CLIENTS
        node = symbols.apply(zip_there, node, FederatedType(member, placement))
    return node, member


def _local_function(operator: str, fn: Any, argument: Type | None) -> tuple[ir.Node, Type]:
    """`fn` as a function that can run in one place on `argument`, and the type that it returns."""
    node = fn if isinstance(fn, ir.Node) else symbols.to_node(fn, FunctionType(argument, ()))
    signature, name = node.type_signature, getattr(node, "name", "the function")
    if not isinstance(signature, FunctionType):
        raise TypeError(f"{operator} needs a computation, but got a value of type {signature}.")
    if any(types.placements_in(part.type_signature) for part in _outline(node)):
        raise TypeError(
            f"{operator} runs {name} in one place, so {name} cannot use placed values or federated "
            "operators. Pass it what it needs as an argument of federated_map."
        )
    if not signature.accepts(argument):
        takes, gets = ("no argument" if t is None else t for t in (signature.parameter, argument))
        raise TypeError(f"{operator}: {name} takes {takes}, but would get {gets}.")
    return node, signature.result


def _outline(node: ir.Node) -> list[ir.Node]:
    return [
        node,
        *(part for part in ir.walk(node) if isinstance(part, ir.Reference | ir.Intrinsic)),
    ]


def _check_tensors(
    operator: str, member: Type, allowed: Callable[[dtypes.DType], bool], what: str
) -> None:
    for leaf in structure.flatten(member):
        if not isinstance(leaf, TensorType) or not allowed(leaf.dtype):
            inside = "" if leaf is member else f" in {member}"
            raise TypeError(
                f"{operator} needs {what}, but got {leaf}{inside}. Convert it first, in a "
                "tf_computation applied with fl.federated_map."
            )
