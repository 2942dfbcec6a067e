"""The public functions that write computations, types and values as protobuf, and read them."""

from typing import Any

from fedlab.frontend.computation import Computation
from fedlab.graphs.data import conversion
from fedlab.language import python_values, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.types import Type
from fedlab.proto import computation_pb2, executor_pb2
from fedlab.wire import programs, values
from fedlab.wire import types as wire_types
from fedlab.wire.types import malformed


def _expect(value: Any, expected: type) -> None:
    if not isinstance(value, expected):
        name = f"{expected.__module__.rpartition('.')[2]}.{expected.__name__}"
        raise TypeError(f"Expected a {name}, but got {python_values.describe(value)}.")


@short_tracebacks()
def serialize_computation(computation: Computation) -> computation_pb2.Computation:
    """Its names and source lines go along; the Python containers of its results do not."""
    _expect(computation, Computation)
    return programs.serialize_node(computation.to_building_block())


@short_tracebacks()
def deserialize_computation(computation_proto: computation_pb2.Computation) -> Computation:
    """Calling it runs whatever graphs the message holds, so read only messages that you trust."""
    _expect(computation_proto, computation_pb2.Computation)
    with malformed("program"):
        return Computation(programs.deserialize_node(computation_proto))


@short_tracebacks()
def serialize_type(type_spec: Any) -> computation_pb2.Type:
    return wire_types.serialize_type(types.to_type(type_spec))


@short_tracebacks()
def deserialize_type(type_proto: computation_pb2.Type) -> Type:
    _expect(type_proto, computation_pb2.Type)
    with malformed("type"):
        return wire_types.deserialize_type(type_proto)


@short_tracebacks()
def serialize_value(value: Any, type_spec: Any = None) -> tuple[executor_pb2.Value, Type]:
    """The message, and the value's type, which is inferred if it is not given."""
    declared = (
        python_values.infer_type(python_values.as_node(value) or value)
        if type_spec is None
        else types.to_type(type_spec)
    )
    return values.encode_value(conversion.convert(value, declared), declared), declared


@short_tracebacks()
def deserialize_value(value_proto: executor_pb2.Value, type_hint: Any = None) -> tuple[Any, Type]:
    """Arrays and datasets in `Struct`s, and their type, which `type_hint` must accept."""
    _expect(value_proto, executor_pb2.Value)
    with malformed("value"):
        value, actual = values.decode_value(value_proto)
    if type_hint is not None:
        types.to_type(type_hint).check_assignable_from(actual)
    return (Computation(value) if isinstance(actual, types.FunctionType) else value), actual
