"""The runtime's values to and from protobuf."""

from typing import Any

from fedlab.graphs import dataset_bytes
from fedlab.language import ir, nesting, structure
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType, SequenceType, StructType, TensorType, Type
from fedlab.proto import computation_pb2
from fedlab.proto.executor_pb2 import Value
from fedlab.wire import programs, tensors
from fedlab.wire.types import deserialize_type, serialize_type


def encode_value(value: Any, type_spec: Type) -> Value:
    """`value` is in the runtime's form, as `conversion.convert` and `compute` give it."""
    if isinstance(value, ir.Node):  # A function, or data that the receiver will load.
        return Value(computation=programs.serialize_node(value))
    match type_spec:
        case TensorType():
            return Value(tensor=tensors.serialize_tensor(value, type_spec))
        case StructType():
            rows = zip(structure.names(type_spec), value, type_spec, strict=True)
            elements = [Value.Struct.Element(name=n, value=encode_value(v, t)) for n, v, t in rows]
            return Value(struct=Value.Struct(element=elements))
        case SequenceType():
            sequence = Value.Sequence(
                element_type=serialize_type(type_spec.element),
                serialized_graph_def=dataset_bytes.to_bytes(value, type_spec.element),
            )
            return Value(sequence=sequence)
        case FederatedType(member=member):
            # A value that all clients share may stand where each was declared to have its own.
            shared = not isinstance(value, list)
            actual = FederatedType(member, type_spec.placement, shared)
            members = [encode_value(item, member) for item in ([value] if shared else value)]
            return Value(
                federated=Value.Federated(type=serialize_type(actual).federated, value=members)
            )
    raise TypeError(f"Expected a computation of type {type_spec}, not {value!r}.")


@nesting.limited(nesting.check_type_depth)
def decode_value(proto: Value) -> tuple[Any, Type]:
    match proto.WhichOneof("value"):
        case "tensor":
            return tensors.deserialize_tensor(proto.tensor)
        case "struct":
            rows = [(e.name or None, *decode_value(e.value)) for e in proto.struct.element]
            struct_type = StructType([(name, item_type) for name, _, item_type in rows])
            return Struct((name, item) for name, item, _ in rows), struct_type
        case "sequence":
            sequence = SequenceType(deserialize_type(proto.sequence.element_type))
            serialized = proto.sequence.serialized_graph_def
            return dataset_bytes.from_bytes(serialized, sequence.element), sequence
        case "federated":
            return _decode_federated(proto.federated)
        case "computation":
            node = programs.deserialize_node(proto.computation)
            return node, node.type_signature
    raise ValueError("This message holds no value of a kind that fedlab knows.")


def _decode_federated(proto: Value.Federated) -> tuple[Any, Type]:
    placed = deserialize_type(computation_pb2.Type(federated=proto.type))
    assert isinstance(placed, FederatedType)
    members = []
    for item in proto.value:
        member, member_type = decode_value(item)
        placed.member.check_assignable_from(member_type)
        members.append(member)
    if placed.all_equal and len(members) != 1:
        raise ValueError(f"A value of type {placed} is sent once, not {len(members)} times.")
    return members[0] if placed.all_equal else members, placed
