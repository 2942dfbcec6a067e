"""The form of values between fedlab's own processes: raw arrays, in blocks if they are large."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs.data import buffers, dataset_bytes, values
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.language import ir, python_values, structure
from fedlab.language.types import StructType, TensorType, Type, has_fixed_shape
from fedlab.proto import computation_pb2
from fedlab.proto.executor_pb2 import Value
from fedlab.wire.blocks import Attachments, Block, read_bytes
from fedlab.wire.limits import MAX_CLIENTS, Limit
from fedlab.wire.python import NO_TRUST, Trust
from fedlab.wire.types import deserialize_type, serialize_type
from fedlab.wire.values import Reader, Writer

_MOST_DIMENSIONS = 64
_PROBED = 256  # Most arrays show within so many bytes that they are not all zeros.
_LARGEST_STACKED = 4096  # Of one client's tensor. Past it, the copy costs more than it saves.


class CompactWriter(Writer):
    def __init__(self, with_code: bool = False) -> None:
        super().__init__(with_code=with_code)
        self.attachments = Attachments()

    def _tensor(self, value: Any, type_spec: TensorType, message: Value) -> None:
        if type_spec.dtype.kind == "U":
            super()._tensor(value, type_spec, message)
        else:
            self._array(np.asarray(values.view(value), type_spec.dtype), message.array)

    def _array(self, array: Any, message: Value.Array) -> None:
        message.type.CopyFrom(_written_type(array.dtype, array.shape))
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if len(raw) > _PROBED and not raw[:_PROBED].any() and not raw.any():
            message.is_zero = True
        else:
            self.attachments.write(raw.data, message.data)

    def _dataset(self, dataset: Any, element: Type, message: Value) -> None:
        if isinstance(dataset, ArraySequence):
            message.sequence.element_type.CopyFrom(serialize_type(element))
            self._arrays(dataset, element, message.sequence.arrays)
        else:
            self.write_sequence(dataset_bytes.to_bytes(dataset, element), element, message)

    def write_sequence(self, graph: bytes, element: Type, message: Value) -> None:
        message.sequence.element_type.CopyFrom(serialize_type(element))
        self.attachments.write(graph, message.sequence.graph)

    def _members(self, members: list[Any], member_type: Type, message: Value.Federated) -> None:
        if not _can_stack(members, member_type):
            super()._members(members, member_type, message)
            return
        for column in structure.flatten(values.to_batch(members, member_type)):
            self._array(
                np.array(list(map(values.view, column.rows)), column.type.dtype),
                message.column.add(),
            )


def _can_stack(members: list[Any], member_type: Type) -> bool:
    components = structure.flatten(member_type)
    if len(members) < 2 or not components or not all(map(_is_small, components)):
        return False
    if isinstance(member_type, StructType):
        return not python_values.data_blocks(members)
    return ir.Data not in set(map(type, members))


def _is_small(component: Any) -> bool:
    size = _bytes_of(component) if isinstance(component, TensorType) else None
    return size is not None and size <= _LARGEST_STACKED


def _bytes_of(component: Any) -> int | None:
    """None if its type does not tell."""
    if component.dtype.kind == "U" or not has_fixed_shape(component):
        return None
    return math.prod(component.shape) * component.dtype.itemsize


# A model's tensors have the same few types in every round, which cost more than their bytes do.
@functools.lru_cache(maxsize=1024)
def _written_type(dtype: Any, shape: tuple[int, ...]) -> computation_pb2.TensorType:
    return serialize_type(TensorType(dtype, shape)).tensor


@functools.lru_cache(maxsize=1024)
def _read_type(serialized: bytes) -> tuple[Any, int | None]:
    tensor = computation_pb2.TensorType.FromString(serialized)
    component = deserialize_type(computation_pb2.Type(tensor=tensor))
    return component, _bytes_of(component)


class CompactReader(Reader):
    """Reads both forms. A large array is a view of its block."""

    def __init__(
        self, blocks: Sequence[Block], limit: Limit | None = None, trust: Trust = NO_TRUST
    ) -> None:
        super().__init__(limit, trust)
        self._blocks = blocks

    def _read(self, kind: str | None, proto: Value) -> tuple[Any, Type]:
        return self._array(proto.array) if kind == "array" else super()._read(kind, proto)

    def _array(self, proto: Value.Array) -> tuple[Any, TensorType]:
        if len(proto.type.dims) > _MOST_DIMENSIONS:
            raise ValueError(f"An array has too many dimensions: {len(proto.type.dims):,}.")
        component, size = _read_type(proto.type.SerializeToString())
        if proto.is_zero and size is not None:
            self._claim(size)
            return np.frombuffer(buffers.allocate(size), component.dtype).reshape(
                component.shape
            ), component
        raw = read_bytes(proto.data, self._blocks)
        if size != len(raw):
            raise ValueError(f"An array of type {component} cannot have {len(raw):,} bytes.")
        self._claim(len(raw))
        array = np.frombuffer(raw, component.dtype).reshape(component.shape)
        return array if array.flags.writeable else array.copy(), component

    def _graph(self, proto: Value.Sequence) -> bytes:
        if proto.HasField("graph"):
            return bytes(read_bytes(proto.graph, self._blocks))
        return super()._graph(proto)

    def _members(self, proto: Value.Federated, member_type: Type) -> list[Any]:
        if not proto.column:
            return super()._members(proto, member_type)
        stacks = [self._array(column)[0] for column in proto.column]
        count = len(stacks[0]) if stacks[0].ndim else -1
        if count > MAX_CLIENTS or any(stack.shape[:1] != (count,) for stack in stacks):
            raise ValueError("Each column must have one row for each client.")
        columns = []
        for component, stack in zip(structure.flatten(member_type), stacks, strict=True):
            component.check_assignable_from(TensorType(stack.dtype, stack.shape[1:]))
            columns.append(values.Column(component, rows=stack))
        return values.from_batch(structure.pack_sequence_as(member_type, columns), count)
