"""Tensors, and TensorFlow's other messages, inside `Any`."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from fedlab.graphs import tf
from fedlab.graphs.data import specs
from fedlab.language.types import TensorType
from fedlab.wire.limits import DEFAULT_MAX_VALUE_BYTES


def pack(message_name: str, serialized: bytes) -> any_pb2.Any:
    return any_pb2.Any(type_url=f"type.googleapis.com/tensorflow.{message_name}", value=serialized)


def unpack(message_name: str, packed: any_pb2.Any) -> bytes:
    if packed.TypeName() != f"tensorflow.{message_name}":
        raise ValueError(f"Expected a tensorflow.{message_name}, but got {packed.type_url!r}.")
    return packed.value


def serialize_tensor(value: Any, type_spec: TensorType) -> any_pb2.Any:
    array = value.numpy() if isinstance(value, tf.Tensor) else value
    if type_spec.dtype.kind == "U":
        array = np.array(array, dtype=object)
    proto = tf.make_tensor_proto(array, specs.tf_dtype(type_spec.dtype))
    return pack("TensorProto", proto.SerializeToString())


def deserialize_tensor(
    packed: any_pb2.Any, claim: Callable[[int], None] | None = None
) -> tuple[Any, TensorType]:
    """`claim` is told its size before it is built, and may refuse it."""
    with _unreadable():
        proto = type(tf.make_tensor_proto(0)).FromString(unpack("TensorProto", packed))
        # One number may stand for a tensor that is full of it, of any size that is claimed.
        count = math.prod(dim.size for dim in proto.tensor_shape.dim)
        size = abs(count) * tf.as_dtype(proto.dtype).size
    if claim:
        claim(size)
    with _unreadable():
        if not claim and size > DEFAULT_MAX_VALUE_BYTES:
            raise ValueError(f"it has {count:,} elements, and a tensor may take 2 GiB.")
        array = tf.make_ndarray(proto)
    return array, TensorType(array.dtype, array.shape)


@contextlib.contextmanager
def _unreadable() -> Iterator[None]:
    try:
        yield
    except (DecodeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"This tensor cannot be read: {error}") from None
