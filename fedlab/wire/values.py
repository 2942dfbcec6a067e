"""The runtime's values to and from protobuf, in the form that TFF reads too."""

from collections.abc import Callable
from typing import Any

from fedlab.graphs.data import dataset_bytes
from fedlab.language import ir, structure
from fedlab.language.structure import Struct
from fedlab.language.type_system import nesting
from fedlab.language.types import FederatedType, SequenceType, StructType, TensorType, Type
from fedlab.proto import computation_pb2
from fedlab.proto.executor_pb2 import Value
from fedlab.wire import programs, tensors
from fedlab.wire.limits import Limit
from fedlab.wire.types import deserialize_type, serialize_type


class Writer:
    """Fills messages in place, since each level of nesting would otherwise copy all below it."""

    def __init__(self, graph_of: Callable[[Any, Type], bytes] = dataset_bytes.to_bytes) -> None:
        self._graph_of = graph_of
        self.has_data_blocks = False

    def write(self, value: Any, type_spec: Type, message: Value) -> None:
        if isinstance(value, ir.Node):  # A function, or data that the receiver will load.
            self.has_data_blocks |= isinstance(value, ir.Data)
            self._node(value, message)
        elif isinstance(type_spec, TensorType):
            self._tensor(value, type_spec, message)
        elif isinstance(type_spec, StructType):
            message.struct.SetInParent()
            for name, item, item_type in zip(
                structure.names(type_spec), value, type_spec, strict=True
            ):
                self.write(item, item_type, message.struct.element.add(name=name).value)
        elif isinstance(type_spec, SequenceType):
            self._dataset(value, type_spec.element, message)
        elif isinstance(type_spec, FederatedType):
            # A value that all clients share may stand where each was declared to have its own.
            shared = not isinstance(value, list)
            actual = FederatedType(type_spec.member, type_spec.placement, shared)
            message.federated.type.CopyFrom(serialize_type(actual).federated)
            self._members([value] if shared else value, type_spec.member, message.federated)
        else:
            raise TypeError(f"Expected a computation of type {type_spec}, got {value!r}.")

    def _node(self, node: ir.Node, message: Value) -> None:
        message.computation.CopyFrom(programs.serialize_node(node))

    def _tensor(self, value: Any, type_spec: TensorType, message: Value) -> None:
        message.tensor.CopyFrom(tensors.serialize_tensor(value, type_spec))

    def _dataset(self, dataset: Any, element: Type, message: Value) -> None:
        message.sequence.element_type.CopyFrom(serialize_type(element))
        message.sequence.serialized_graph_def = self._graph_of(dataset, element)

    def _members(self, members: list[Any], member_type: Type, message: Value.Federated) -> None:
        for member in members:
            self.write(member, member_type, message.value.add())


class Reader:
    """Reads one value, whose tensors together must be within `limit`."""

    def __init__(self, limit: Limit | None = None) -> None:
        self._limit = limit
        self._size = 0

    @nesting.limited(nesting.check_type_depth)
    def read(self, proto: Value) -> tuple[Any, Type]:
        return self._read(proto.WhichOneof("value"), proto)

    def _read(self, kind: str | None, proto: Value) -> tuple[Any, Type]:
        match kind:
            case "tensor":
                return tensors.deserialize_tensor(
                    proto.tensor, self._claim if self._limit else None
                )
            case "struct":
                rows = [(e.name or None, *self.read(e.value)) for e in proto.struct.element]
                struct_type = StructType([(name, item_type) for name, _, item_type in rows])
                return Struct((name, item) for name, item, _ in rows), struct_type
            case "sequence":
                sequence = SequenceType(deserialize_type(proto.sequence.element_type))
                graph = self._graph(proto.sequence)
                self._claim(len(graph))
                return dataset_bytes.from_bytes(graph, sequence.element), sequence
            case "federated":
                return self._federated(proto.federated)
            case "computation":
                node = programs.deserialize_node(proto.computation)
                return node, node.type_signature
        raise ValueError("This message holds no value of a kind that fedlab knows.")

    def _claim(self, size: int) -> None:
        self._size += size
        if self._limit:
            self._limit.check(self._size)

    def _graph(self, proto: Value.Sequence) -> bytes:
        return proto.serialized_graph_def

    def _federated(self, proto: Value.Federated) -> tuple[Any, Type]:
        placed = deserialize_type(computation_pb2.Type(federated=proto.type))
        assert isinstance(placed, FederatedType)
        members = self._members(proto, placed.member)
        if placed.all_equal and len(members) != 1:
            raise ValueError(f"A value of type {placed} must have 1 member, got {len(members)}.")
        return members[0] if placed.all_equal else members, placed

    def _members(self, proto: Value.Federated, member_type: Type) -> list[Any]:
        members = []
        for item in proto.value:
            member, actual = self.read(item)
            member_type.check_assignable_from(actual)
            members.append(member)
        return members
