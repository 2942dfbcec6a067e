"""The federated operators, with the rules for their types."""

from typing import Any

import numpy as np

from fedlab.frontend import builder, operands, symbols
from fedlab.frontend.symbols import Value
from fedlab.language import dtypes, ir, operators, source, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import FederatedType, StructType, TensorType, Type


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
    node, result = operands.local_function("federated_eval", fn, None)
    operator = operators.EVAL_AT_SERVER if placement is SERVER else operators.EVAL_AT_CLIENTS
    return Value(symbols.apply(operator, node, FederatedType(result, placement)))


@short_tracebacks()
def federated_broadcast(value: Any) -> Value:
    """Sends a value from the server to every client: `T@SERVER` becomes `T@CLIENTS`."""
    node, member = operands.placed("federated_broadcast", value, SERVER)
    return Value(symbols.apply(operators.BROADCAST, node, types.type_at_clients(member, True)))


@short_tracebacks()
def federated_map(fn: Any, arg: Any) -> Value:
    """Applies a computation where `arg` is: on each client, or at the server.

    If `fn` has several parameters, `arg` is a tuple or dict of values that share a placement.
    """
    if hasattr(type(arg), "_node_for"):
        raise TypeError("federated_map takes the computation first, and then the value.")
    node, member = operands.placed("federated_map", arg)
    function, _ = operands.local_function("federated_map", fn, member, not isinstance(arg, Value))
    return Value(symbols.map_over(function, node))


@short_tracebacks()
def federated_zip(value: Any) -> Value:
    """Turns a struct of values that share a placement into one placed struct. No data moves."""
    builder.require("federated_zip")
    if not isinstance(given := symbols.to_node(value).type_signature, StructType):
        raise TypeError(f"federated_zip takes a struct of placed values, not {given}.")
    return Value(operands.placed("federated_zip", value)[0])


@short_tracebacks()
def federated_sum(value: Any) -> Value:
    """Adds up the clients' values at the server. The sum of no clients is zero."""
    return _elementwise(operators.SUM, value, dtypes.is_numeric, "numbers")


@short_tracebacks()
def federated_min(value: Any) -> Value:
    """The elementwise minimum of the clients' values. Of no clients, it is the dtype's largest."""
    return _elementwise(operators.MIN, value, dtypes.is_real, "real numbers")


@short_tracebacks()
def federated_max(value: Any) -> Value:
    """The elementwise maximum of the clients' values. Of no clients, it is the dtype's lowest."""
    return _elementwise(operators.MAX, value, dtypes.is_real, "real numbers")


def _elementwise(operator: operators.Operator, value: Any, *allowed: Any) -> Value:
    node, member = operands.placed(operator.name, value, CLIENTS)
    operands.check_addable(operator.name, member, *allowed)
    return Value(symbols.apply(operator, node, types.type_at_server(member)))


@short_tracebacks()
def federated_mean(value: Any, weight: Any = None) -> Value:
    """Averages the clients' values at the server, by `weight` (a number on each client) if given.

    It is an error, when it runs, if there are no clients or the weights add up to zero.
    """
    node, member = operands.placed("federated_mean", value, CLIENTS)
    operands.check_tensors("federated_mean", member, dtypes.is_inexact, "floats")
    result = types.type_at_server(member)
    if weight is None:
        return Value(symbols.apply(operators.MEAN, node, result))
    weights, share = operands.placed("The weight of federated_mean", weight, CLIENTS)
    is_number = isinstance(share, TensorType) and share.shape == () and dtypes.is_real(share.dtype)
    if not is_number:
        given = weights.type_signature
        raise TypeError(f"The weight of federated_mean is one number on each client, not {given}.")
    return Value(symbols.apply(operators.WEIGHTED_MEAN, operands.struct_of(node, weights), result))


@short_tracebacks()
def federated_aggregate(value: Any, zero: Any, accumulate: Any, merge: Any, report: Any) -> Value:
    """Folds the clients' values into one at the server, in client order.

    `accumulate(total, value)` adds a client to a total that starts as `zero`. Where there are
    several aggregators, each starts from `zero`, and `merge(total, total)` joins their totals.
    `report(total)` makes the result.
    """
    name = "federated_aggregate"
    node, member = operands.placed(name, value, CLIENTS)
    start = operands.zero_for(name, zero, accumulate)

    def folding(role: str, fn: Any, total: Type, other: Type) -> tuple[ir.Node, Type]:
        return operands.local_function(
            f"The {role} of {name}", fn, StructType([total, other]), True, total
        )

    # Each function is checked against every total that can reach it.
    adder, added = folding("accumulate", accumulate, start.type_signature, member)
    folding("accumulate", adder, added, member)
    merger, merged = folding("merge", merge, added, added)
    folding("merge", merger, merged, added)
    folding("merge", merger, merged, merged)
    reporter, result = operands.local_function(f"The report of {name}", report, merged)
    operands.local_function(f"The report of {name}", reporter, added)
    argument = operands.struct_of(node, start, adder, merger, reporter)
    return Value(symbols.apply(operators.AGGREGATE, argument, types.type_at_server(result)))


@short_tracebacks()
def federated_select(client_keys: Any, max_key: Any, server_val: Any, select_fn: Any) -> Value:
    """Sends each client the parts of a server value that it asks for, as a sequence.

    Each client has a vector of int32 keys, and gets `select_fn(server_val, key)` for each.
    `max_key`, an int32 at the server, bounds the keys for runtimes that prepare every part.
    """
    return select(operators.SELECT, client_keys, max_key, server_val, select_fn)


def select(
    operator: operators.Operator, client_keys: Any, max_key: Any, server_val: Any, select_fn: Any
) -> Value:
    name, key = operator.name, TensorType(np.int32)
    keys, vector = operands.placed(f"The client_keys of {name}", client_keys, CLIENTS)
    if not TensorType(np.int32, [None]).is_assignable_from(vector):
        raise TypeError(f"The client_keys of {name} are vectors of int32, not {vector}.")
    bound, bound_type = operands.placed(f"The max_key of {name}", max_key, SERVER)
    if bound_type != key:
        raise TypeError(f"The max_key of {name} is an int32, not {bound_type}.")
    whole, member = operands.placed(f"The server_val of {name}", server_val, SERVER)
    function, part = operands.local_function(name, select_fn, StructType([member, key]), True)
    argument = operands.struct_of(keys, bound, whole, function)
    return Value(symbols.apply(operator, argument, types.type_at_clients(types.SequenceType(part))))


@short_tracebacks()
def data(uri: str, type_spec: Any) -> Value:
    """The value that a `DataBackend` has under `uri`. It is loaded where it is used."""
    return Value(builder.require("data").bind(ir.Data(uri, type_spec, location=source.caller())))


@short_tracebacks()
def to_value(arg: Any, type_spec: Any = None) -> Value:
    """A constant, a computation or a container of values as one symbolic value."""
    wanted = None if type_spec is None else types.to_type(type_spec)
    node = symbols.to_node(arg, wanted)
    if wanted is not None:
        wanted.check_assignable_from(node.type_signature)
    return Value(node)
