"""The runtime's values to and from protobuf, in the form that TFF reads too."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.arrays import ArraySequence, TableRows, as_structs
from fedlab.language import ir, structure
from fedlab.language.structure import Struct
from fedlab.language.type_system import nesting
from fedlab.language.types import FederatedType, SequenceType, StructType, TensorType, Type
from fedlab.proto import computation_pb2
from fedlab.proto.executor_pb2 import Value
from fedlab.wire import programs, tensors
from fedlab.wire.limits import Limit
from fedlab.wire.python import NO_TRUST, Trust
from fedlab.wire.types import deserialize_type, serialize_type


class Writer:
    """Fills messages in place, since each level of nesting would otherwise copy all below it."""

    def __init__(
        self,
        graph_of: Callable[[Any, Type], bytes] = dataset_bytes.to_bytes,
        with_code: bool = False,
    ) -> None:
        self._graph_of, self.with_code = graph_of, with_code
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
        message.computation.CopyFrom(programs.serialize_node(node, self.with_code))

    def _tensor(self, value: Any, type_spec: TensorType, message: Value) -> None:
        message.tensor.CopyFrom(tensors.serialize_tensor(value, type_spec))

    def _dataset(self, dataset: Any, element: Type, message: Value) -> None:
        message.sequence.element_type.CopyFrom(serialize_type(element))
        if datasets.is_dataset(dataset):
            message.sequence.serialized_graph_def = self._graph_of(dataset, element)
        else:
            self._arrays(dataset, element, message.sequence.arrays)

    def _arrays(self, sequence: ArraySequence, element: Type, message: Value.Arrays) -> None:
        message.SetInParent()
        if isinstance(sequence, TableRows):
            stacks = structure.pack_sequence_as(sequence.element, sequence.columns())
            message.batch_size = sequence.batch_size or 0
        else:
            stacks = sequence.stacked() if structure.flatten(element) else None
        if stacks is None:
            for item in datasets.iterate(sequence, element):
                self.write(item, element, message.element.add())
            return
        columns = structure.flatten(as_structs(stacks, element))
        for column, kind in zip(columns, structure.flatten(element), strict=True):
            self._tensor(column, TensorType(kind.dtype, column.shape), message.column.add())

    def _members(self, members: list[Any], member_type: Type, message: Value.Federated) -> None:
        for member in members:
            self.write(member, member_type, message.value.add())


class Reader:
    """Reads one value, whose tensors together must be within `limit`."""

    def __init__(self, limit: Limit | None = None, trust: Trust = NO_TRUST) -> None:
        self._limit, self._trust = limit, trust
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
                if proto.sequence.HasField("arrays"):
                    return self._arrays(proto.sequence.arrays, sequence.element), sequence
                graph = self._graph(proto.sequence)
                self._claim(len(graph))
                return dataset_bytes.from_bytes(graph, sequence.element), sequence
            case "federated":
                return self._federated(proto.federated)
            case "computation":
                node = programs.deserialize_node(proto.computation, trust=self._trust)
                return node, node.type_signature
        raise ValueError("This message holds no value of a kind that fedlab knows.")

    def _arrays(self, proto: Value.Arrays, element: Type) -> ArraySequence:
        if not proto.column:
            return datasets.from_elements(self._all(proto.element, element), element, True)
        columns = self._all(proto.column, None)
        if len({column.shape[:1] for column in columns}) > 1 or not columns[0].ndim:
            raise ValueError("The columns of a sequence must have the same number of rows.")
        if proto.batch_size < 0:
            raise ValueError(f"A batch size must be at least 0, got {proto.batch_size}.")
        self._claim(0 if any(column.size for column in columns) else 8 * len(columns[0]))
        sequence = datasets.from_columns(columns, element, proto.batch_size or None)
        element.check_assignable_from(sequence.element)
        return sequence

    def _all(self, protos: Iterable[Value], wanted: Type | None) -> list[Any]:
        """Each must fit `wanted`, or else be a tensor."""
        found = []
        for proto in protos:
            value, actual = self.read(proto)
            if wanted is not None:
                wanted.check_assignable_from(actual)
            elif not isinstance(value, np.ndarray):
                raise ValueError(f"A column must be a tensor, got {actual}.")
            found.append(value)
        return found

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
        return self._all(proto.value, member_type)
