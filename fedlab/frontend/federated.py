"""The federated operators, with the rules for their types."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedlab.frontend import builder, operands, symbols
from fedlab.frontend.computation import ComputationLike
from fedlab.frontend.symbols import Value, ValueLike
from fedlab.language import ir, operators, source, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.type_system import dtypes
from fedlab.language.types import FederatedType, StructType, TensorType, Type, TypeSpec


@short_tracebacks()
def federated_value(value: ValueLike | ArrayLike, placement: Placement) -> Value:
    """Places a value at the server, or the same value on every client.

    Args:
        value: A constant, or a symbolic value with no placement.
        placement: `fl.SERVER` or `fl.CLIENTS`.

    Returns:
        The value at that placement.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation
        ... def initialize():
        ...     return fl.federated_value(0.5, fl.SERVER)
        >>> print(initialize.type_signature, initialize())
        ( -> float32@SERVER) 0.5
    """
    builder.require("federated_value")
    node = symbols.to_node(value)
    if types.placements_in(node.type_signature):
        raise TypeError(
            f"`value` of federated_value must have no placement, got {node.type_signature}."
        )
    placed = FederatedType(node.type_signature, placement, all_equal=True)
    operator = operators.VALUE_AT_SERVER if placement is SERVER else operators.VALUE_AT_CLIENTS
    return Value(symbols.apply(operator, node, result=placed))


@short_tracebacks()
def federated_eval(fn: ComputationLike, placement: Placement) -> Value:
    """Runs a computation at the server, or once on each client.

    Args:
        fn: A computation with no parameter.
        placement: `fl.SERVER` or `fl.CLIENTS`.

    Returns:
        The result of `fn`, at that placement.

    Example:
        >>> import fedlab as fl
        >>> one = fl.tf_computation(lambda: 1)
        >>> @fl.federated_computation
        ... def count_clients():
        ...     return fl.federated_sum(fl.federated_eval(one, fl.CLIENTS))
        >>> with fl.contexts.local(default_num_clients=3):
        ...     print(count_clients())
        3
    """
    builder.require("federated_eval")
    node, result = operands.local_function("federated_eval", fn, None)
    operator = operators.EVAL_AT_SERVER if placement is SERVER else operators.EVAL_AT_CLIENTS
    return Value(symbols.apply(operator, node, result=FederatedType(result, placement)))


@short_tracebacks()
def federated_broadcast(value: ValueLike) -> Value:
    """Sends a value from the server to every client.

    Args:
        value: A value at the server.

    Returns:
        The same value at the clients: `T@SERVER` becomes `T@CLIENTS`.

    Example:
        >>> import fedlab as fl
        >>> times = fl.tf_computation(lambda a, b: a * b)
        >>> @fl.federated_computation(fl.type_at_server(int), fl.type_at_clients(int))
        ... def scale(factor, values):
        ...     return fl.federated_map(times, (fl.federated_broadcast(factor), values))
        >>> print(*scale(10, [1, 2, 3]))
        10 20 30
    """
    node, _ = operands.placed("federated_broadcast", value, SERVER)
    return Value(symbols.apply(operators.BROADCAST, node))


@short_tracebacks()
def federated_map(fn: ComputationLike, arg: ValueLike) -> Value:
    """Applies a computation to a value where it is: on each client, or at the server.

    Args:
        fn: A computation that uses no placed values, usually a `tf_computation`.
        arg: A placed value. If `fn` has several parameters, a tuple or dict of values with the
            same placement.

    Returns:
        The results, at the placement of `arg`.

    Example:
        >>> import fedlab as fl
        >>> square = fl.tf_computation(lambda x: x * x, int)
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def squares(values):
        ...     return fl.federated_map(square, values)
        >>> print(*squares([1, 2, 3]))
        1 4 9
    """
    if hasattr(type(arg), "_node_for"):
        raise TypeError("federated_map takes the computation first, and then the value.")
    node, member = operands.placed("federated_map", arg)
    function, _ = operands.local_function("federated_map", fn, member, not isinstance(arg, Value))
    return Value(symbols.map_over(function, node))


@short_tracebacks()
def federated_zip(value: ValueLike) -> Value:
    """Turns a struct of placed values into one placed struct. No data moves.

    Args:
        value: A tuple, dict or other struct of values with the same placement.

    Returns:
        One value at that placement.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(float), fl.type_at_clients(int))
        ... def pair(losses, counts):
        ...     return fl.federated_zip({"loss": losses, "count": counts})
        >>> print(pair.type_signature.result)
        {<loss=float32,count=int32>}@CLIENTS
    """
    builder.require("federated_zip")
    if not isinstance(given := symbols.to_node(value).type_signature, StructType):
        raise TypeError(f"`value` of federated_zip must be a struct of placed values, got {given}.")
    return Value(operands.placed("federated_zip", value)[0])


@short_tracebacks()
def federated_sum(value: ValueLike) -> Value:
    """Adds up the clients' values, element by element.

    Args:
        value: Numbers at the clients: a tensor of known shape, or a struct of those.

    Returns:
        The sum, at the server. With no clients it is zero.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def total(values):
        ...     return fl.federated_sum(values)
        >>> print(total([1, 2, 3]))
        6
    """
    return _elementwise(operators.SUM, value, dtypes.is_numeric, "numbers")


@short_tracebacks()
def federated_min(value: ValueLike) -> Value:
    """Finds the minimum of the clients' values, element by element.

    Args:
        value: Real numbers at the clients: a tensor of known shape, or a struct of those.

    Returns:
        The minimum, at the server. With no clients it is the largest value of the dtype.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients((int, [2])))
        ... def lowest(values):
        ...     return fl.federated_min(values)
        >>> print(lowest([[1, 9], [5, 2]]))
        [1 2]
    """
    return _elementwise(operators.MIN, value, dtypes.is_real, "real numbers")


@short_tracebacks()
def federated_max(value: ValueLike) -> Value:
    """Finds the maximum of the clients' values, element by element.

    Args:
        value: Real numbers at the clients: a tensor of known shape, or a struct of those.

    Returns:
        The maximum, at the server. With no clients it is the lowest value of the dtype.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients((int, [2])))
        ... def highest(values):
        ...     return fl.federated_max(values)
        >>> print(highest([[1, 9], [5, 2]]))
        [5 9]
    """
    return _elementwise(operators.MAX, value, dtypes.is_real, "real numbers")


def _elementwise(operator: operators.Operator, value: ValueLike, *allowed: Any) -> Value:
    node, member = operands.placed(operator.name, value, CLIENTS)
    operands.check_addable(operator.name, member, *allowed)
    return Value(symbols.apply(operator, node))


@short_tracebacks()
def federated_mean(value: ValueLike, weight: Value | None = None) -> Value:
    """Averages the clients' values, element by element.

    The call fails if there are no clients, or if the weights add up to zero.

    Args:
        value: Floats at the clients: a tensor, or a struct of tensors.
        weight: One number on each client. By default all clients have the same weight.

    Returns:
        The mean, at the server.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(float), fl.type_at_clients(int))
        ... def mean_loss(losses, counts):
        ...     return fl.federated_mean(losses, weight=counts)
        >>> print(mean_loss([1.0, 5.0], [3, 1]))
        2.0
    """
    node, member = operands.placed("federated_mean", value, CLIENTS)
    operands.check_tensors("federated_mean", member, dtypes.is_inexact, "floats")
    if weight is None:
        return Value(symbols.apply(operators.MEAN, node))
    weights, share = operands.placed("`weight` of federated_mean", weight, CLIENTS)
    if not (isinstance(share, TensorType) and share.shape == () and dtypes.is_real(share.dtype)):
        given = weights.type_signature
        raise TypeError(
            f"`weight` of federated_mean must be one number on each client, got {given}."
        )
    return Value(symbols.apply(operators.WEIGHTED_MEAN, node, weights))


@short_tracebacks()
def federated_aggregate(
    value: ValueLike,
    zero: ValueLike | ArrayLike,
    accumulate: ComputationLike,
    merge: ComputationLike,
    report: ComputationLike,
) -> Value:
    """Combines the clients' values in a way that you define, in client order.

    Args:
        value: A value at the clients.
        zero: The total before any client is added. Each aggregator starts from it.
        accumulate: A computation `(total, value) -> total` that adds one client.
        merge: A computation `(total, total) -> total` that joins the totals of two aggregators.
            It runs only if there are several.
        report: A computation `total -> result` that runs once, at the end.

    Returns:
        The result of `report`, at the server.

    Example:
        >>> import fedlab as fl
        >>> times = fl.tf_computation(lambda a, b: a * b, int, int)
        >>> same = fl.tf_computation(lambda total: total, int)
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def product(values):
        ...     return fl.federated_aggregate(values, 1, times, times, same)
        >>> print(product([2, 3, 4]))
        24
    """
    name = "federated_aggregate"
    node, member = operands.placed(name, value, CLIENTS)
    start = operands.zero_for(name, zero, accumulate)

    def folding(role: str, fn: Any, total: Type, other: Type) -> tuple[ir.Node, Type]:
        return operands.local_function(
            f"`{role}` of {name}", fn, StructType([total, other]), True, total
        )

    # Each function is checked against every total that can reach it.
    adder, added = folding("accumulate", accumulate, start.type_signature, member)
    folding("accumulate", adder, added, member)
    merger, merged = folding("merge", merge, added, added)
    folding("merge", merger, merged, added)
    folding("merge", merger, merged, merged)
    reporter, _ = operands.local_function(f"`report` of {name}", report, merged)
    operands.local_function(f"`report` of {name}", reporter, added)
    return Value(symbols.apply(operators.AGGREGATE, node, start, adder, merger, reporter))


@short_tracebacks()
def federated_select(
    client_keys: ValueLike, max_key: Value, server_val: ValueLike, select_fn: ComputationLike
) -> Value:
    """Sends each client only the parts of a server value that it asks for.

    Args:
        client_keys: A vector of int32 keys on each client.
        max_key: An int32 at the server. It bounds the keys, for runtimes that prepare every part.
        server_val: The whole value, at the server.
        select_fn: A computation `(server_val, key) -> part`.

    Returns:
        A sequence on each client, with one part for each of its keys.

    Example:
        >>> import fedlab as fl
        >>> pick = fl.tf_computation(lambda table, key: table[key])
        >>> @fl.federated_computation(fl.type_at_clients((int, [2])), fl.type_at_server((int, [3])))
        ... def look_up(keys, table):
        ...     return fl.federated_select(keys, fl.federated_value(2, fl.SERVER), table, pick)
        >>> [[int(part) for part in parts] for parts in look_up([[0, 2], [1, 1]], [10, 20, 30])]
        [[10, 30], [20, 20]]
    """
    return select(operators.SELECT, client_keys, max_key, server_val, select_fn)


def select(
    operator: operators.Operator,
    client_keys: ValueLike,
    max_key: Value,
    server_val: ValueLike,
    select_fn: ComputationLike,
) -> Value:
    name, key = operator.name, TensorType(np.int32)
    keys, vector = operands.placed(f"`client_keys` of {name}", client_keys, CLIENTS)
    if not TensorType(np.int32, [None]).is_assignable_from(vector):
        raise TypeError(f"`client_keys` of {name} must be vectors of int32, got {vector}.")
    bound, bound_type = operands.placed(f"`max_key` of {name}", max_key, SERVER)
    if bound_type != key:
        raise TypeError(f"`max_key` of {name} must be an int32, got {bound_type}.")
    whole, member = operands.placed(f"`server_val` of {name}", server_val, SERVER)
    function, _ = operands.local_function(name, select_fn, StructType([member, key]), True)
    return Value(symbols.apply(operator, keys, bound, whole, function))


@short_tracebacks()
def data(uri: str, type_spec: TypeSpec) -> Value:
    """Names a value that a `DataBackend` loads, in the place where it is used.

    Args:
        uri: The name under which the backend finds the value.
        type_spec: Its type: a tensor, a sequence, or a struct of those.

    Returns:
        A symbolic value with no placement.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation
        ... def total():
        ...     return fl.sequence_sum(fl.data("readings/monday", fl.SequenceType(float)))
        >>> print(total.type_signature)
        ( -> float32)
    """
    return Value(builder.require("data").bind(ir.Data(uri, type_spec, location=source.caller())))


@short_tracebacks()
def to_value(
    arg: ValueLike | ComputationLike | ArrayLike, type_spec: TypeSpec | None = None
) -> Value:
    """Converts something to one symbolic value, in the body of a federated computation.

    Args:
        arg: A constant, a computation, a symbolic value, or a container of those.
        type_spec: The type that it must have. Constants are converted to it.

    Returns:
        The symbolic value.

    Example:
        >>> import fedlab as fl
        >>> zero = fl.federated_computation(lambda: fl.to_value(0, float))
        >>> print(zero.type_signature)
        ( -> float32)
    """
    wanted = None if type_spec is None else types.to_type(type_spec)
    node = symbols.to_node(arg, wanted)
    if wanted is not None:
        wanted.check_assignable_from(node.type_signature)
    return Value(node)
