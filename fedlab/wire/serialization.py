"""The public functions that write computations, types and values as protobuf, and read them."""

import sys
from typing import Any

from fedlab.frontend.computation import Computation
from fedlab.graphs import load_tensorflow
from fedlab.graphs.data import conversion
from fedlab.language import python_values, types
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.language.types import Type, TypeSpec
from fedlab.proto import computation_pb2, executor_pb2
from fedlab.wire import programs, values
from fedlab.wire import types as wire_types
from fedlab.wire.python import Trust
from fedlab.wire.types import malformed


def _expect(value: Any, expected: type) -> None:
    if not isinstance(value, expected):
        name = f"{expected.__module__.rpartition('.')[2]}.{expected.__name__}"
        raise TypeError(f"Expected a {name}, but got {python_values.describe(value)}.")


@short_tracebacks()
def serialize_computation(computation: Computation) -> computation_pb2.Computation:
    """Writes a computation as a protobuf message.

    Args:
        computation: A computation. Of a Python step in it, only the module and the name are
            written, and the reader must have imported that module.

    Returns:
        The message. It has the names and source lines, but not the Python containers of results.

    Example:
        >>> import fedlab as fl
        >>> double = fl.tf_computation(lambda x: 2 * x, int)
        >>> message = fl.framework.serialize_computation(double)
        >>> print(fl.framework.deserialize_computation(message)(4))
        8
    """
    _expect(computation, Computation)
    return programs.serialize_node(computation.to_building_block())


@short_tracebacks()
def deserialize_computation(computation_proto: computation_pb2.Computation) -> Computation:
    """Reads a computation from a protobuf message.

    Calling the result runs whatever graphs the message holds. Read only messages that you trust.

    Args:
        computation_proto: What `serialize_computation` returned.

    Returns:
        The computation.

    Raises:
        ValueError: If the message is malformed.
    """
    _expect(computation_proto, computation_pb2.Computation)
    with malformed("program"):
        return Computation(
            programs.deserialize_node(computation_proto, trust=Trust(modules=sys.modules))
        )


@short_tracebacks()
def serialize_type(type_spec: TypeSpec) -> computation_pb2.Type:
    """Writes a type as a protobuf message.

    Args:
        type_spec: A type, or anything that `fl.to_type` accepts.

    Returns:
        The message.

    Example:
        >>> import fedlab as fl
        >>> message = fl.types.serialize_type(fl.type_at_clients(int))
        >>> print(fl.types.deserialize_type(message))
        {int32}@CLIENTS
    """
    return wire_types.serialize_type(types.to_type(type_spec))


@short_tracebacks()
def deserialize_type(type_proto: computation_pb2.Type) -> Type:
    """Reads a type from a protobuf message.

    Args:
        type_proto: What `serialize_type` returned.

    Returns:
        The type.

    Raises:
        ValueError: If the message is malformed.
    """
    _expect(type_proto, computation_pb2.Type)
    with malformed("type"):
        return wire_types.deserialize_type(type_proto)


@short_tracebacks()
def serialize_value(
    value: object, type_spec: "TypeSpec | None" = None
) -> tuple[executor_pb2.Value, Type]:
    """Writes a value as a protobuf message.

    Args:
        value: A tensor, dataset or computation, a structure of them, or a list of clients' values.
        type_spec: Its type. By default the type is inferred.

    Returns:
        The message, and the value's type.
    """
    declared = (
        python_values.infer_type(python_values.as_node(value) or value)
        if type_spec is None
        else types.to_type(type_spec)
    )
    if types.contains(declared, types.SequenceType):
        load_tensorflow()  # So that a list is written as a dataset, which TFF reads too.
    message = executor_pb2.Value()
    values.Writer().write(conversion.convert(value, declared), declared, message)
    return message, declared


@short_tracebacks()
def deserialize_value(
    value_proto: executor_pb2.Value, type_hint: "TypeSpec | None" = None
) -> tuple[PythonValue, Type]:
    """Reads a value from a protobuf message.

    Args:
        value_proto: The message that `serialize_value` returned.
        type_hint: If given, a type that the value's type must be assignable to.

    Returns:
        The value and its type. Tensors are NumPy arrays, and structures are `Struct`s.

    Raises:
        ValueError: If the message is malformed.
        TypeError: If the value does not fit `type_hint`.
    """
    _expect(value_proto, executor_pb2.Value)
    with malformed("value"):
        value, actual = values.Reader().read(value_proto)
    if type_hint is not None:
        types.to_type(type_hint).check_assignable_from(actual)
    return (Computation(value) if isinstance(actual, types.FunctionType) else value), actual
