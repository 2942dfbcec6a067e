"""Operators that stand for cryptographic protocols. Only the test context runs them, simulated."""

from typing import Any

from fedlab.frontend import federated, operands, symbols
from fedlab.frontend.symbols import Value
from fedlab.language import containers, dtypes, ir, operators, structure, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.placements import CLIENTS
from fedlab.language.types import StructType, TensorType, Type


@short_tracebacks()
def federated_secure_sum(value: Any, max_input: Any) -> Value:
    """Sums integers from 0 to `max_input`, which is one number or one for each tensor."""
    return _secure(operators.SECURE_SUM, value, max_input, "max_input")


@short_tracebacks()
def federated_secure_sum_bitwidth(value: Any, bitwidth: Any) -> Value:
    """Sums integers from 0 to 2**bitwidth - 1. The sum itself may need more bits."""
    return _secure(operators.SECURE_SUM_BITWIDTH, value, bitwidth, "bitwidth")


@short_tracebacks()
def federated_secure_modular_sum(value: Any, modulus: Any) -> Value:
    """Sums integers modulo `modulus`, which is one number or one for each tensor."""
    return _secure(operators.SECURE_MODULAR_SUM, value, modulus, "modulus")


@short_tracebacks()
def federated_secure_select(
    client_keys: Any, max_key: Any, server_val: Any, select_fn: Any
) -> Value:
    """`federated_select`, for a server that must not learn the keys."""
    return federated.select(operators.SECURE_SELECT, client_keys, max_key, server_val, select_fn)


def _secure(operator: operators.Operator, value: Any, bound: Any, role: str) -> Value:
    node, member = operands.placed(operator.name, value, CLIENTS)
    operands.check_addable(operator.name, member, dtypes.is_integer, "integers")
    bounds = _bounds(bound, member, f"The {role} of {operator.name}")
    return Value(
        symbols.apply(operator, operands.struct_of(node, bounds), types.type_at_server(member))
    )


def _bounds(bound: Any, member: Type, subject: str) -> ir.Node:
    """An integer for each tensor of `member`."""
    scalars = types.map_leaves(lambda leaf: TensorType(leaf.dtype), member)
    given = getattr(bound, "type_signature", None)
    is_one = containers.elements_of(bound) is None and not isinstance(given, StructType)
    if is_one and isinstance(member, StructType):
        bound = structure.map_structure(lambda _: bound, member)
    node = symbols.to_node(bound, scalars, subject)
    leaves = structure.flatten(node.type_signature)
    integers = all(
        isinstance(leaf, TensorType) and leaf.shape == () and dtypes.is_integer(leaf.dtype)
        for leaf in leaves
    )
    if not integers or len(leaves) != len(structure.flatten(member)):
        raise TypeError(
            f"{subject} is an unplaced integer, or one for each tensor of {member}, not "
            f"{node.type_signature}."
        )
    return node
