"""Tensors, and TensorFlow's other messages, inside `Any`."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from fedlab.graphs import tf
from fedlab.graphs.data import specs, values
from fedlab.language.type_system import dtypes
from fedlab.language.types import TensorType
from fedlab.proto import computation_pb2 as pb
from fedlab.wire.limits import DEFAULT_MAX_VALUE_BYTES
from fedlab.wire.types import read_dtype

_POINTER_BYTES = 8


def pack(message_name: str, serialized: bytes) -> any_pb2.Any:
    return any_pb2.Any(type_url=f"type.googleapis.com/tensorflow.{message_name}", value=serialized)


def unpack(message_name: str, packed: any_pb2.Any) -> bytes:
    if packed.TypeName() != f"tensorflow.{message_name}":
        raise ValueError(f"Expected a tensorflow.{message_name}, but got {packed.type_url!r}.")
    return packed.value


def serialize_tensor(value: Any, type_spec: TensorType) -> any_pb2.Any:
    array, dtype = values.view(value), type_spec.dtype
    proto = pb.Tensor(dtype=specs.DTYPE_NUMBERS[dtypes.name_of(dtype)])
    proto.tensor_shape.dim.extend(pb.Tensor.Dimension(size=size) for size in array.shape)
    if dtype == dtypes.STRING:
        proto.string_val.extend(s.encode() if isinstance(s, str) else s for s in array.flat)
    else:
        proto.tensor_content = array.astype(dtype, copy=False).tobytes()
    return pack("TensorProto", proto.SerializeToString())


def deserialize_tensor(
    packed: any_pb2.Any, claim: Callable[[int], None] | None = None
) -> tuple[Any, TensorType]:
    """`claim` is told its size before it is built, and may refuse it."""
    with _unreadable():
        proto = pb.Tensor.FromString(serialized := unpack("TensorProto", packed))
        dtype, shape = read_dtype(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
        # One number may stand for a tensor that is full of it, of any size that is claimed.
        count = math.prod(shape)
        size = abs(count) * (dtype.itemsize or _POINTER_BYTES)
    if claim:
        claim(size)
    with _unreadable():
        if not claim and size > DEFAULT_MAX_VALUE_BYTES:
            raise ValueError(f"it has {count:,} elements, and a tensor may take 2 GiB.")
        if dtype == dtypes.STRING and len(proto.string_val) == count:
            array = np.array(list(proto.string_val), object).reshape(shape)
        elif (
            dtype != dtypes.STRING
            and len(content := proto.tensor_content) == count * dtype.itemsize
        ):
            array = np.frombuffer(content, dtype).reshape(shape).copy()
        else:  # TensorFlow wrote it, in one of its other forms.
            array = tf.make_ndarray(type(tf.make_tensor_proto(0)).FromString(serialized))
    return array, TensorType(array.dtype, array.shape)


@contextlib.contextmanager
def _unreadable() -> Iterator[None]:
    try:
        yield
    except (DecodeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"This tensor cannot be read: {error}") from None
