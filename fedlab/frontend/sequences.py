"""Operators on sequences. Given a placed sequence, each runs where that is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from fedlab.frontend import builder, decorators, federated, operands, symbols
from fedlab.frontend.computation import ComputationLike
from fedlab.frontend.symbols import Value, ValueLike
from fedlab.language import ir, operators, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.types import FederatedType, SequenceType, StructType, Type


@short_tracebacks()
def sequence_map(fn: ComputationLike, arg: Value) -> Value:
    """Applies a computation to each element of a sequence, when that element is read.

    Args:
        fn: A computation that takes one element.
        arg: A sequence, placed or not.

    Returns:
        The sequence of results, in the same place.

    Example:
        >>> import fedlab as fl
        >>> square = fl.tf_computation(lambda x: x * x, int)
        >>> @fl.federated_computation(fl.SequenceType(int))
        ... def squares(numbers):
        ...     return fl.sequence_map(square, numbers)
        >>> [int(x) for x in squares([1, 2, 3])]
        [1, 4, 9]
    """
    node, element = _sequence("sequence_map", arg)
    if isinstance(node.type_signature, FederatedType):
        return _in_place("sequence_map", lambda sequence: sequence_map(fn, sequence), arg)
    function, _ = operands.local_function("sequence_map", fn, element)
    return Value(symbols.apply(operators.SEQUENCE_MAP, function, node))


@short_tracebacks()
def sequence_reduce(value: Value, zero: ValueLike | ArrayLike, op: ComputationLike) -> Value:
    """Combines the elements of a sequence into one value, in order.

    Args:
        value: A sequence, placed or not.
        zero: The total before the first element.
        op: A computation `(total, element) -> total`.

    Returns:
        The last total, in the same place as the sequence.

    Example:
        >>> import fedlab as fl
        >>> times = fl.tf_computation(lambda a, b: a * b, int, int)
        >>> @fl.federated_computation(fl.SequenceType(int))
        ... def product(numbers):
        ...     return fl.sequence_reduce(numbers, 1, times)
        >>> print(product([2, 3, 4]))
        24
    """
    name = "sequence_reduce"
    node, element = _sequence(name, value)
    if isinstance(placed := node.type_signature, FederatedType):
        if not types.placements_in(symbols.to_node(zero).type_signature):
            zero = federated.federated_value(
                Value(operands.zero_for(name, zero, op)), placed.placement
            )
        return _in_place(name, lambda pair: sequence_reduce(pair[0], pair[1], op), (value, zero))
    start = operands.zero_for(name, zero, op)
    first = StructType([start.type_signature, element])
    function, total = operands.local_function(name, op, first, True, start.type_signature)
    operands.local_function(name, function, StructType([total, element]))
    if not total.is_assignable_from(start.type_signature):  # An empty sequence returns the zero.
        total = operands.parameter_of(function)[0]  # type: ignore[index]
    return Value(symbols.apply(operators.SEQUENCE_REDUCE, node, start, function, result=total))


@short_tracebacks()
def sequence_sum(value: Value) -> Value:
    """Adds up the elements of a sequence.

    Args:
        value: A sequence of numbers of known shape, placed or not.

    Returns:
        The sum, in the same place as the sequence.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(fl.SequenceType(int)))
        ... def local_totals(datasets):
        ...     return fl.sequence_sum(datasets)
        >>> print(*local_totals([[1, 2], [10, 20, 30]]))
        3 60
    """
    node, element = _sequence("sequence_sum", value)
    operands.check_addable("sequence_sum", element)
    if isinstance(node.type_signature, FederatedType):
        return _in_place("sequence_sum", lambda sequence: sequence_sum(sequence), value)
    return Value(symbols.apply(operators.SEQUENCE_SUM, node))


def _sequence(operator: str, value: Any) -> tuple[ir.Node, Type]:
    builder.require(operator)
    node = symbols.to_node(value)
    given = node.type_signature
    member = given.member if isinstance(given, FederatedType) else given
    if not isinstance(member, SequenceType):
        raise TypeError(f"{operator} needs a sequence, placed or not, but got {given}.")
    return node, member.element


def _in_place(name: str, body: Callable[[Any], Value], placed: Any) -> Value:
    body.__name__ = name
    return federated.federated_map(decorators.federated_computation(body), placed)
