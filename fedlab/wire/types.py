"""Types to and from protobuf. Python containers stay behind."""

import contextlib
from collections.abc import Iterator

from fedlab.graphs.data import specs
from fedlab.language import structure
from fedlab.language.placements import Placement
from fedlab.language.type_system import dtypes, nesting
from fedlab.language.types import (
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    TensorType,
    Type,
)
from fedlab.proto import computation_pb2 as pb

_DTYPE_NAMES = {number: name for name, number in specs.DTYPE_NUMBERS.items()}


@contextlib.contextmanager
def malformed(what: str) -> Iterator[None]:
    """What would be a mistake of type in a program is, in a message, a bad value."""
    try:
        yield
    except (TypeError, LookupError) as error:
        raise ValueError(f"This {what} is malformed: {error}") from None


def serialize_type(type_spec: Type) -> pb.Type:
    match type_spec:
        case TensorType(dtype=dtype, shape=shape):
            tensor = pb.TensorType(
                dtype=specs.DTYPE_NUMBERS[dtypes.name_of(dtype)],
                dims=[-1 if size is None else size for size in shape or ()],
                unknown_rank=shape is None,
            )
            return pb.Type(tensor=tensor)
        case StructType():
            elements = [
                pb.StructType.Element(name=name, value=serialize_type(element))
                for name, element in structure.to_elements(type_spec)
            ]
            return pb.Type(struct=pb.StructType(element=elements))
        case SequenceType():
            return pb.Type(sequence=pb.SequenceType(element=serialize_type(type_spec.element)))
        case FunctionType(parameter=parameter):
            function = pb.FunctionType(
                parameter=None if parameter is None else serialize_type(parameter),
                result=serialize_type(type_spec.result),
            )
            return pb.Type(function=function)
        case FederatedType():
            federated = pb.FederatedType(
                placement=pb.PlacementSpec(value=pb.Placement(uri=type_spec.placement.uri)),
                all_equal=type_spec.all_equal,
                member=serialize_type(type_spec.member),
            )
            return pb.Type(federated=federated)
    raise TypeError(f"Expected a fedlab type, got {type_spec!r}.")


@nesting.limited(nesting.check_type_depth)
def deserialize_type(proto: pb.Type) -> Type:
    match kind := proto.WhichOneof("type"):
        case "tensor":
            sizes = [None if size == -1 else size for size in proto.tensor.dims]
            return TensorType(
                read_dtype(proto.tensor.dtype), None if proto.tensor.unknown_rank else sizes
            )
        case "struct":
            elements = proto.struct.element
            return StructType([(e.name or None, deserialize_type(e.value)) for e in elements])
        case "sequence":
            return SequenceType(deserialize_type(proto.sequence.element))
        case "function":
            has_parameter = proto.function.parameter.WhichOneof("type") is not None
            parameter = deserialize_type(proto.function.parameter) if has_parameter else None
            return FunctionType(parameter, deserialize_type(proto.function.result))
        case "federated":
            placement = deserialize_placement(proto.federated.placement.value)
            member = deserialize_type(proto.federated.member)
            return FederatedType(member, placement, proto.federated.all_equal)
    raise ValueError(f"Unsupported kind of type: {kind or 'none is set'}.")


def deserialize_placement(proto: pb.Placement) -> Placement:
    try:
        return Placement(proto.uri)
    except ValueError:
        raise ValueError(f"A placement must be 'clients' or 'server', got {proto.uri!r}.") from None


def read_dtype(number: int) -> dtypes.DType:
    if number not in _DTYPE_NAMES:
        raise ValueError(f"fedlab knows no dtype with the number {number}.")
    return dtypes.to_dtype(_DTYPE_NAMES[number])
