"""Plain arithmetic in place of the secure operators, written in the language itself."""

import copy
import functools
from collections.abc import Callable
from typing import Any, overload

from fedlab.compiler.passes import compiler_pass
from fedlab.frontend import builder, federated
from fedlab.frontend.computation import Computation
from fedlab.frontend.decorators import federated_computation, tf_computation
from fedlab.graphs import not_converted, tf
from fedlab.graphs.operators import arithmetic
from fedlab.language import ir, operators, structure, types
from fedlab.language.placements import CLIENTS
from fedlab.language.type_system import containers


@compiler_pass
def replace_secure_operators(root: ir.Node) -> ir.Node:
    """Replaces each secure operator by plain arithmetic that still checks range and modulus."""

    def replace(node: ir.Node) -> ir.Node:
        if not isinstance(node, ir.Intrinsic) or node.operator not in operators.SECURE:
            return node
        parameter = node.type_signature.parameter  # type: ignore[attr-defined]
        if node.operator is operators.SECURE_SELECT:
            body = _plain_select(node, parameter)
        else:
            body = _plain_sum(node.operator, parameter, parameter.python_containers)

        def at_the_users_line(part: ir.Node) -> ir.Node:
            moved = copy.copy(part)
            moved.location = node.location
            return moved

        return ir.transform_upwards(body, at_the_users_line)

    return ir.transform_upwards(root, replace)


@overload
def replace_secure_intrinsics_with_bodies(comp: Computation) -> Computation: ...
@overload
def replace_secure_intrinsics_with_bodies(comp: ir.Node) -> tuple[ir.Node, bool]: ...
def replace_secure_intrinsics_with_bodies(
    comp: Computation | ir.Node,
) -> Computation | tuple[ir.Node, bool]:
    """Replaces each secure operator by plain arithmetic that still checks range and modulus.

    Args:
        comp: A computation, or a node of its IR.

    Returns:
        A new computation. For a node, a pair, as in TensorFlow Federated: the new node, and
        whether anything was replaced.
    """
    if not isinstance(comp, ir.Node):
        return replace_secure_operators(comp)
    replaced = replace_secure_operators(comp)
    return replaced, replaced.fingerprint != comp.fingerprint


def _plain_select(secure: ir.Intrinsic, parameter: types.Type) -> ir.Node:
    """In a function with the secure operator's name, so that a trace can mark it as simulated."""
    operands = ir.Reference("operands", parameter)
    select = ir.Call(ir.Intrinsic(operators.SELECT.uri, secure.type_signature), operands)
    return ir.Lambda(operands.name, parameter, select, name=secure.name)


@functools.lru_cache(64)
def _plain_sum(operator: operators.Operator, parameter: Any, cache_key: object) -> ir.Node:
    """`cache_key` tells apart types that are equal but for their Python containers."""
    member = parameter[0].member

    def body(value: Any, bounds: Any) -> Any:
        pairs = value, federated.federated_value(bounds, CLIENTS)
        checked = federated.federated_map(_leafwise(_CHECKS[operator], member), pairs)
        if operator is not operators.SECURE_MODULAR_SUM:
            return federated.federated_sum(checked)

        @federated_computation
        def add(total: Any, client: Any) -> Any:
            return _leafwise(add_modulo, member)((total, client, bounds))

        zero = arithmetic.DEFAULT_FACTORY.sum_of(member).zero
        zero = federated.to_value(zero, member)
        return federated.federated_aggregate(
            checked, zero, add, add, federated_computation(lambda total: total)
        )

    body.__name__ = operator.name
    with builder.building(None):
        return federated_computation(body, parameter).to_building_block()


def _leafwise(rule: Callable[..., Any], member: types.Type) -> Any:
    """A computation of values and then their bounds, which applies `rule` to each tensor."""

    @not_converted
    def apply(given: Any) -> Any:
        columns = map(structure.flatten, containers.from_container(given, recursive=True))
        results = structure.pack_sequence_as(member, map(rule, *columns))
        return types.to_containers(results, member, lambda component, _: component)

    apply.__name__ = rule.__name__
    return tf_computation(apply)


def _require(condition: Any, *message: Any) -> None:
    tf.Assert(tf.reduce_all(condition), message)


def check_range(value: Any, max_input: Any) -> Any:
    _require(max_input >= 0, "max_input must be at least 0, got", max_input)
    within = (value >= 0) & (tf.cast(value, tf.uint64) <= tf.cast(max_input, tf.uint64))
    _require(within, "a secure sum takes values from 0 to", max_input, "but got", value)
    return value


def check_bitwidth(value: Any, bitwidth: Any) -> Any:
    _require((bitwidth >= 0) & (bitwidth <= 64), "bitwidth must be from 0 to 64, got", bitwidth)
    bits = 8 * value.dtype.size
    shift = tf.cast(tf.minimum(tf.cast(bitwidth, tf.int32), bits - 1), value.dtype)
    fits = (bitwidth >= bits) | (tf.bitwise.right_shift(value, shift) == 0)
    _require((value >= 0) & fits, "a secure sum takes values of", bitwidth, "bits, but got", value)
    return value


def reduce_modulo(value: Any, modulus: Any) -> Any:
    fits = tf.cast(tf.cast(modulus, value.dtype), modulus.dtype) == modulus
    _require((modulus > 0) & fits, f"modulus must be a positive {value.dtype.name}, got", modulus)
    return value % tf.maximum(tf.cast(modulus, value.dtype), 1)


def add_modulo(total: Any, value: Any, modulus: Any) -> Any:
    room = tf.cast(modulus, value.dtype) - value  # `total + value` itself might overflow.
    return tf.where(total >= room, total - room, total + value)


_CHECKS = {
    operators.SECURE_SUM: check_range,
    operators.SECURE_SUM_BITWIDTH: check_bitwidth,
    operators.SECURE_MODULAR_SUM: reduce_modulo,
}
