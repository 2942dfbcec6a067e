"""Operators that stand for cryptographic protocols. Only the test context runs them, simulated."""

from __future__ import annotations

from typing import Any

from fedlab.frontend import federated, operands, symbols
from fedlab.frontend.computation import ComputationLike
from fedlab.frontend.symbols import Value, ValueLike
from fedlab.language import ir, operators, structure, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.placements import CLIENTS
from fedlab.language.type_system import containers, dtypes
from fedlab.language.types import StructType, TensorType, Type


@short_tracebacks()
def federated_secure_sum(value: ValueLike, max_input: int | ValueLike) -> Value:
    """Adds up bounded integers, as secure aggregation does. Only the test context runs it.

    Args:
        value: Integers at the clients, each from 0 to `max_input`.
        max_input: The largest value allowed: one integer, or one for each tensor of `value`.

    Returns:
        The sum, at the server.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def total(counts):
        ...     return fl.federated_secure_sum(counts, max_input=10)
        >>> with fl.contexts.test():
        ...     print(total([3, 4, 5]))
        12
    """
    return _secure(operators.SECURE_SUM, value, max_input, "max_input")


@short_tracebacks()
def federated_secure_sum_bitwidth(value: ValueLike, bitwidth: int | ValueLike) -> Value:
    """Adds up integers of a given bit width securely. Only the test context runs it.

    Args:
        value: Integers at the clients, each from 0 to `2**bitwidth - 1`.
        bitwidth: The number of bits: one integer, or one for each tensor of `value`.

    Returns:
        The sum, at the server. It may need more bits than `bitwidth`.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def total(counts):
        ...     return fl.federated_secure_sum_bitwidth(counts, bitwidth=3)
        >>> with fl.contexts.test():
        ...     print(total([3, 4, 5]))
        12
    """
    return _secure(operators.SECURE_SUM_BITWIDTH, value, bitwidth, "bitwidth")


@short_tracebacks()
def federated_secure_modular_sum(value: ValueLike, modulus: int | ValueLike) -> Value:
    """Adds up integers securely, modulo a number. Only the test context runs it.

    Args:
        value: Integers at the clients.
        modulus: One positive integer, or one for each tensor of `value`.

    Returns:
        The sum modulo `modulus`, at the server.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def total(counts):
        ...     return fl.federated_secure_modular_sum(counts, modulus=10)
        >>> with fl.contexts.test():
        ...     print(total([3, 4, 5]))
        2
    """
    return _secure(operators.SECURE_MODULAR_SUM, value, modulus, "modulus")


@short_tracebacks()
def federated_secure_select(
    client_keys: ValueLike, max_key: Value, server_val: ValueLike, select_fn: ComputationLike
) -> Value:
    """`federated_select` for a server that must not see the keys. Only the test context runs it.

    Args:
        client_keys: A vector of int32 keys on each client.
        max_key: An int32 at the server that bounds the keys.
        server_val: The whole value, at the server.
        select_fn: A computation `(server_val, key) -> part`.

    Returns:
        A sequence on each client, with one part for each of its keys.

    Example:
        >>> import fedlab as fl
        >>> pick = fl.tf_computation(lambda table, key: table[key])
        >>> @fl.federated_computation(fl.type_at_clients((int, [1])), fl.type_at_server((int, [3])))
        ... def look_up(keys, table):
        ...     max_key = fl.federated_value(2, fl.SERVER)
        ...     return fl.federated_secure_select(keys, max_key, table, pick)
        >>> with fl.contexts.test():
        ...     [[int(part) for part in parts] for parts in look_up([[2], [0]], [10, 20, 30])]
        [[30], [10]]
    """
    return federated.select(operators.SECURE_SELECT, client_keys, max_key, server_val, select_fn)


def _secure(operator: operators.Operator, value: ValueLike, bound: Any, role: str) -> Value:
    node, member = operands.placed(operator.name, value, CLIENTS)
    operands.check_addable(operator.name, member, dtypes.is_integer, "integers")
    bounds = _bounds(bound, member, f"`{role}` of {operator.name}")
    return Value(symbols.apply(operator, node, bounds))


def _bounds(bound: Any, member: Type, subject: str) -> ir.Node:
    """An integer for each tensor of `member`."""
    scalars = types.map_components(lambda component: TensorType(component.dtype), member)
    given = getattr(bound, "type_signature", None)
    is_one = containers.elements_of(bound) is None and not isinstance(given, StructType)
    if is_one and isinstance(member, StructType):
        bound = structure.map_structure(lambda _: bound, member)
    node = symbols.to_node(bound, scalars, subject)
    components = structure.flatten(node.type_signature)
    integers = all(
        isinstance(component, TensorType)
        and component.shape == ()
        and dtypes.is_integer(component.dtype)
        for component in components
    )
    if not integers or len(components) != len(structure.flatten(member)):
        raise TypeError(
            f"{subject} must be an unplaced integer, or one for each tensor of {member}; got "
            f"{node.type_signature}."
        )
    return node
